import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bttadg_sk._io.triggers import TriggerDetector, find_trigger_cues


def list_events(values):
    return [
        (round(cue.time * 100), int(cue.name)) for cue in find_trigger_cues(values, 100)
    ]


def expand_steps(steps):
    return np.repeat(*np.array(steps, int).T).astype(float)


def find_mne_events(values, **kwargs):
    raw = mne.io.RawArray([values], mne.create_info(["STI"], 100, "stim"))
    events = mne.find_events(raw, shortest_event=1, **kwargs)
    return list(map(tuple, events[:, [0, 2]].tolist()))


@settings(max_examples=50)
@given(
    initial=st.integers(0, 255),
    pulses=st.lists(
        st.tuples(st.integers(1, 255), st.integers(1, 300), st.integers(1, 300)),
        max_size=8,
    ),
    scale=st.sampled_from([1, 1e-6]),
)
def test_find_trigger_cues_equals_mne_on_pulses(initial, pulses, scale):
    steps = [(initial, 5), (0, 5)]
    for code, width, pause in pulses:
        steps += [(code, width), (0, 2 + pause)]
    values = expand_steps(steps)
    assert list_events(scale * values) == find_mne_events(values)


@settings(max_examples=50)
@given(
    st.lists(
        st.tuples(st.integers(1, 127), st.integers(0, 127), st.booleans()), max_size=8
    )
)
def test_find_trigger_cues_equals_mne_with_transitions_and_buttons(pulses):
    steps = [(0, 5)]
    for code, early_bits, has_button in pulses:
        transition = (code & early_bits, 1)
        held = [(code, 10), (code + 128 * has_button, 10), (code, 10)]
        steps += [transition, *held, transition, (0, 10)]
    values = expand_steps(steps)
    assert list_events(values) == find_mne_events(values, min_duration=0.02)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([(0, 9), (1, 1), (3, 9), (1, 1), (0, 9)], [(10, 3)]),
        ([(0, 9), (2, 2), (3, 9), (2, 2), (0, 9)], [(11, 3)]),
        ([(0, 9), (1, 1), (0, 1), (1, 1), (2, 1), (0, 9)], [(9, 1), (11, 1), (12, 2)]),
        ([(0, 9), (1, 9), (257, 9), (1, 9), (0, 9)], [(9, 1), (18, 257)]),
        ([(0, 9), (256, 9), (257, 9), (1, 9)], [(9, 256), (18, 257), (18, 1)]),
        ([(1, 9), (3, 9), (1, 9), (0, 9), (1, 1)], [(9, 3), (36, 1)]),
        ([(255, 9), (2, 1), (255, 400), (1, 9)], [(9, 2), (10, 255), (410, 1)]),
        (
            [(0, 9), (1, 400), (3, 400), (1, 400), (2, 9)],
            [(9, 1), (409, 3), (809, 1), (1209, 2)],
        ),
    ],
)
def test_find_trigger_cues_finds_true_onsets(steps, expected):
    assert list_events(expand_steps(steps)) == expected


def test_find_trigger_cues_ignores_lost_samples_and_aliases_idle_bits():
    values = expand_steps([(0xFF00, 9), (0xFF02, 9), (0xFF00, 9)])
    values[12:14] = np.nan
    [cue] = find_trigger_cues(values, 100)
    assert (cue.time, cue.name, cue.alias) == (0.09, "65282", "2")


@settings(max_examples=100)
@given(
    steps=st.lists(
        st.tuples(st.integers(0, 7), st.integers(1, 5)), min_size=1, max_size=20
    ),
    cuts=st.lists(st.integers(0, 60)),
    scale=st.sampled_from([1, 1e-6]),
)
def test_trigger_detector_is_independent_of_chunking(steps, cuts, scale):
    values = scale * expand_steps(steps)
    detector = TriggerDetector(100)
    cues = [cue for part in np.split(values, sorted(cuts)) for cue in detector.push(part)]
    assert cues + detector.finish() == find_trigger_cues(values, 100)


@pytest.mark.parametrize("pulse_volts", [0, 5])
def test_find_trigger_cues_ignores_noise_on_analog_input(pulse_volts):
    values = np.random.default_rng(0).normal(0, 3e-6, 1000)
    values[500:520] += pulse_volts
    assert list_events(values) == [(500, 5)] * bool(pulse_volts)
    late_cues = [cue for cue in TriggerDetector(100).push(values) if cue.time > 0.5]
    assert late_cues == find_trigger_cues(values, 100)
