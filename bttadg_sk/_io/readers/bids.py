"""The sidecar files of a BIDS recording, through mne-bids."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bttadg_sk._io.breaks import GAP_PROBLEM, is_break
from bttadg_sk._io.readers import edf
from bttadg_sk._io.runs import Recording, get_annotation_markers
from bttadg_sk._io.tables import parse_rows, read_text

if TYPE_CHECKING:
    from mne_bids import BIDSPath

_STEM = re.compile(r"sub-.*_task-([^_]*).*_i?eeg")
_SUFFIXES = (".bdf", ".edf", ".fif", ".mefd", ".set", ".vhdr")
# The columns that mne-bids reads. It fails on, or ignores, any other spelling.
_REQUIRED_COLUMNS = {"events": {"onset", "duration"}, "channels": {"name", "type"}}
_OPTIONAL_COLUMNS = {"trial_type", "value", "status"}


def is_bids_file(path: Path) -> bool:
    is_in_datatype_directory = path.parent.name in ("eeg", "ieeg")
    has_bids_name = bool(_STEM.fullmatch(path.stem)) and is_in_datatype_directory
    # LabRecorder uses BIDS names by default, but writes XDF without sidecars.
    return has_bids_name and path.suffix.lower() in _SUFFIXES


def parse_task(path: Path) -> str:
    """Return the task in a BIDS file name, or "" for any other name."""
    match = _STEM.fullmatch(path.stem)
    return match[1] if match else ""


def apply_sidecars(path: Path, recording: Recording) -> Recording:
    """Take the events, channel types, bad channels and positions from the sidecars."""
    import mne_bids  # Imported lazily, since only BIDS needs it and it is slow.

    bids_path = mne_bids.get_bids_path_from_fname(path)
    events = _read_sidecar(bids_path, "events")
    _read_sidecar(bids_path, "channels")
    is_edf = path.suffix.lower() in (".edf", ".bdf")
    if is_edf and events and GAP_PROBLEM in recording.problems:
        raise ValueError(
            "it has pauses (EDF+D), and BIDS doesn't define whether the onsets in "
            "events.tsv count them. Split it into one file for each part"
        )
    raw = mne_bids.read_raw_bids(
        bids_path,
        {"encoding": edf.RAW_ENCODING} if is_edf else None,
        verbose="error",
    )
    markers = recording.markers
    problems = list(recording.problems)
    if events is not None:
        # mne-bids appends the value to a trial type whose rows differ in their values.
        trial_types = {row.get("trial_type") for row in events}
        names = {
            f"{row.get('trial_type')}/{row.get('value', '').replace('n/a', 'na')}": name
            for row in events
            if (name := row.get("trial_type"))
        }
        markers = [
            replace(marker, name=names[marker.name], alias=marker.name)
            if marker.name in names and marker.name not in trial_types
            else marker
            for marker in get_annotation_markers(raw)
        ]
        if len(markers) < len(events):
            problems.append(
                "rows of its events.tsv are not used, because they have no trial_type "
                "or no onset within the recording"
            )
        markers += [marker for marker in recording.markers if is_break(marker.name)]
    return Recording(raw, markers, problems, session=bids_path.session or "")


def _read_sidecar(bids_path: BIDSPath, suffix: str) -> list[dict[str, str]] | None:
    """Return the rows of a table after checking its header, or None if there is none."""
    path = bids_path.find_matching_sidecar(suffix, ".tsv", on_error="ignore")
    if path is None:
        return None
    header, *rows = parse_rows(read_text(Path(path)), "\t").values() or [[]]
    required = _REQUIRED_COLUMNS[suffix]
    misspelled = [
        name
        for name in header
        if name != name.lower() and name.lower() in required | _OPTIONAL_COLUMNS
    ]
    if misspelled:
        raise ValueError(
            f"the header of its {suffix}.tsv has {', '.join(misspelled)}, but BIDS "
            "requires these column names in lower case"
        )
    if header and (missing := sorted(required - set(header))):
        raise ValueError(
            f"its {suffix}.tsv lacks the columns {', '.join(missing)}, or is not "
            "separated by tabs"
        )
    return [dict(zip(header, row)) for row in rows]
