"""The ``inspect`` command."""

import argparse
import shutil
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from bttadg_sk._cli import options, outputs
from bttadg_sk._utils.names import format_counts, format_list

if TYPE_CHECKING:
    from bttadg_sk._io.inspection import Inspection

_COLUMNS = ("file", "subject", "session", "Hz", "seconds", "EEG", "cues", "problems")
_NUMERIC_COLUMNS = {"Hz", "seconds", "EEG"}
_MAX_LISTED_CUES = 8


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="show what is in your recordings, and what is wrong",
        description="Show each recording's subject, session, rate, duration, EEG "
        "channels, cues and problems, without training.",
    )
    parser.add_argument(
        "data",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="directories, BIDS data sets, manifests or recordings",
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE.csv",
        help="write a manifest, which you can edit and give to --data",
    )
    parser.add_argument(
        "--events", nargs="+", metavar="CUE=CLASS", help="also count each class's trials"
    )
    options.add_selection_options(parser)
    options.add_recording_options(parser)
    parser.set_defaults(run=_run_command)


def _run_command(args: argparse.Namespace) -> None:
    from bttadg_sk._io.channels import ChannelOptions
    from bttadg_sk._io.cues import CueMapper
    from bttadg_sk._io.inspection import inspect_datasets

    if missing := [str(path) for path in args.data if not path.exists()]:
        raise FileNotFoundError(
            f"There is no such file or directory: {', '.join(missing)}."
        )
    datasets = options.index_datasets(args, args.data)
    input_paths = options.list_input_paths(datasets)
    outputs.check_output("--output", args.output, outputs.MANIFEST, input_paths)
    events = options.parse_events(args.events)
    inspection = inspect_datasets(
        datasets,
        ChannelOptions(args.ch_names, args.stim_channel),
        CueMapper(events, min_interval=args.min_cue_interval) if events else None,
        args.task,
        progress=sys.stderr.isatty(),
    )
    if not inspection.files:
        inspection.problems.raise_errors()
    print(_format_table(inspection), _format_totals(inspection), sep="\n\n")
    print(f"\n{_format_problems(inspection)}")
    if args.output:
        _write_manifest(inspection, args.output)
        print(f"\nWrote {args.output}.")


def _format_table(inspection: Inspection) -> str:
    numbers = {text: number for number, text in enumerate(inspection.problems.names, 1)}
    rows = [_COLUMNS]
    for file in inspection.files:
        is_read = file.sfreq is not None
        rows.append(
            (
                file.row.name,
                file.row.subject or "?",
                format_list(filter(None, file.sessions)) or "-",
                f"{file.sfreq:g}" if is_read else "-",
                f"{file.duration:.0f}" if is_read else "-",
                str(len(file.eeg_channels)) if is_read else "-",
                format_counts(file.marker_counts, _MAX_LISTED_CUES) if is_read else "-",
                " ".join(f"[{numbers[problem]}]" for problem in file.problems),
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if column in _NUMERIC_COLUMNS else cell.ljust(width)
            for column, cell, width in zip(_COLUMNS, row, widths)
        ).rstrip()
        for row in rows
    )


def _format_totals(inspection: Inspection) -> str:
    from bttadg_sk._io.cues import count_markers

    entries = inspection.entries
    sessions = {(entry.source.subject, entry.header.session.name) for entry in entries}
    n_subjects = len({subject for subject, _ in sessions})
    rows = {
        "Usable recordings": len({entry.source for entry in entries}),
        "Subjects": n_subjects,
        "Sessions": len(sessions),
        "EEG channels in all": ", ".join(inspection.common_channels) or "none",
        "Stimulus channels": ", ".join(inspection.stim_channels),
        "Other channels": ", ".join(inspection.other_channels),
        "Cues": format_counts(count_markers(entry.header for entry in entries)),
        "Trials": format_counts(inspection.class_counts)
        if inspection.class_counts
        else "",
    }
    return "\n".join(
        _wrap_text(f"{key}: {value}") for key, value in rows.items() if value != ""
    )


def _format_problems(inspection: Inspection) -> str:
    lines = [
        f"[{number}] {line}"
        for number, line in enumerate(inspection.problems.format_lines(), 1)
    ]
    lines += inspection.notes
    return "\n".join(["Problems:", *map(_wrap_text, lines)]) if lines else "No problems."


def _wrap_text(text: str) -> str:
    """Wrap for a terminal only, so that a log keeps each message on one line."""
    if not sys.stdout.isatty():
        return text
    width = shutil.get_terminal_size().columns
    return textwrap.fill(
        text,
        width,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _write_manifest(inspection: Inspection, path: Path) -> None:
    from bttadg_sk._io.manifest import make_manifest_table
    from bttadg_sk._io.tables import write_csv

    rows = [
        (
            file.row,
            {
                "rate": file.sfreq,
                "duration": file.duration and round(file.duration, 2),
                "channels": " ".join(file.eeg_channels),
                "cues": format_counts(file.marker_counts),
                "problems": "; ".join(file.problems),
            },
        )
        for file in inspection.files
    ]
    table = make_manifest_table(rows, path)
    # Excel needs the byte order mark to show other characters than ASCII.
    is_ascii = table.to_csv().isascii()
    write_csv(table, path, encoding="utf-8" if is_ascii else "utf-8-sig")
