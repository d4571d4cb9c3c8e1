import pandas as pd
import pytest

from bttadg_sk import Decoder
from bttadg_sk._cli import main
from bttadg_sk._io.indexing import index_inputs
from bttadg_sk._io.sources import select_subjects
from tests.helpers import needs_moabb


def test_train_transfers_to_other_montage(shared, tmp_path, capsys):
    model = str(tmp_path / "model.npz")
    table = tmp_path / "trials.csv"
    source = "--events T1=left_hand T2=right_hand --subjects "
    source += " ".join(map(str, range(1, 25)))
    like_options = ["--like", str(shared / "graz_2b" / "sub-01.npz")]
    main(
        [
            "train",
            "--data",
            str(shared / "physionet_raw"),
            *source.split(),
            *like_options,
            "--output",
            model,
        ]
    )
    assert "from 3 channels at 160 Hz" in capsys.readouterr().out
    main(
        ["predict", model, str(shared / "graz_2b" / "sub-04.npz"), "--output", str(table)]
    )
    trials = pd.read_csv(table)
    assert len(trials) == 600
    assert (trials["label"] == trials["predicted"]).mean() > 0.85


@needs_moabb
def test_decoder_pools_moabb_dataset_with_directory(shared):
    from moabb.datasets import PhysionetMI

    sources = [PhysionetMI(subjects=[7]), shared / "graz_2b"]
    with pytest.warns(UserWarning, match="resampled from 250 to 160"):
        decoder = Decoder(ch_names=["C3", "Cz", "C4"]).fit(
            select_subjects(index_inputs(sources, None), ["4", "7"])
        )
    assert list(decoder.held_out_accuracy_) == [
        "PhysionetMI/7",
        "graz_2b/sub-04",
        "graz_2b/sub-07",
    ]
    assert (decoder.classes_.tolist(), decoder.window_) == (
        ["left_hand", "right_hand"],
        [0, 3],
    )
