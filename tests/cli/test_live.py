import errno
import io
import signal
import sys

import pytest

from bttadg_sk import Decoder, load
from bttadg_sk._cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


class ClosedTerminal(io.StringIO):
    def write(self, text):
        raise OSError(errno.EIO, "Input/output error")


@pytest.fixture
def live_arguments(fitted_decoder, tmp_path):
    fitted_decoder.save(path := str(tmp_path / "model.npz"))
    return ["live", path, "--stream", "unused", "--learn", "--save", path]


@pytest.fixture
def set_signal_handler():
    previous = {n: signal.getsignal(n) for n in (signal.SIGHUP, signal.SIGTERM)}
    yield signal.signal
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("signal_name", ["SIGHUP", "SIGTERM"])
def test_live_saves_after_signal_without_terminal(
    live_arguments, set_signal_handler, raw, monkeypatch, signal_name
):
    def run_until_signal(decoder, name, *, say, show, **kwargs):
        decoder.decode(raw, learn=True)
        monkeypatch.setattr(sys, "stderr", ClosedTerminal())
        show("1 s | status")
        monkeypatch.setattr(sys, "stderr", ClosedTerminal())
        signal.raise_signal(number)
        pytest.fail("The signal did not stop the command.")

    def save_after_second_signal(decoder, path):
        signal.raise_signal(number)
        save(decoder, path)

    def raise_failure(*args):
        pytest.fail("The command installed no handler.")

    number = signal.Signals[signal_name]
    save = Decoder.save
    set_signal_handler(number, raise_failure)
    monkeypatch.setattr("bttadg_sk.decoder.lsl.run_live", run_until_signal)
    monkeypatch.setattr(Decoder, "save", save_after_second_signal)
    main(live_arguments)
    assert load(live_arguments[-1]).status()["trials_seen"] == 30
    assert signal.getsignal(number) is raise_failure


def test_live_ignores_sighup_under_nohup(
    live_arguments, set_signal_handler, raw, monkeypatch
):
    def run_after_signal(decoder, name, **kwargs):
        signal.raise_signal(signal.SIGHUP)
        decoder.decode(raw)

    set_signal_handler(signal.SIGHUP, signal.SIG_IGN)
    monkeypatch.setattr("bttadg_sk.decoder.lsl.run_live", run_after_signal)
    main(live_arguments)
    assert load(live_arguments[-1]).status()["trials_seen"] == 30
