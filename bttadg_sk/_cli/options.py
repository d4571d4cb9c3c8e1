"""The options that several commands share, and the objects that they describe.

The library is imported inside the functions, to keep ``--help`` fast.
"""

import argparse
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bttadg_sk._utils.user_warnings import emit_warning

if TYPE_CHECKING:
    from bttadg_sk import Decoder
    from bttadg_sk._io.indexing import DatasetLike
    from bttadg_sk._io.sources import DatasetIndex

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]

_PRESET_BANDS_HZ = {"default": (8.0, 32.0), "paper": (1.0, 48.0)}


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add the data and model options of ``train`` and ``evaluate``."""
    data = parser.add_argument_group("data")
    data.add_argument(
        "--data",
        nargs="+",
        action="extend",
        type=Path,
        metavar="PATH",
        help="a directory with a subdirectory of recordings or a file of trials for each "
        "subject; a BIDS data set; a manifest; or one subject's recordings",
    )
    data.add_argument(
        "--dataset", nargs="+", action="extend", metavar="NAME", help="MOABB data sets"
    )
    data.add_argument(
        "--accept-terms", action="store_true", help="agree to a data set's terms of use"
    )
    add_selection_options(data)
    data.add_argument("--sessions", nargs="+", help="names or numbers; default: all")
    data.add_argument(
        "--events",
        nargs="+",
        metavar="CUE=CLASS",
        help="the class of each annotation or trigger code; CUE alone takes its codes "
        "from a manifest's label files",
    )
    data.add_argument(
        "--classes",
        nargs="+",
        help="default: those of --events; else the two hands if a MOABB data set has "
        "them; else those that all subjects have",
    )
    data.add_argument(
        "--channels",
        nargs="+",
        metavar="NAME",
        help="default: those that all recordings have",
    )
    data.add_argument(
        "--like",
        type=Path,
        metavar="FILE",
        help="a recording with the montage to train for",
    )
    data.add_argument(
        "--band",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="Hz; default: 8 32, paper: 1 48",
    )
    data.add_argument(
        "--window",
        nargs=2,
        type=float,
        metavar=("START", "END"),
        help="seconds from the cue; default: the whole of an epoched trial, else 0 4",
    )
    data.add_argument(
        "--resample",
        type=float,
        metavar="HZ",
        help="default: the lowest rate, decimated if above 256 Hz",
    )
    add_recording_options(parser)
    model = parser.add_argument_group("model")
    model.add_argument("--preset", choices=list(_PRESET_BANDS_HZ), default="default")
    model.add_argument(
        "--slow-waves",
        action="store_true",
        help="also use slow cortical potentials, from 1 Hz by default; they include eye "
        "movements",
    )
    model.add_argument("--seed", type=int, default=0, help="default: 0")


def add_selection_options(parser: argparse._ActionsContainer) -> None:
    """Add the options that select among the files of a directory or a manifest."""
    parser.add_argument("--subjects", nargs="+", help="names or numbers; default: all")
    parser.add_argument(
        "--task",
        action="append",
        default=[],
        metavar="NAME",
        help="one task of a BIDS data set; repeat it to pool several",
    )


def add_channel_options(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--ch-names",
        nargs="+",
        metavar="NAME",
        help="the EEG channels, in order, where they are unnamed or only numbered",
    )
    group.add_argument(
        "--stim-channel",
        metavar="NAME",
        help="the channel that holds the cues; default: found by its name or type",
    )


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that describe what a file or a stream does not."""
    group = parser.add_argument_group("recordings")
    add_channel_options(group)
    group.add_argument(
        "--min-cue-interval",
        type=float,
        metavar="SECONDS",
        help="drop a cue that follows one of its class this closely; default: inferred",
    )


def _get_recording_params(args: argparse.Namespace) -> dict[str, Any]:
    """Return the decoder's parameters for the recording options that were given."""
    params = {
        "recorded_ch_names": args.ch_names,
        "stim_channel": args.stim_channel,
        "min_cue_interval": args.min_cue_interval,
    }
    return {name: value for name, value in params.items() if value is not None}


