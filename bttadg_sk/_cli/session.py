"""The ``session`` command."""

import argparse
import datetime
import threading
import webbrowser
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from bttadg_sk._cli import options, outputs
from bttadg_sk._cli.signals import handle_stop_signals

if TYPE_CHECKING:
    from bttadg_sk import Decoder

_DEFAULT_CLASSES = ["left_hand", "right_hand"]
_MAX_PORT = 65535


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "session",
        help="run an experiment in the browser",
        description="Serve a page on this computer that checks the signal, presents cues "
        "with feedback, and records the runs.",
    )
    parser.add_argument(
        "model",
        nargs="?",
        type=Path,
        metavar="MODEL",
        help="a file that train wrote; without one, runs are recorded without feedback",
    )
    options.add_stream_options(parser, is_required=False)
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIRECTORY",
        help="for the recordings, the trials, the model and the report; default: a new "
        "one that is named by the time",
    )
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="NAME",
        help=f"the classes to cue without a model; default: {' '.join(_DEFAULT_CLASSES)}",
    )
    parser.add_argument(
        "--simulate",
        action="store_true",
        help="use a simulated participant, which needs no amplifier, model or data",
    )
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument(
        "--no-browser", action="store_true", help="only print the page's address"
    )
    options.add_false_commands_option(parser, default=None)
    options.add_channel_options(parser)
    parser.set_defaults(run=_run_command, events=None, min_cue_interval=None)


def _check_options(args: argparse.Namespace) -> None:
    if args.model and args.classes:
        raise ValueError("A model has its own classes, so leave out --classes.")
    if args.classes:
        names = {name.strip().casefold() for name in args.classes} - {""}
        if len(names) < max(len(args.classes), 2):
            raise ValueError(
                f"--classes takes two or more distinct names; got {args.classes}."
            )
    if args.simulate and (args.stream or args.source_id or args.ch_names):
        raise ValueError(
            "--simulate has its own stream, so leave out --stream, --source-id and "
            "--ch-names."
        )
    if args.source_id and not args.stream:
        raise ValueError("--source-id needs the stream's name, in --stream.")
    if not 0 <= args.port <= _MAX_PORT:
        raise ValueError(f"--port must be from 0 to {_MAX_PORT}; got {args.port}.")


def _prepare_decoder(args: argparse.Namespace) -> Decoder | None:
    from bttadg_sk.session.simulation import train_simulated_decoder

    if args.model:
        decoder = options.load_decoder(args).new_session()
    elif args.simulate:
        outputs.print_message("Training a model on simulated subjects.")
        decoder = train_simulated_decoder(args.classes or _DEFAULT_CLASSES)
        if args.false_commands is not None:
            decoder.false_commands = args.false_commands
    else:
        return None
    if decoder.rest:
        # This validates false_commands before the participant is waiting.
        decoder.expected_control()
    return decoder


def _run_command(args: argparse.Namespace) -> None:
    _check_options(args)
    # The server comes first, because its error names the extra that has all the rest.
    from bttadg_sk.session.server import PageServer  # isort: skip
    from bttadg_sk._io.channels import ChannelOptions
    from bttadg_sk.session import simulation
    from bttadg_sk.session.experiment import Experiment
    from bttadg_sk.session.outputs import OutputDirectory

    prefix = "simulated" if args.simulate else "session"
    path = args.output or Path(f"{prefix}-{datetime.datetime.now():%Y-%m-%d-%H%M%S}")
    if args.simulate:
        simulation.restrict_lsl_to_computer()
    with handle_stop_signals() as stop_handler, ExitStack() as stack:
        output = stack.enter_context(closing(OutputDirectory(path)))
        server = stack.enter_context(closing(PageServer(args.port, output.report_path)))
        decoder = _prepare_decoder(args)
        classes = args.classes or _DEFAULT_CLASSES
        channel_options = ChannelOptions(args.ch_names, args.stim_channel)
        simulator = None
        stream, source_id = args.stream, args.source_id
        if decoder:
            classes = decoder.classes_.tolist()
            channel_options = decoder._make_channel_options()
        if decoder and args.simulate:
            simulator = simulation.SimulatedAmplifier(
                decoder.ch_names_, decoder.sfreq_, classes
            )
            stack.callback(simulator.close)
            stream, source_id = simulation.STREAM_NAME, simulator.source_id
        experiment = Experiment(
            server,
            output,
            decoder=decoder,
            classes=classes,
            channel_options=channel_options,
            publish=args.publish,
            simulator=simulator,
            on_message=outputs.print_message,
        )
        stack.callback(experiment.close)
        print(f"Open {server.url}", flush=True)
        outputs.print_message(f"The results go to {path}. Ctrl-C saves them and quits.")
        if not args.no_browser:
            # A text browser would block until it is closed.
            threading.Thread(
                target=webbrowser.open, args=[server.url], daemon=True
            ).start()
        try:
            if stream:
                experiment.connect_by_name(stream, source_id)
            stop_handler.is_deferred = True
            while not stop_handler.is_requested:
                experiment.process_events()
        except KeyboardInterrupt:
            pass
        outputs.print_message("Stopping.")
