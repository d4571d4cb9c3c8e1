import mne_bids
import pytest

from bttadg_sk import Decoder
from bttadg_sk._io.indexing import index_inputs
from bttadg_sk._io.inventory import open_recordings
from bttadg_sk.decoder.config import resolve_config
from bttadg_sk.evaluation import load_study
from tests.io.writers import make_noise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def write_bids(root, raw, task="imagery"):
    path = mne_bids.BIDSPath("01", "02", task, root=root)
    path = mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True)
    return path.copy().update(suffix="events", extension=".tsv").fpath


def edit_file(path, old, new):
    text = path.read_text("utf-8-sig")
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.mark.parametrize("value", ["7", "n/a"])
def test_bids_keeps_trial_type_with_several_values(tmp_path, value):
    raw = make_noise()
    raw.info["bads"] = ["Cz"]
    edit_file(write_bids(tmp_path, raw), "T2\t2", f"T2\t{value}")
    [run] = open_recordings(tmp_path)
    assert [cue.name for cue in run.cues] == ["T1", "T2"] * 2
    assert (run.session.name, run.channel_info.bads) == ("02", ["Cz"])


def test_bids_reports_rows_without_trial_type(tmp_path):
    edit_file(write_bids(tmp_path, make_noise()), "T2\t2", "n/a\t2")
    with pytest.warns(UserWarning, match="rows of its events.tsv are not used"):
        open_recordings(tmp_path)


@pytest.mark.parametrize("column", ["onset", "trial_type"])
def test_bids_refuses_capitalized_header(tmp_path, column):
    edit_file(write_bids(tmp_path, make_noise()), column, column.capitalize())
    with pytest.raises(
        ValueError, match=f"events.tsv has {column.capitalize()}, .*lower"
    ):
        open_recordings(tmp_path)


def test_bids_refuses_to_pool_tasks_that_have_cues(tmp_path):
    def list_used_tasks(tasks):
        decoder = Decoder({"T1": "a", "T2": "b"}, task=tasks)
        datasets = index_inputs(tmp_path, tasks=tasks)
        config = resolve_config(datasets, decoder._make_requested_config(), None, False)
        return [entry.source.task for entry in config.subject_entries["sub-01"]]

    write_bids(tmp_path, make_noise())
    write_bids(tmp_path, make_noise(seed=1).set_annotations(None), "rest")
    with pytest.warns(UserWarning, match="task-rest.*not used"):
        assert list_used_tasks([]) == ["imagery"]
    write_bids(tmp_path, make_noise(seed=2), "execution")
    with pytest.raises(ValueError, match="several tasks: execution, imagery"):
        list_used_tasks([])
    assert list_used_tasks(["imagery"]) == ["imagery"]
    assert list_used_tasks(["imagery", "execution"]) == ["execution", "imagery"]
    study = load_study(tmp_path, events={"T1": "a", "T2": "b"}, task="imagery")
    assert len(study.y) == 4
    with pytest.raises(
        ValueError, match="--task x is not among execution, imagery, rest"
    ):
        list_used_tasks(["x"])
