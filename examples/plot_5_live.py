"""
How do I decode a live stream?
==============================

mne-lsl's player simulates the amplifier, and replays an EDF file in real time. The
decoder has learned rest, so it needs no cues. This needs the ``live`` extra.
"""

import os

from mne.datasets import eegbci
from mne_lsl.player import PlayerLSL

from bttadg_sk import Decoder
from bttadg_sk.decoder.lsl import run_live

# This file keeps the streams on this computer. Leave it out to reach an amplifier.
os.environ.setdefault("LSLAPICFG", "lsl_api.cfg")

*training_files, new_file = eegbci.load_data(7, [4, 8, 12], update_path=False)
motor = [f"{row}{column}" for row in ("FC", "C", "CP") for column in "531z246"]
decoder = Decoder({"T1": "left_hand", "T2": "right_hand"}, rest="T0", ch_names=motor)
decoder.fit(training_files)

with PlayerLSL(new_file, chunk_size=8, name="example-amplifier", annotations=False):
    run_live(decoder, "example-amplifier", duration=25)
