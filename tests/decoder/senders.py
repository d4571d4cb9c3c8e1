"""Mock LSL programs. The tests' configuration keeps them on the loopback address."""

import time
import uuid

import numpy as np
from mne_lsl import lsl

# Long enough for a loaded machine; a passing test never waits for it.
TIMEOUT = 60


def make_stream_name():
    return f"test-{uuid.uuid4().hex[:12]}"


def open_outlet(name, labels, sfreq=0, *, dtype="float32", stype="EEG", source_id=""):
    stream_info = lsl.StreamInfo(name, stype, len(labels), sfreq, dtype, source_id)
    if all(labels):
        stream_info.set_channel_names(list(labels))
    return lsl.StreamOutlet(stream_info)


def open_cue_outlet(name, source_id=""):
    return open_outlet(name, [""], dtype="string", stype="Markers", source_id=source_id)


def open_inlet(name):
    [stream_info] = lsl.resolve_streams(TIMEOUT, name=name)
    inlet = lsl.StreamInlet(stream_info)
    inlet.open_stream(TIMEOUT)
    return inlet


def push_samples(outlet, samples, timestamps=None):
    """Push samples of shape (n_channels, n_times)."""
    outlet.push_chunk(np.array(samples.T, outlet.dtype, order="C"), timestamps)


def wait_until(get_result):
    """Call ``get_result`` until it returns something true, and return that."""
    deadline = time.monotonic() + TIMEOUT
    while not (result := get_result()):
        assert time.monotonic() < deadline, "The condition was not met in time."
        time.sleep(0.01)
    return result
