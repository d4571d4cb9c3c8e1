"""The ``live`` command."""

import argparse
import sys
from pathlib import Path

from bttadg_sk._cli import options, outputs
from bttadg_sk._cli.signals import handle_stop_signals

_CLEAR_LINE = "\r\033[K"


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "live",
        help="decode an LSL stream",
        description="Decode an LSL stream until Ctrl-C, and publish the LSL streams "
        "NAME-probabilities and NAME-commands. Without cues, it runs asynchronous "
        "(free) control.",
    )
    options.add_decoding_options(parser)
    options.add_stream_options(parser, is_required=True)
    parser.add_argument("--markers", metavar="NAME", help="a stream of cues")
    parser.add_argument(
        "--cued", action="store_true", help="take cues from a stimulus channel"
    )
    parser.add_argument(
        "--duration", type=float, metavar="SECONDS", help="default: until Ctrl-C"
    )
    parser.add_argument(
        "--record",
        type=Path,
        metavar="FILE_raw.fif",
        help="a new file for the unfiltered samples, cues, gaps and commands",
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE.csv", help="the table that predict writes"
    )
    parser.set_defaults(run=_run_command)


class _Console:
    """Prints messages and a status line, to a terminal or to a log."""

    def __init__(self) -> None:
        self.is_terminal = sys.stderr.isatty()
        self.logged_details = ""

    def print_message(self, text: str) -> None:
        outputs.print_message(_CLEAR_LINE + text if self.is_terminal else text)

    def print_status(self, status: str) -> None:
        if self.is_terminal:
            outputs.print_message(_CLEAR_LINE + status, end="")
            return
        # A log gets a line only when more than the time and the probabilities change.
        details = status.partition(" | ")[2]
        if details != self.logged_details:
            self.logged_details = details
            self.print_message(status)


def _run_command(args: argparse.Namespace) -> None:
    outputs.check_output("--save", args.save, outputs.MODEL, [args.record])
    protected = [args.model, args.save, args.record]
    outputs.check_output("--output", args.output, outputs.PREDICTIONS, protected)
    decoder = options.load_decoder(args).new_session()
    from bttadg_sk.decoder.lsl import run_live

    console = _Console()
    is_cued = bool(args.cued or args.learn or args.events or args.stim_channel)

    def save_model() -> None:
        if args.save:
            decoder.save(args.save)
            console.print_message(f"Saved {args.save}.")

    with handle_stop_signals() as stop_handler:
        try:
            try:
                run_live(
                    decoder,
                    args.stream,
                    source_id=args.source_id,
                    markers=args.markers,
                    cued=is_cued,
                    learn=args.learn,
                    publish=args.publish,
                    duration=args.duration,
                    record=args.record,
                    output=args.output,
                    say=console.print_message,
                    show=console.print_status,
                )
            finally:
                stop_handler.is_deferred = True
        except KeyboardInterrupt:
            console.print_message("Stopped.")
        except Exception:
            # Keep the adaptation that preceded the error.
            if decoder.status()["trials_seen"]:
                try:
                    save_model()
                except OSError as error:
                    console.print_message(f"error: Can't save {args.save}: {error}")
            raise
        save_model()
