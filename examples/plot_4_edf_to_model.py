"""
How do I get from EDF files to a saved model?
=============================================

A :class:`~bttadg_sk.Decoder` filters and epochs the recordings itself, and saves that
preprocessing with the model. It applies the same preprocessing to later recordings.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from mne.datasets import eegbci

import bttadg_sk

# %%
# Train on two runs of one subject. With several subjects, pass ``subjects`` too. The
# channels lie over the motor cortex; with few trials, fewer channels are better.
*training_files, new_file = eegbci.load_data(7, [4, 8, 12], update_path=False)
motor = [f"{row}{column}" for row in ("FC", "C", "CP") for column in "531z246"]
decoder = bttadg_sk.Decoder({"T1": "left_hand", "T2": "right_hand"}, ch_names=motor)
decoder.fit(training_files)

with tempfile.TemporaryDirectory() as directory:
    decoder.save(Path(directory, "decoder.npz"))
    decoder = bttadg_sk.load(Path(directory, "decoder.npz"))

# %%
# Decode the third run. Its labels are reported, and not used.
trials = decoder.decode(new_file).drop(columns="file")
print(trials.round(2))
print(f"Accuracy {(trials['label'] == trials['predicted']).mean():.2f}; chance is 0.5")

_, ax = plt.subplots(figsize=(7, 3), layout="constrained")
for label, group in trials.groupby("label"):
    ax.plot(group["onset"], group["p_right_hand"], "o", label=f"cue: {label}")
ax.set(xlabel="Time (s)", ylabel="Probability of the right hand", ylim=(0, 1))
ax.legend()
plt.show()
