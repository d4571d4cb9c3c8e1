import copy
import inspect
import itertools
import pickle
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bttadg_sk
from bttadg_sk._calibration.self_training import PseudoLabelBank
from bttadg_sk._utils.concurrency import open_transaction
from tests.helpers import (
    fit_fixed_length_decoder,
    make_fixed_length_module,
    merge_updates,
)
from tests.io.writers import make_trigger


@pytest.fixture(scope="module")
def recording(raws):
    """A minute at another rate, with five-sample pulses on a stimulus channel."""
    raw = raws[6].copy().crop(0, 60).resample(200)
    codes = np.zeros((1, raw.n_times))
    for start, _, code in mne.events_from_annotations(raw, {"T1": 1, "T2": 2})[0]:
        codes[0, start : start + 5] = code
    raw._data[:, 4100:4130] = np.nan
    stimulus = mne.io.RawArray(codes, mne.create_info(["STI"], 200, "stim"))
    return raw.set_annotations(None).add_channels([stimulus], force_update_info=True)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=5)
@given(cuts=st.lists(st.integers(0, 12000), max_size=60), free=st.booleans())
def test_push_equals_replay_for_any_chunking(fitted_decoder, recording, cuts, free):
    events = {1: "left_hand", 2: "right_hand"}
    results = []
    # The fixed cuts fall inside a pulse and inside the NaN.
    for boundaries in ([], [*cuts, 802, 803, 4110]):
        decoder = copy.deepcopy(fitted_decoder).set_params(false_commands=4)
        stream = decoder.open_stream(recording.info, free=free, events=events, learn=True)
        results.append(
            merge_updates(
                map(
                    stream.push,
                    np.split(recording.get_data(), sorted(boundaries), axis=1),
                )
            )
        )
    unchunked, chunked = results
    feedback, trials, commands, messages = chunked
    assert_allclose(np.diff([time for time, _ in feedback]), 0.25)
    assert_allclose(
        [p for _, p in feedback], [p for _, p in unchunked.feedback], atol=1e-4
    )
    assert sum("NaN" in message for message in messages) == 1
    if free:
        assert commands
        offline = decoder.reset().replay(recording)[0]
        assert commands == list(zip(offline["time"], offline["command"]))
    else:
        assert decoder.status()["trials_seen"] == len(trials) == 7
        offline = decoder.reset().decode(recording, events=events, learn=True)
        assert_allclose([trial.proba for trial in trials], offline.iloc[:, 4:], atol=1e-4)


def test_push_handles_late_and_duplicate_cues(decoder, raw):
    expected = decoder.predict_proba(raw)[:1]
    samples = raw.get_data()
    stream = decoder.open_stream(raw.ch_names, 128)
    stream.push(samples[:, :1500])
    trials = stream.push(
        samples[:, 1500:1501], [(4, "T1"), (4.02, "T1"), (8, "T0")]
    ).trials
    assert_allclose([trial.proba for trial in trials], expected, atol=1e-4)
    stream.push(samples[:, 1501:9000])
    assert (
        "precedes the sample buffer"
        in stream.push(samples[:, :0], [(12, "T2")]).messages[0]
    )
    with pytest.raises(ValueError, match="9 channels, samples"):
        stream.push(samples[:, :20].T)


def test_push_adapts_once_per_sample_with_bounded_state(decoder, raw, monkeypatch):
    # The bank of pseudo-labels is still filling. test_self_training checks its bound.
    monkeypatch.setattr(PseudoLabelBank, "__reduce_ex__", lambda *args: (tuple, ()))
    stream = decoder.open_stream(raw.info, free=True)
    sizes = []
    samples = raw.get_data()[:, : 80 * 128]
    samples[:, 999] = np.nan
    for _ in range(3):
        stream.push(samples)
        sizes.append(len(pickle.dumps(stream)))
    assert 50 < decoder.status()["trials_seen"] <= 240 / 4
    assert sizes[2] == pytest.approx(sizes[1], abs=200)


@contextmanager
def interrupt_call(call_index):
    """Raise KeyboardInterrupt on entering the package's function call with this index.

    The transaction's own functions are exempt, since it commits on exit.
    """
    package = str(Path(bttadg_sk.__file__).parent)
    exempt = inspect.getfile(open_transaction)
    counter = itertools.count()

    def trace_call(frame, event, argument):
        code = frame.f_code
        is_generator = code.co_flags & inspect.CO_GENERATOR
        is_eligible = code.co_filename.startswith(package) and code.co_filename != exempt
        if is_eligible and not is_generator and next(counter) == call_index:
            raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace_call)
    try:
        yield
    finally:
        sys.settrace(previous)


