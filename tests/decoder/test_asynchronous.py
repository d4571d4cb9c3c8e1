from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk._io.inventory import open_recordings
from bttadg_sk.decoder import control_training
from bttadg_sk.decoder.commands import detect_commands
from bttadg_sk.decoder.preprocessing import filter_run


def test_replay_detects_attempts_with_few_false_positives(decoder, raw):
    metrics = decoder.replay(raw)[1]
    assert metrics.false_rate <= 3
    assert metrics.right >= max(3, 3 * metrics.wrong)
    thresholds = [
        decoder.set_params(false_commands=n).expected_control() for n in (0.5, 3)
    ]
    assert thresholds[0]["threshold"] > thresholds[1]["threshold"]
    assert thresholds[0]["false_rate"] <= 0.5


def test_training_replay_follows_the_stream(decoder, raw, monkeypatch):
    raw.crop(tmax=120).annotations.append(50, 2, "BAD_movement")
    [run] = filter_run(open_recordings(raw)[0], decoder._config)

    def compute_trace():
        return control_training._replay_run(*decoder.reset()._get_pipelines(), run)

    strided = compute_trace()
    monkeypatch.setattr(control_training, "_REPLAY_STRIDE", 1)
    exact = compute_trace()
    threshold = decoder.expected_control()["threshold"]
    times = [c.time for c in detect_commands(exact, threshold, decoder.classes_)]
    assert times
    assert_allclose(times, decoder.reset().replay(raw)[0]["time"])

    assert [e is None for _, e in strided] == [e is None for _, e in exact]
    first, second = ([e for _, e in trace if e] for trace in (strided, exact))
    assert np.corrcoef(np.ravel(first), np.ravel(second))[0, 1] > 0.9


@pytest.mark.parametrize(("minutes", "rate"), [(np.inf, 1.5), (100, 1.3), (10, 1.1)])
def test_operating_point_is_stricter_with_less_rest(decoder, minutes, rate):
    rates = np.array([2, 1.5, 1.4, 1.3, 1.2, 1.1, 1, 0])
    curve = replace(decoder._control.curve, false_rates=rates, rest_minutes=minutes)
    assert rates[curve.find_operating_point(1.5)] == rate
    assert decoder._control.curve.rest_minutes == pytest.approx(12)


def count_commands_in_long_rest(decoder, raw):
    """Push six minutes of rest; C3 is flat during the last two."""
    rest_segments = np.array(np.split(raw.get_data(), 61, axis=1))[:-1:2]
    stream = decoder.open_stream(raw.info, free=True)
    n_false = sum(
        len(stream.push(rest).commands) for rest in [*rest_segments, *rest_segments[::-1]]
    )
    rest_segments[:, 3] = 0
    return n_false + sum(len(stream.push(rest).commands) for rest in rest_segments)


@pytest.mark.filterwarnings("ignore:.*have failed")
def test_bad_channel_detection_continues_during_rest(decoder, raw):
    count_commands_in_long_rest(decoder, raw)
    assert decoder.status()["bad_channels"] == ["C3"]


@pytest.mark.filterwarnings("ignore:.*have failed")
@pytest.mark.xfail(
    strict=True,
    reason="simulated rest differs from imagery mostly in its mean power, which the "
    "alignment removes from a long rest; see doc/results.md",
)
def test_long_rest_gives_few_false_positives(decoder, raw):
    assert count_commands_in_long_rest(decoder, raw) / 6 <= 3
