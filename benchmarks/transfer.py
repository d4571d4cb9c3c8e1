"""From PhysioNet's raw files to 2b, alone and pooled with 2b's other people.

python -m benchmarks.transfer
"""

import warnings

import pandas as pd

from benchmarks.protocols import DATA
from benchmarks.scoring import print_table
from bttadg_sk import Decoder
from bttadg_sk._io.indexing import index_inputs
from bttadg_sk._io.inventory import open_recordings
from bttadg_sk._io.sources import select_subjects

EVENTS = {"T1": "left_hand", "T2": "right_hand"}


def compute_accuracy(decoder: Decoder, subject: str) -> float:
    """Decode each session from a reset, as protocol A does."""
    correct = []
    for run in open_recordings(DATA / "graz_2b" / f"{subject}.npz"):
        onsets = [cue.time for cue in run.cues]
        labels = [cue.name for cue in run.cues]
        run.raw.annotations.append(onsets, 0, labels)
        correct += list(decoder.predict(run.raw) == labels)
    return 100 * sum(correct) / len(correct)


def main() -> None:
    warnings.simplefilter("ignore")
    [physionet] = index_inputs(DATA / "physionet_raw")
    [graz] = index_inputs(DATA / "graz_2b")
    like = DATA / "graz_2b" / "sub-01.npz"
    physionet_decoder = Decoder(EVENTS, like=like).fit(physionet)
    rows = {}
    for subject in graz.subjects:
        others = select_subjects(
            [graz], [name for name in graz.subjects if name != subject]
        )
        rows[subject] = {
            "PhysioNet alone": compute_accuracy(physionet_decoder, subject),
            "2b's other people": compute_accuracy(Decoder().fit(others), subject),
            "both": compute_accuracy(
                Decoder(EVENTS, like=like).fit([physionet, *others]), subject
            ),
        }
    table = pd.DataFrame(rows)
    print_table("Accuracy on 2b, %", table.assign(mean=table.mean(axis=1)))


if __name__ == "__main__":
    main()