def add_decoding_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of ``predict`` and ``live``."""
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a file that train wrote"
    )
    parser.add_argument(
        "--events",
        nargs="+",
        metavar="CUE=CLASS",
        help="if the cues are not named as in training; CUE alone has no label",
    )
    parser.add_argument(
        "--learn", action="store_true", help="learn each cue's label after decoding it"
    )
    parser.add_argument(
        "--save", type=Path, metavar="FILE.npz", help="write the adapted model"
    )
    add_false_commands_option(parser, default=None)
    add_recording_options(parser)


def add_stream_options(parser: argparse.ArgumentParser, is_required: bool) -> None:
    """Add the options of ``live`` and ``session`` that name LSL streams."""
    parser.add_argument(
        "--stream", required=is_required, metavar="NAME", help="the amplifier's stream"
    )
    parser.add_argument(
        "--source-id", metavar="ID", help="picks one of several EEG streams of that name"
    )
    parser.add_argument(
        "--publish",
        metavar="NAME",
        default="bttadg",
        help="the prefix of the published streams; default: bttadg",
    )


def add_false_commands_option(
    parser: argparse.ArgumentParser, default: float | None
) -> None:
    parser.add_argument(
        "--false-commands",
        type=float,
        default=default,
        metavar="RATE",
        help="per minute of rest, in asynchronous control; default: "
        f"{default or 'as trained'}",
    )


def parse_events(
    arguments: Sequence[str] | None, classes: Collection[str] | None = None
) -> dict[str, str] | None:
    """Parse the CUE=CLASS arguments of ``--events``.

    CUE alone names its class if it is among ``classes``, and is otherwise unlabeled. By
    default the classes are those of the other arguments or, if none has one, all cues.
    """
    arguments = arguments or ()
    if classes is None:
        classes = [
            text.rpartition("=")[2] for text in arguments if "=" in text
        ] or arguments
    events: dict[str, str] = {}
    for argument in arguments:
        if "=" in argument:
            cue, _, label = argument.rpartition("=")
            if not (cue and label):
                raise ValueError(
                    f"--events takes CUE=CLASS, as in T1=left_hand; got {argument!r}."
                )
        else:
            cue = argument
            label = cue if cue in classes else ""
        if events.setdefault(cue, label) != label:
            raise ValueError(f"--events gives the cue {cue!r} two classes.")
    return events or None


def index_datasets(
    args: argparse.Namespace, inputs: Sequence[DatasetLike]
) -> list[DatasetIndex]:
    """Index ``inputs``, restricted to ``--task`` and ``--subjects``."""
    from bttadg_sk._io.indexing import index_inputs
    from bttadg_sk._io.sources import select_subjects

    datasets = index_inputs(list(inputs), tasks=args.task)
    return select_subjects(datasets, args.subjects) if args.subjects else datasets


def index_training_data(args: argparse.Namespace) -> list[DatasetIndex]:
    """Index ``--data`` and ``--dataset``; the result is empty without either."""
    from bttadg_sk._io.moabb import make_moabb_dataset

    inputs = [
        *(args.data or ()),
        *(make_moabb_dataset(name, args.accept_terms) for name in args.dataset or ()),
    ]
    return index_datasets(args, inputs) if inputs else []


def list_input_paths(datasets: Sequence[DatasetIndex]) -> list[Path | None]:
    """Return the directories and manifests, with their recordings and label files."""
    rows = [source.row for dataset in datasets for source in dataset.sources]
    return [
        *(dataset.path for dataset in datasets),
        *(path for row in rows if row for path in (row.path, row.labels)),
    ]


def make_decoder(args: argparse.Namespace) -> Decoder:
    """Return an unfitted decoder for the training options."""
    from bttadg_sk import Decoder, make_bttadg_pipeline

    return Decoder(
        parse_events(args.events, args.classes),
        classes=args.classes,
        ch_names=args.channels,
        like=args.like,
        sfreq=args.resample,
        band=args.band or _PRESET_BANDS_HZ["paper" if args.slow_waves else args.preset],
        window=args.window,
        pipeline=make_bttadg_pipeline(
            preset=args.preset, random_state=args.seed, net__slow_waves=args.slow_waves
        ),
        task=args.task,
        verbose=True,
        **_get_recording_params(args),
    )


def load_decoder(args: argparse.Namespace) -> Decoder:
    """Load MODEL, and apply the options that replace its own."""
    from bttadg_sk import Decoder, load
    from bttadg_sk._persistence.model_file import MissingModuleError

    try:
        decoder = load(args.model)
    except ValueError as error:
        if not isinstance(error.__cause__, MissingModuleError):
            raise
        raise ValueError(
            f"{args.model} was trained with a custom torch module, whose code the file "
            "does not contain, so the commands can't load it. In Python, call "
            f"bttadg_sk.load({str(args.model)!r}, module=...) with an instance of the "
            "module, and use its decode method or bttadg_sk.decoder.lsl.run_live."
        ) from error
    if not isinstance(decoder, Decoder):
        raise ValueError(
            f"{args.model} contains a pipeline for epoched trials, without the "
            "preprocessing that a recording needs. Create a model with bttadg train."
        )
    if args.false_commands is not None:
        decoder.false_commands = args.false_commands
    if decoder.recorded_ch_names and not args.ch_names:
        emit_warning(
            "Unnamed channels are taken to be those that the model remembers: "
            f"--ch-names {' '.join(decoder.recorded_ch_names)}."
        )
    if events := parse_events(args.events, decoder.classes_.tolist()):
        decoder._store_events(events)
    return decoder.set_params(verbose=True, **_get_recording_params(args))
