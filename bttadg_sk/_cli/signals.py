"""Stopping a live command on Ctrl-C, SIGTERM or a closed terminal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class StopHandler:
    """Signal handler that raises KeyboardInterrupt at most once.

    A closing terminal can send SIGHUP twice, and the second must not abort the save.
    """

    def __init__(self) -> None:
        self.is_requested = False
        #: If set, a signal only sets ``is_requested``.
        self.is_deferred = False

    def __call__(self, signal_number: int, frame: FrameType | None) -> None:
        self.is_requested = True
        if not self.is_deferred:
            self.is_deferred = True
            raise KeyboardInterrupt


@contextmanager
def handle_stop_signals() -> Iterator[StopHandler]:
    """Install a `StopHandler` for each stop signal that is not ignored, as by nohup."""
    handler = StopHandler()
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.Signals:
            if (
                number.name in _STOP_SIGNALS
                and signal.getsignal(number) != signal.SIG_IGN
            ):
                previous_handlers[number] = signal.signal(number, handler)
    try:
        yield handler
    finally:
        for number, previous in previous_handlers.items():
            signal.signal(number, previous)
