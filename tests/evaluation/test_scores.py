import numpy as np
import pytest
from sklearn.utils import Bunch

from bttadg_sk._cli import main
from tests.helpers import write_subject_files


@pytest.mark.parametrize("gaze", [0, 40])
def test_eye_control_detects_class_dependent_gaze(small_data, tmp_path, capsys, gaze):
    rng = np.random.default_rng(0)
    times = np.arange(small_data.X.shape[2]) / small_data.sfreq
    gaze_offsets = np.where(small_data.y == "left_hand", gaze, -gaze)[:, None, None] * (
        times > 0.3
    )
    eyes = rng.normal(0, 10, (120, 2, len(times))) + [[1], [-1]] * gaze_offsets
    changes = {
        "X": np.hstack([small_data.X, eyes]),
        "ch_names": [*small_data.ch_names, "F7", "HEOG"],
    }
    directory = write_subject_files(tmp_path, Bunch(**small_data | changes), "abc")
    main(["evaluate", "--data", directory, "--channels", "C3", "Cz", "C4"])
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert "F7, HEOG" in last_line
    assert last_line.startswith("Eye movements could explain all") == bool(gaze)
