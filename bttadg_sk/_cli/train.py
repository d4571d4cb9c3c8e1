"""The ``train`` command."""

import argparse
import statistics
from pathlib import Path
from typing import TYPE_CHECKING

from bttadg_sk._cli import options, outputs

if TYPE_CHECKING:
    from bttadg_sk import Decoder


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "train",
        help="make a model from your recordings or public ones",
        description="Train a decoder and save it, with its preprocessing. All the given "
        "data sets are pooled.",
    )
    options.add_training_options(parser)
    parser.add_argument(
        "--rest",
        metavar="CUE",
        help="the cue of rest, to learn asynchronous (free) control too",
    )
    options.add_false_commands_option(parser, default=1.5)
    parser.add_argument(
        "--output", type=Path, required=True, metavar="FILE.npz", help="the model"
    )
    parser.set_defaults(run=_run_command)


def _run_command(args: argparse.Namespace) -> None:
    if not (args.data or args.dataset):
        raise ValueError("Give the training data, with --data or --dataset.")
    datasets = options.index_training_data(args)
    input_paths = [*options.list_input_paths(datasets), args.like]
    outputs.check_output("--output", args.output, outputs.MODEL, input_paths)
    decoder = options.make_decoder(args)
    decoder.set_params(rest=args.rest, false_commands=args.false_commands)
    decoder.fit(datasets, sessions=args.sessions).save(args.output)
    print(
        f"Wrote {args.output}: {', '.join(decoder.classes_)} from "
        f"{len(decoder.ch_names_)} channels at {decoder.sfreq_:g} Hz, "
        f"{decoder.band[0]:g}-{decoder.band[1]:g} Hz, {decoder.window_[0]:g} to "
        f"{decoder.window_[1]:g} s after the cue."
    )
    if args.preset == "paper":
        print(
            "The paper's single network trains on every subject, so run evaluate for its "
            "accuracy."
        )
    else:
        print(_describe_accuracy(decoder))
    if args.rest:
        point = decoder.expected_control()
        print(
            "In asynchronous control, held-out recordings had "
            f"{point['false_rate']:.2f} false commands a minute of rest. The first "
            f"command was right in {point['right']:.0%} of the cued periods, and wrong "
            f"in {point['wrong']:.0%}."
        )


def _describe_accuracy(decoder: Decoder) -> str:
    scores = [100 * score for score in decoder.held_out_accuracy_.values()]
    prefix = f"Expect an accuracy of about {statistics.mean(scores):.1f}%"
    if len(scores) == 1:
        return f"{prefix} for this person, from held-out trials."
    return (
        f"{prefix} for a new person. The {len(scores)} held-out subjects range from "
        f"{min(scores):.0f}% to {max(scores):.0f}%; chance is "
        f"{100 / len(decoder.classes_):.0f}%."
    )
