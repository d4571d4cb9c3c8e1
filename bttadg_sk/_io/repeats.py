"""Telling a cue that is sent again within its trial from the cue of the next trial."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from bttadg_sk._io.runs import Cue

# No trial of motor imagery is shorter, so a cue that follows sooner is a repeat.
_MIN_TRIAL_SECONDS = 1.0
# A cue that follows later than this is a trial of its own.
_MAX_REPEAT_SECONDS = 5.0
# A repeat follows within this fraction of the time between the cues of two trials.
_MAX_REPEAT_FRACTION = 0.9
# A file's cues are repeated systematically if at least this fraction of them are repeats.
# With two classes, of which one is marked twice, it is a third.
_MIN_REPEATED_FRACTION = 0.2
_MIN_REPEATS = 3
# An occasional repeat must follow sooner, and the time between trials must be well known.
_MAX_SINGLE_REPEAT_FRACTION = 0.5
_MIN_CLASS_CHANGES = 4
# Random classes form this many blocks, all of even length, with a probability under 1%.
_MIN_PAIRED_BLOCKS = 5


def _measure_trial_spacing(cues: Sequence[Cue]) -> float:
    """Return the shortest delay between cues of two classes, and so of two trials."""
    delays = (
        second.time - first.time
        for first, second in pairwise(cues)
        if first.name != second.name
    )
    return min((delay for delay in delays if delay >= _MIN_TRIAL_SECONDS), default=np.inf)


def infer_run_interval(cues: Sequence[Cue]) -> float:
    """Return the delay below which a run's cues repeat a trial's first cue."""
    if len(cues) <= _MIN_REPEATS:
        return _MIN_TRIAL_SECONDS
    times = np.array([cue.time for cue in cues])
    delays = np.diff(times)
    spacing = _measure_trial_spacing(cues)
    if np.isinf(spacing):
        # With one class, at least a quarter of the delays separate two trials.
        spacing = float(np.quantile(delays, 0.75))
    is_same_class = np.array(
        [first.name == second.name for first, second in pairwise(cues)]
    )
    min_repeats = {
        _MAX_REPEAT_FRACTION: max(_MIN_REPEATS, _MIN_REPEATED_FRACTION * len(cues))
    }
    if np.count_nonzero(~is_same_class) >= _MIN_CLASS_CHANGES:
        min_repeats[_MAX_SINGLE_REPEAT_FRACTION] = 1
    for fraction, min_count in min_repeats.items():
        limit = min(fraction * spacing, _MAX_REPEAT_SECONDS)
        is_repeat = (delays < limit) & is_same_class
        # A block of fast trials outlasts the limit, and one trial's repeats don't.
        groups = np.split(times, 1 + np.flatnonzero(~is_repeat))
        if is_repeat.sum() >= min_count and max(map(np.ptp, groups)) < limit:
            return max(limit, _MIN_TRIAL_SECONDS)
    return _MIN_TRIAL_SECONDS


def infer_stream_interval(cues: Sequence[Cue], trial_seconds: float) -> float:
    """Return the delay below which the last of a stream's ``cues`` is a repeat."""
    # Without labels, a repeat can't be told from a fast series of trials.
    spacing = _measure_trial_spacing(cues) if cues[-1].name else 0
    return max(_MAX_REPEAT_FRACTION * min(spacing, trial_seconds), _MIN_TRIAL_SECONDS)


def has_paired_cues(cues: Sequence[Cue]) -> bool:
    """Test whether the cues always come twice in a row."""
    lengths = [len(list(block)) for _, block in groupby(cue.name for cue in cues)]
    # Blocks of one length, other than pairs, are a design.
    is_design = len(set(lengths)) == 1 and lengths[0] > 2
    is_even = all(length % 2 == 0 for length in lengths)
    return len(lengths) >= _MIN_PAIRED_BLOCKS and is_even and not is_design


def has_paired_markers(markers: Sequence[Cue]) -> bool:
    """Test whether some marker always comes twice in a row, before any is a known cue."""
    blocks = [
        (name, len(list(block))) for name, block in groupby(m.name for m in markers)
    ]
    counts = Counter(name for name, _ in blocks)
    for name, length in blocks:
        if length != 2:
            counts.pop(name, None)
    return counts.total() >= _MIN_PAIRED_BLOCKS
