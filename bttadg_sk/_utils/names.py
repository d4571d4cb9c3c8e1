"""Sorting, matching and formatting the names of subjects, sessions and classes."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations

_MAX_LISTED_NAMES = 12
_MAX_COUNTED_NAMES = 40
# Some programs send whole documents as markers.
_MAX_NAME_LENGTH = 48


def make_natural_key(text: str) -> list[tuple[int, str]]:
    """Return a sort key that puts ``sub-2`` before ``sub-10``."""
    parts = re.split(r"([0-9]+)", text)
    return [(int(part), "") if i % 2 else (0, part) for i, part in enumerate(parts)]


def assign_ids(names: Iterable[str], start: int) -> dict[int, str]:
    """Map integer IDs, which MOABB requires, to the distinct names.

    If all names are distinct integers, they are the IDs. Otherwise the IDs count from
    ``start`` in natural order.
    """
    distinct = sorted(set(names), key=make_natural_key)
    numeric = {int(name): name for name in distinct if name.isdecimal()}
    return numeric if len(numeric) == len(distinct) else dict(enumerate(distinct, start))


def match_names(query: object, names: Collection[str]) -> list[str]:
    """Return the names that match ``query``: 5 matches sub-05, train matches 0train."""
    text = str(query)
    if text in names:
        return [text]
    if text.isdecimal():
        pattern = rf"\D*0*{text}\D*"
    else:
        pattern = rf"(\d+|sub-|ses-){re.escape(text)}"
    return [name for name in names if re.fullmatch(pattern, name)]


def select_by_subject[Value](
    subjects: Mapping[str, Value], requested: Sequence[str | int]
) -> dict[str, Value]:
    """Keep the entries that match ``requested``; each query must match exactly one."""
    selected = set()
    for query in requested:
        matches = match_names(query, subjects)
        if not matches:
            raise ValueError(f"Subject {query} is not among {format_list(subjects)}.")
        if len(matches) > 1:
            raise ValueError(
                f"Subject {query} could be {format_list(matches)}; give the full name."
            )
        selected.update(matches)
    return {name: value for name, value in subjects.items() if name in selected}


def format_list(names: Iterable[object]) -> str:
    """Join names with commas, and truncate a long list."""
    texts = [str(name) for name in names]
    n_omitted = len(texts) - _MAX_LISTED_NAMES
    suffix = f" and {n_omitted} more" if n_omitted > 0 else ""
    return ", ".join(texts[:_MAX_LISTED_NAMES]) + suffix


def format_counts(counts: Mapping[str, int], max_names: int = _MAX_COUNTED_NAMES) -> str:
    """List the most frequent names with their counts, in natural order."""
    frequent = [name for name, _ in Counter(counts).most_common(max_names)]
    names = sorted(frequent, key=make_natural_key)
    text = ", ".join(f"{shorten_name(name)} ({counts[name]})" for name in names) or "none"
    return text + (
        f" and {len(counts) - max_names} more" if len(counts) > max_names else ""
    )


def shorten_name(name: str) -> str:
    line = name.partition("\n")[0][:_MAX_NAME_LENGTH]
    return name if line == name else f"{line}..."


def normalize_label_case(subject_labels: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Map each label to the letter case in which most subjects have it.

    Raises ValueError if two subjects' integer labels differ by a constant offset.
    """
    _check_label_offsets(subject_labels)
    counts = Counter(label for labels in subject_labels.values() for label in labels)
    by_frequency = sorted(counts, key=lambda label: (counts[label], label))
    spellings = {label.casefold(): label for label in by_frequency}
    return {label: spellings[label.casefold()] for label in counts}


def _check_label_offsets(subject_labels: Mapping[str, Collection[str]]) -> None:
    first_subjects: dict[tuple[int, ...], str] = {}
    for subject, labels in subject_labels.items():
        if len(labels) > 1 and all(re.fullmatch(r"-?\d+", label) for label in labels):
            first_subjects.setdefault(tuple(sorted(map(int, labels))), subject)
    for first, second in combinations(first_subjects, 2):
        offset = second[0] - first[0]
        if tuple(code + offset for code in first) == second:
            raise ValueError(
                f"The labels of {first_subjects[first]} are {list(first)}, but those of "
                f"{first_subjects[second]} are {list(second)}. If they mean the same "
                "classes, use the same numbers."
            )
