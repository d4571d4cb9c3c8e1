"""The command line, with one module for each command."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from bttadg_sk._cli import evaluate, inspect, live, predict, session, train
from bttadg_sk._cli.outputs import print_message

_EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command, and report expected errors without a traceback."""
    parser = argparse.ArgumentParser(
        "bttadg",
        description="Decode motor imagery from EEG, adapting to each new subject.",
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    for command in (inspect, evaluate, train, predict, live, session):
        command.add_parser(subparsers)
    args = parser.parse_args(argv)
    # The distinct warnings so far, which a report includes.
    args.notes = []

    def print_warning(
        message: Warning | str, *details: object, **keywords: object
    ) -> None:
        text = str(message)
        if text not in args.notes:
            args.notes.append(text)
            print_message(f"note: {text}")

    try:
        with warnings.catch_warnings():
            warnings.showwarning = print_warning
            for category in (UserWarning, RuntimeWarning):
                warnings.simplefilter("always", category)
            args.run(args)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        hint = " Repeat the command to resume." if args.command == "evaluate" else ""
        print_message(f"Interrupted.{hint}")
        sys.exit(_EXIT_INTERRUPTED)
