import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bttadg_sk import Decoder
from bttadg_sk._io.indexing import index_inputs
from bttadg_sk.datasets import read_folder
from bttadg_sk.decoder.config import RequestedConfig
from bttadg_sk.evaluation.study import build_study


def save_trial_file(directory, name, data, rows=slice(0, 6), **changes):
    arrays = {
        "X": data.X[rows],
        "y": data.y[rows],
        "sfreq": 128,
        "ch_names": data.ch_names,
    }
    np.savez(
        directory / name, **{k: v for k, v in (arrays | changes).items() if v is not None}
    )


def test_read_folder_accepts_mixed_formats_and_dtypes(data, as_epochs, tmp_path):
    X = data.X[:6]
    codes = np.array([1, 2] * 3)
    arrays = {"sfreq": data.sfreq, "ch_names": data.ch_names}
    np.savez(tmp_path / "sub-2.npz", X=X, y=codes, session=[0, 0, 0, 1, 1, 1], **arrays)
    np.savez(
        tmp_path / "sub-3.npz",
        X=X[:, ::-1].astype(np.float32),
        y=codes.astype(float),
        sfreq=[[data.sfreq]],
        ch_names=np.array([name.upper() for name in data.ch_names[::-1]], dtype="S"),
        session=1,
    )
    events = np.column_stack([np.arange(6) * 999, 0 * codes, codes + 6])
    epochs = as_epochs(
        X,
        events=events,
        event_id={"1": 7, "2": 8},
        metadata=pd.DataFrame({"session": [4] * 6}),
    )
    epochs.save(tmp_path / "sub-10-epo.fif")
    (tmp_path / "._sub-2.npz").write_text("a Mac's side file")
    (tmp_path / "notes.txt").write_text("no subject")

    result = read_folder(tmp_path)
    assert_array_equal(result.subjects[::6], ["sub-2", "sub-3", "sub-10"])
    assert_array_equal(result.y, ["1", "2"] * 9)
    assert_array_equal(result.sessions[::3], list("011144"))
    assert_allclose(result.X, np.tile(X, (3, 1, 1)), rtol=1e-5)
    assert set(read_folder(tmp_path, [10, "sub-2"]).subjects) == {"sub-2", "sub-10"}


def test_read_folder_reports_all_invalid_files(data, tmp_path):
    good = {"X": data.X[:4], "y": data.y[:4], "sfreq": 128}
    changes = {
        "a": {},
        "b": {"sfreq": 250},
        "c": {"X": data.X[:4] * np.nan},
        "d": {"y": [1]},
        "e": {"X": data.X[:4, :, :99]},
    }
    for name, change in changes.items():
        np.savez(tmp_path / name, **good | change)
    np.savez(tmp_path / "f", X=data.X[:4])
    (tmp_path / "g.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:999])
    causes = (
        r"(?s)b.npz.*250 Hz.*c.npz.*NaN.*d.npz.*1 values.*e.npz.*99.*f.npz.*sfreq.*g.npz"
    )
    with pytest.raises(ValueError, match=causes):
        read_folder(tmp_path)


@pytest.mark.parametrize("outlier_name", "az")
def test_read_folder_rejects_partly_missing_ch_names(data, tmp_path, outlier_name):
    save_trial_file(tmp_path, "m", data, rows=slice(6, 12))
    save_trial_file(tmp_path, outlier_name, data, ch_names=None)
    for read_files in (read_folder, Decoder().fit):
        with pytest.raises(ValueError, match=f"{outlier_name}.npz: it has no ch_names"):
            read_files(tmp_path)


@pytest.mark.parametrize("outlier_name", "az")
def test_read_folder_warns_of_dropped_channels(data, tmp_path, outlier_name):
    save_trial_file(tmp_path, "m", data)
    save_trial_file(
        tmp_path, outlier_name, data, X=data.X[:6, 3:6], ch_names=data.ch_names[3:6]
    )
    with pytest.warns(UserWarning, match="lack the channels FC3, FC4, C5, C6"):
        assert read_folder(tmp_path).ch_names == ["C3", "Cz", "C4"]


def test_read_folder_ignores_label_case(data, tmp_path):
    save_trial_file(tmp_path, "a", data, y=np.strings.upper(data.y[:6]))
    save_trial_file(tmp_path, "b", data, X=data.X[6:12])
    assert_array_equal(read_folder(tmp_path).y, np.tile(data.y[:6], 2))
    study = build_study(index_inputs(tmp_path), RequestedConfig(), progress=False)
    assert_array_equal(study.y, np.tile(data.y[:6], 2))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_read_folder_rejects_offset_integer_labels(data, tmp_path, n_classes):
    for start, name in enumerate("ab"):
        rows = slice(6 * start, 6 * start + 6)
        save_trial_file(tmp_path, name, data, rows, y=np.arange(6) % n_classes + start)
    for read_files in (read_folder, Decoder().fit):
        with pytest.raises(ValueError, match=r"labels of . are \[.*use the same numbers"):
            read_files(tmp_path)


def test_read_folder_accepts_alternative_suffix_and_session_key(
    data, as_epochs, tmp_path
):
    save_trial_file(tmp_path, "s1", data, sessions=list("aabbcc"))
    as_epochs(data.X[:6]).save(tmp_path / "s2-epochs.fif", verbose="error")
    result = read_folder(tmp_path)
    assert (list(result.subjects[::6]), list(result.sessions[:6])) == (
        ["s1", "s2"],
        list("aabbcc"),
    )
