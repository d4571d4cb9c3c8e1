"""The ``predict`` command."""

import argparse
import statistics
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from bttadg_sk._cli import options, outputs

if TYPE_CHECKING:
    import pandas as pd

    from bttadg_sk.decoder.commands import CommandMetrics


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "predict",
        help="decode one subject's recordings",
        description="Decode one subject's recordings, in the order given, adapting "
        "online.",
    )
    options.add_decoding_options(parser)
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="recordings, or a directory or a manifest of them",
    )
    parser.add_argument(
        "--labels",
        nargs="+",
        default=[],
        type=Path,
        metavar="FILE",
        help="text, CSV or MATLAB files with a code for each cue that --events lists "
        "without a class",
    )
    options.add_selection_options(parser)
    parser.add_argument(
        "--continuous",
        action="store_true",
        help="asynchronous (free) control: ignore the cues",
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE.csv", help="default: print the table"
    )
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="a page with the accuracy, ERD/ERS maps and bad channels",
    )
    parser.set_defaults(run=_run_command)


def _run_command(args: argparse.Namespace) -> None:
    from bttadg_sk._io.tables import write_csv
    from bttadg_sk._utils.names import format_list
    from bttadg_sk.decoder.summary import describe_preprocessing

    if args.learn and args.continuous:
        raise ValueError(
            "--continuous ignores the cues, so there are no labels to --learn."
        )
    if args.report and args.continuous:
        raise ValueError(
            "--report scores cued trials, and --continuous ignores the cues."
        )
    datasets = options.index_datasets(args, args.files)
    input_paths = [*options.list_input_paths(datasets), *args.labels]
    outputs.check_output(
        "--output",
        args.output,
        outputs.PREDICTIONS,
        [args.model, args.save, *input_paths],
    )
    protected = [args.model, args.save, args.output, *input_paths]
    outputs.check_output("--report", args.report, outputs.REPORT, protected)
    # --save may update the input model in place.
    outputs.check_output("--save", args.save, outputs.MODEL, input_paths)
    decoder = options.load_decoder(args).set_params(task=args.task)
    # Without a date or a session name, the recordings can't continue the saved session.
    if not decoder._session.label:
        decoder.new_session()
    if args.continuous:
        table, metrics = decoder.replay(datasets, labels=args.labels)
        summary = _summarize_commands(len(table), metrics)
    else:
        config = decoder._make_config(None)
        runs = decoder._open_target(datasets, config, args.labels, needs_cues=True)
        table = decoder._decode_runs(runs, config, args.learn)
        summary = _summarize_trials(table)
    write_csv(table, args.output)
    if bad_channels := decoder._list_bad_channels():
        summary += f" Bad channels at the end: {', '.join(bad_channels)}."
    print(summary, file=sys.stdout if args.output else sys.stderr)
    if args.save:
        decoder.save(args.save)
    if args.report:
        from bttadg_sk.evaluation.participant import write_participant_report

        write_participant_report(
            args.report,
            format_list(path.resolve().name for path in args.files),
            runs,
            config.make_cue_mapper(),
            task_seconds=config.window[1],
            trials=table,
            bad_channels=bad_channels,
            settings={
                "model": args.model.name,
                "labels learned": "yes" if args.learn else "no",
            }
            | describe_preprocessing(config),
            notes=args.notes,
        )


def _summarize_trials(table: pd.DataFrame) -> str:
    from bttadg_sk.decoder.results import select_scored_trials

    text = f"{len(table)} trials."
    labeled = select_scored_trials(table)
    if len(labeled):
        accuracy = (labeled["label"] == labeled["predicted"]).mean()
        if labeled["label"].nunique() > 1:
            text += f" Accuracy {accuracy:.1%}."
        else:
            text += (
                f" All labels are {labeled['label'].iloc[0]}, so there is no accuracy to "
                f"compare with chance; {accuracy:.1%} were predicted as that."
            )
    if n_empty := (table["predicted"] == "").sum():
        text += f" {n_empty} had no usable signal, predict nothing, and are not scored."
    return text


def _summarize_commands(n_commands: int, metrics: CommandMetrics) -> str:
    text = f"{n_commands} commands."
    if n_cued := metrics.n_cued:
        counts = {
            "right": metrics.right,
            "wrong": metrics.wrong,
            "missed": metrics.missed,
        }
        outcomes = ", ".join(
            f"{n} {name} ({n / n_cued:.0%})" for name, n in counts.items()
        )
        text += f" Of {n_cued} cued periods: {outcomes}."
    if metrics.delays:
        text += f" Median delay {statistics.median(metrics.delays):.1f} s."
    if metrics.rest_minutes:
        text += (
            f" {metrics.false_rate:.2f} false commands a minute of rest "
            f"({metrics.false} in {metrics.rest_minutes:.1f} min)."
        )
    return text
