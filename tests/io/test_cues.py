from dataclasses import replace

import numpy as np
import pytest

from bttadg_sk._io.cues import CueMapper
from bttadg_sk._io.inventory import open_recordings
from bttadg_sk._io.repeats import has_paired_markers
from bttadg_sk._io.runs import Cue
from tests.io.writers import make_noise

CLASSES = list("abbabaaabb")


@pytest.fixture(scope="module")
def select_cues():
    [run] = open_recordings(make_noise())

    def select_cues(markers, events=None, codes=None, **kwargs):
        header = replace(run, cues=sorted(markers), label_codes=codes)
        mapper = CueMapper(events or {"a": "a", "b": "b"}, **kwargs)
        return mapper.select_run_cues(header)

    return select_cues


def make_markers(period, delays=(0,), names=CLASSES):
    return [
        Cue(period * index + delay, name)
        for index, name in enumerate(names)
        for delay in delays
    ]


@pytest.mark.parametrize(
    ("cues", "names", "expected"),
    [
        (["1"], ["Stimulus/S  1", "Comment/1", "Response/R  1"], ["Stimulus/S  1"]),
        (["Stimulus/S  1"], ["Stimulus/S  1", "Comment/1", "1"], ["Stimulus/S  1"]),
        (["1", "2"], ["Stimulus/S  1", "Comment/2"], ["Stimulus/S  1"]),
        (["1", "2"], ["Comment/1", "Comment/2"], ["Comment/1", "Comment/2"]),
        (["1", "2"], ["1", "2.0", "11"], ["1", "2.0"]),
        (["R"], ["r"], []),
        (["Left", "Right"], ["Left", "left", "right"], ["Left"]),
        (["t1", "t2"], ["T1", "T2"], ["T1", "T2"]),
        (["T1", "T2"], ["T1", "class0", "class1"], ["T1"]),
        (["T1", "T2"], ["class0", "class1"], ["class0", "class1"]),
        (["T1", "T2"], ["T1", "T1/done", "T2/2", "T2/na"], ["T1", "T2/2", "T2/na"]),
    ],
)
def test_match_markers_takes_only_best_match(cues, names, expected):
    events = {cue: f"class{index}" for index, cue in enumerate(cues)}
    stored = {label: label for label in events.values()} | events
    markers = [Cue(0, name) for name in names]
    assert list(CueMapper(events).match_markers(markers)) == expected
    assert list(CueMapper(stored).match_markers(markers)) == expected


@pytest.mark.parametrize("delays", [(0, 0.5), (0, 3), (0, 1.5, 3)])
@pytest.mark.parametrize("names", [CLASSES, ["a"] * 10])
def test_select_run_cues_keeps_first_of_repeats(select_cues, delays, names):
    rest = make_markers(8, [4], ["rest"] * 10)
    selection = select_cues(make_markers(8, delays, names) + rest, rest="rest")
    assert selection.cues == sorted(make_markers(8, names=names) + rest)
    assert "only the first is kept" in selection.problems[0]
    assert len(select_cues(make_markers(8, delays, names), min_interval=0).cues) > 10


@pytest.mark.parametrize(
    "markers",
    [
        make_markers(2),
        make_markers(2, names=["a"] * 10),
        make_markers(30, np.arange(0, 18, 3), "abab"),
        [Cue(t, n) for t, n in zip([0, 3.9, 6, 9.5, 12, 14, 18, 21, 23, 27], CLASSES)],
    ],
)
def test_select_run_cues_keeps_fast_trials(select_cues, markers):
    selection = select_cues(markers)
    assert (selection.cues, selection.problems) == (markers, [])


def test_select_run_cues_reports_ambiguous_pairs(select_cues):
    markers = make_markers(8, (0, 4))
    assert "--min-cue-interval SECONDS" in select_cues(markers).problems[0]
    assert select_cues(markers, min_interval=5).cues == make_markers(8)
    rest = make_markers(8, [6], ["rest"] * 10)
    assert has_paired_markers(sorted(markers + rest))
    assert not has_paired_markers(sorted(make_markers(8) + rest))


@pytest.mark.parametrize(("period", "delays"), [(8, (0, 3)), (8, (0, 0.5)), (2, (0,))])
def test_select_stream_cues_equals_run_selection(select_cues, period, delays):
    mapper = CueMapper({"a": "a", "b": "b"})
    cues = []
    for marker in make_markers(period, delays):
        cues += mapper.select_stream_cues([marker], [], cues, trial_seconds=4).cues
    assert cues == select_cues(make_markers(period, delays)).cues == make_markers(period)


def test_select_run_cues_applies_label_codes(select_cues):
    markers = make_markers(8, names=["783", "769", "783", "783"])
    events = {"769": "a", "783": "", "1": "a", "2": "b"}
    selection = select_cues(markers, events, ["2", "4", "1"])
    assert selection.cues == [Cue(0, "b"), Cue(8, "a"), Cue(24, "a")]
    assert "label codes ['4']" in selection.problems[0]
    with pytest.raises(ValueError, match="has 2 codes, but it has 3 cues"):
        select_cues(markers, events, ["1", "2"])
    with pytest.raises(ValueError, match=r"no class to the codes .*: 7 \(3\)"):
        select_cues(markers, events, ["7"] * 3)


def test_select_run_cues_drops_occasional_repeat(select_cues):
    assert select_cues([*make_markers(8), Cue(11, "b")]).cues == make_markers(8)