def retry_interrupted(call, rng):
    """Interrupt ``call`` at ever later points, and return its result once it ends."""
    call_index = 0
    while True:
        try:
            with interrupt_call(call_index):
                result = call()
        except KeyboardInterrupt:
            call_index += 1 + rng.integers(1 + call_index // 3)
        else:
            assert call_index > 0
            return result


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("free", [False, True])
def test_push_and_finish_roll_back_on_interrupt(fitted_decoder, recording, free):
    def decode_chunks(run_call):
        decoder = copy.deepcopy(fitted_decoder).set_params(false_commands=4)
        events = {1: "left_hand", 2: "right_hand"}
        stream = decoder.open_stream(recording.info, free=free, events=events, learn=True)
        # Chunks end inside a pulse and inside the NaN, and one wraps the buffer. The
        # last trial ends with the samples that finish flushes.
        boundaries = [802, 1700, 3000, 4110, 4400, 5400, 6000, 8000, 10000]
        chunks = np.split(recording.get_data()[:, :11200], boundaries, axis=1)
        updates = [run_call(partial(stream.push, chunk)) for chunk in chunks]
        updates.append(run_call(stream.finish))
        assert free or updates[-1].trials
        return merge_updates(updates), decoder.status(), stream.time

    expected = decode_chunks(lambda call: call())
    assert expected[0].commands if free else expected[0].trials
    actual = decode_chunks(partial(retry_interrupted, rng=np.random.default_rng(0)))
    np.testing.assert_equal(actual, expected)


@pytest.mark.filterwarnings("ignore:.*no decodable signal")
def test_push_decodes_trials_with_fixed_length_module(raws, raw, tmp_path):
    fit_fixed_length_decoder(raws).save(tmp_path / "model.npz")
    decoder = bttadg_sk.load(tmp_path / "model.npz", module=make_fixed_length_module())
    expected = decoder.predict_proba(raw)
    stream = decoder.open_stream(raw.info)
    cues = list(zip(raw.annotations.onset, raw.annotations.description))
    first, *others = np.array_split(raw.get_data(), 50, axis=1)
    update = merge_updates([stream.push(first, cues), *map(stream.push, others)])
    assert_allclose([trial.proba for trial in update.trials], expected, atol=1e-4)
    assert decoder.status()["trials_seen"] == 30
    assert update.feedback == []
    assert sum("without feedback" in message for message in update.messages) == 1


def test_open_stream_applies_file_rules_to_names_and_triggers(decoder, raw):
    raw.crop(0, 42)
    expected = decoder.predict_proba(raw)
    trigger = make_trigger(raw, {"T1": 1, "T2": 3}, width=40)
    onsets = np.flatnonzero(np.diff(trigger) > 0) + 1
    trigger[onsets + 20] += 128
    trigger[onsets + 40] = trigger[:50] = 1
    names = [f"Ch{index}" for index in range(9)]
    stream = decoder.set_params(recorded_ch_names=raw.ch_names).open_stream(
        [*names, "Marker"], 128, events={1: "left_hand", 3: "right_hand"}
    )
    samples = np.vstack([raw.get_data(), 1e-6 * trigger])
    chunks = np.split(samples, np.sort([*onsets + 1, *onsets + 41]), axis=1)
    trials = merge_updates(map(stream.push, chunks)).trials
    assert_allclose([trial.proba for trial in trials], expected, atol=1e-4)


def test_push_ignores_repeats_and_feedback_and_honors_breaks(decoder, raw):
    stream = decoder.open_stream(raw.info)
    markers = [
        [(4, "T1")],
        [(7, "T1")],
        [(9, "right_hand")],
        [(12, "T2"), (14, "boundary")],
    ]
    chunks = np.split(raw.get_data()[:, : 20 * 128], 4, axis=1)
    update = merge_updates(map(stream.push, chunks, markers, strict=True))
    assert [(t.onset, bool(t.predicted)) for t in update.trials] == [
        (4, True),
        (12, False),
    ]
    assert sum("only the first is kept" in text for text in update.messages) == 1
