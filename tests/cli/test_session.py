import sys

import pytest

from tests.helpers import run_command


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("model.npz --classes a b", "leave out --classes"),
        ("--classes a", "two or more distinct"),
        ("--classes a A", "two or more distinct"),
        ("--simulate --stream amplifier", "has its own stream"),
        ("--simulate --classes left_hand nose", "each class must be"),
        ("--source-id a", "needs the stream's name"),
        ("--port 70000", "from 0 to 65535"),
        ("--output old", r"already has run-01_raw\.fif, and a session replaces no file"),
        ("--output old/run-01_raw.fif", "is a file"),
        ("missing.npz", r"missing\.npz"),
    ],
)
def test_session_checks_options_and_leaves_no_file(tmp_path, monkeypatch, options, error):
    monkeypatch.chdir(tmp_path)
    recording = tmp_path / "old" / "run-01_raw.fif"
    recording.parent.mkdir()
    recording.write_text("a recording")
    with pytest.raises(SystemExit, match=error):
        run_command(f"session --no-browser {options}")
    assert set(tmp_path.rglob("*")) == {recording.parent, recording}
    assert recording.read_text() == "a recording"


def test_session_names_missing_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "bttadg_sk.session.server", raising=False)
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(SystemExit, match=r'pip install "\.\[session\]"'):
        run_command("session --simulate --no-browser")
