"""Deciding which markers are cues, and of which class, for files and for streams."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bttadg_sk._io.breaks import find_bad_segments, is_break
from bttadg_sk._io.marker_names import match_marker_names
from bttadg_sk._io.repeats import (
    has_paired_cues,
    infer_run_interval,
    infer_stream_interval,
)
from bttadg_sk._io.runs import Cue, Interval, RunHeader
from bttadg_sk._utils.names import format_counts

# Cues of one class within this interval are the same event, such as an annotation and a
# trigger pulse.
_SIMULTANEOUS_SECONDS = 0.1
_REPEATED_CUES_PROBLEM = (
    "a cue is sent twice or more within a trial, and only the first is kept. If each "
    "repeat is a trial of its own, give --min-cue-interval 0"
)
PAIRED_CUES_PROBLEM = (
    "cues are always sent twice in a row. If a repeat belongs to the same trial, "
    "--min-cue-interval SECONDS keeps only the first"
)


@dataclass(frozen=True)
class CueSelection:
    """The cues among a run's markers, renamed to their classes."""

    cues: list[Cue]
    bad_segments: tuple[Interval, ...]
    #: The keys of ``events`` that occur, as markers or as label codes.
    matched: set[str]
    problems: list[str]


class CueMapper:
    """Selects the cues among markers.

    Parameters
    ----------
    events : mapping
        The class of each cue, or "" for a cue without a label. A class's own name is its
        cue in a recording that has none of the listed ones.
    rest : str, optional
        The cue of rest, which is selected under its own name.
    min_interval : float, optional
        A cue that follows one of its class within this many seconds is dropped. By
        default the interval is inferred from the cues.
    """

    def __init__(
        self,
        events: Mapping[str, str],
        rest: str | None = None,
        min_interval: float | None = None,
    ) -> None:
        renamed = {
            label for cue, label in events.items() if cue.casefold() != label.casefold()
        }
        #: The cues that the user listed, without those that only repeat a class's name.
        self.events = {
            cue: label
            for cue, label in events.items()
            if cue != rest and not (cue == label and label in renamed)
        }
        self.rest = rest
        self.min_interval = min_interval

    def match_markers(self, markers: Iterable[Cue]) -> dict[str, tuple[str, str]]:
        """Return the listed cue and the class of each marker name that is a cue."""
        aliases = {marker.name: marker.alias for marker in markers}
        matches = {}
        if self.rest:
            matches = match_marker_names({self.rest: self.rest}, aliases)
        aliases = {name: alias for name, alias in aliases.items() if name not in matches}
        class_names = {label: label for label in self.events.values() if label}
        return matches | (
            match_marker_names(self.events, aliases)
            or match_marker_names(class_names, aliases)
        )

    def select_run_cues(self, run: RunHeader) -> CueSelection:
        """Select the cues of a whole run, and apply its label file."""
        matches = self.match_markers(run.cues)
        cues, _ = self._drop_repeats(_rename_cues(run.cues, matches), (), 0)
        matched = {cue for cue, _ in matches.values()}
        problems = []
        if run.trial_interval is None and run.protocol is None:
            interval = self.min_interval
            if interval is None:
                interval = infer_run_interval(self._exclude_rest(cues))
            cues, repeats = self._drop_repeats(cues, (), interval)
            if repeats:
                problems.append(_REPEATED_CUES_PROBLEM)
            elif self.min_interval is None and has_paired_cues(self._exclude_rest(cues)):
                problems.append(PAIRED_CUES_PROBLEM)
        if run.label_codes is not None:
            cues, label_cues, label_problems = self._apply_labels(cues, run.label_codes)
            matched |= label_cues
            problems += label_problems
        return CueSelection(cues, find_bad_segments(run.cues, matches), matched, problems)

    def select_stream_cues(
        self,
        markers: Sequence[Cue],
        known_markers: Collection[Cue],
        previous_cues: Sequence[Cue],
        trial_seconds: float,
    ) -> CueSelection:
        """Select the cues among new ``markers``, from what a stream has sent so far."""
        matches = self.match_markers([*known_markers, *markers])
        cues: list[Cue] = []
        problems = []
        for cue in _rename_cues(markers, matches):
            history = [*previous_cues, *cues]
            interval = self.min_interval
            if interval is None:
                interval = infer_stream_interval([*history, cue], trial_seconds)
            kept, repeats = self._drop_repeats([cue], history, interval)
            cues += kept
            problems += [_REPEATED_CUES_PROBLEM] * len(repeats)
        matched = {cue for cue, _ in matches.values()}
        return CueSelection(cues, find_bad_segments(markers, matches), matched, problems)

    def describe_missing_cues(
        self, runs: Iterable[RunHeader], selections: Iterable[CueSelection]
    ) -> str | None:
        """Name the listed cues that no run has, and the markers that do occur."""
        matched = {cue for selection in selections for cue in selection.matched}
        listed = [*self.events, *filter(None, [self.rest])]
        missing = [
            repr(cue)
            for cue in listed
            # A recording that has class names as markers needs no listed cue.
            if matched.isdisjoint([cue, self.events.get(cue)])
        ]
        if not missing:
            return None
        return (
            f"No recording has the cue {' or '.join(missing)}. They have: "
            f"{format_counts(count_markers(runs))}."
        )

    def _exclude_rest(self, cues: Iterable[Cue]) -> list[Cue]:
        return [cue for cue in cues if cue.name != self.rest]

    def _drop_repeats(
        self, cues: Iterable[Cue], previous_cues: Iterable[Cue], interval: float
    ) -> tuple[list[Cue], list[Cue]]:
        """Return the cues to keep, and the dropped ones that are separate events."""
        last_times = {cue.name: cue.time for cue in previous_cues}
        kept = []
        repeats = []
        for cue in cues:
            delay = abs(cue.time - last_times.get(cue.name, -np.inf))
            if delay <= _SIMULTANEOUS_SECONDS:
                continue
            if delay < interval and cue.name != self.rest:
                repeats.append(cue)
            else:
                kept.append(cue)
                last_times[cue.name] = cue.time
        return kept, repeats

    def _apply_labels(
        self, cues: list[Cue], codes: list[str]
    ) -> tuple[list[Cue], set[str], list[str]]:
        """Return the labeled cues, the listed cues among ``codes``, and any problems."""
        n_unlabeled = sum(not cue.name for cue in cues)
        if not n_unlabeled:
            problem = (
                "its label file is not used, because it has no cue that --events lists "
                "without a class"
            )
            return cues, set(), [problem]
        if n_unlabeled != len(codes):
            raise ValueError(
                f"its label file has {len(codes)} codes, but it has {n_unlabeled} cues "
                "that --events lists without a class"
            )
        matches = self.match_markers(Cue(0, code) for code in codes)
        if not matches:
            raise ValueError(
                "--events gives no class to the codes of its label file: "
                f"{format_counts(Counter(codes))}"
            )
        remaining_codes = iter(codes)
        labeled = []
        for cue in cues:
            if cue.name:
                labeled.append(cue)
            elif (code := next(remaining_codes)) in matches:
                labeled.append(replace(cue, name=matches[code][1]))
        problems = []
        if unlisted := sorted(set(codes) - set(matches)):
            problems.append(
                f"--events gives no class to the label codes {unlisted}, so their trials "
                "are not used"
            )
        return labeled, {cue for cue, _ in matches.values()}, problems


def _rename_cues(
    markers: Iterable[Cue], matches: Mapping[str, tuple[str, str]]
) -> list[Cue]:
    return [
        replace(marker, name=matches[marker.name][1], alias="")
        for marker in markers
        if marker.name in matches
    ]


def count_markers(runs: Iterable[RunHeader]) -> Counter[str]:
    """Count the names that ``events`` could list: markers and label codes."""
    counts = Counter[str]()
    for run in runs:
        counts.update(
            cue.name for cue in run.cues if run.trial_interval or not is_break(cue.name)
        )
        counts.update(run.label_codes or ())
    return counts
