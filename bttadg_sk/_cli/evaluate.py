"""The ``evaluate`` command."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from bttadg_sk._cli import options, outputs
from bttadg_sk._utils.user_warnings import emit_warning

if TYPE_CHECKING:
    from bttadg_sk import Decoder
    from bttadg_sk._io.sources import DatasetIndex
    from bttadg_sk.evaluation import Study

# Each job holds two copies of the trials, so more of them could exhaust the memory.
_MAX_DEFAULT_JOBS = 4
# Starting the workers takes about as long as fitting this many samples, of all channels.
_MIN_PARALLEL_SAMPLES = 5e7


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser(
        "evaluate",
        help="score each subject with models of the others",
        description="Score the pipeline, its aligned network and two baselines on each "
        "held-out subject, beside a control for eye movements. Without data, it uses "
        "simulated EEG. An interrupted run resumes when the command is repeated.",
    )
    options.add_training_options(parser)
    group = parser.add_argument_group("study")
    group.add_argument(
        "--folds", type=int, help="groups of subjects to hold out; default: each alone"
    )
    group.add_argument(
        "--later-days",
        type=int,
        nargs="?",
        const=1,
        default=0,
        metavar="N",
        help="learn each subject's first N sessions with labels, and score the others",
    )
    group.add_argument(
        "--jobs",
        type=int,
        help=f"folds run at once; default: one for each core, up to {_MAX_DEFAULT_JOBS}",
    )
    group.add_argument("--output", type=Path, metavar="FILE.csv", help="write the scores")
    group.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write a page with figures"
    )
    parser.set_defaults(run=_run_command)


def _simulate_datasets(args: argparse.Namespace) -> list[DatasetIndex]:
    from bttadg_sk._io.sources import select_subjects
    from bttadg_sk.datasets import make_motor_imagery
    from bttadg_sk.datasets._arrays import index_arrays

    data = make_motor_imagery(
        n_sessions=1 + args.later_days, classes=args.classes, random_state=args.seed
    )
    datasets = [index_arrays("Simulated data (no real EEG)", **data)]
    return select_subjects(datasets, args.subjects) if args.subjects else datasets


def _choose_job_count(study: Study, n_folds: int | None) -> int:
    import joblib

    n_folds = n_folds or len(study.subject_names)
    if (n_folds - 1) * study.X.size < _MIN_PARALLEL_SAMPLES:
        return 1
    return min(joblib.cpu_count(), n_folds, _MAX_DEFAULT_JOBS)


def _run_command(args: argparse.Namespace) -> None:
    datasets = options.index_training_data(args)
    input_paths = [*options.list_input_paths(datasets), args.like]
    outputs.check_output(
        "--output", args.output, outputs.SCORES, [*input_paths, args.report]
    )
    outputs.check_output("--report", args.report, outputs.REPORT, input_paths)
    import platformdirs

    from bttadg_sk import evaluation
    from bttadg_sk._utils.batch import get_batch
    from bttadg_sk.decoder.summary import describe_data
    from bttadg_sk.evaluation.scores import describe_eye_control
    from bttadg_sk.evaluation.study import build_study

    decoder = options.make_decoder(args)
    pipeline = decoder._make_pipeline()
    datasets = datasets or _simulate_datasets(args)
    requested = decoder._make_requested_config()
    study = build_study(datasets, requested, sessions=args.sessions, progress=True)
    title = " and ".join(dataset.name for dataset in datasets)
    print(
        f"{title}: {len(study.subject_names)} subjects, {len(study.y)} trials of "
        f"{', '.join(sorted(set(study.y)))}, {decoder.band[0]:g}-{decoder.band[1]:g} Hz"
    )
    subjects = map(study.name, study.subjects.tolist())
    ch_names = get_batch(study.X).info.ch_names or []
    print(describe_data(subjects, study.sessions, study.y, ch_names), flush=True)
    probabilities = evaluation.predict_held_out(
        study,
        pipeline,
        folds=args.folds,
        labelled_sessions=args.later_days,
        n_jobs=_choose_job_count(study, args.folds) if args.jobs is None else args.jobs,
        checkpoints=platformdirs.user_cache_path("bttadg_sk"),
        progress=True,
    )
    scores = evaluation.score_subjects(study, probabilities)
    for subject, bad_channels in probabilities.failed.items():
        if bad_channels:
            emit_warning(
                f"{study.name(subject)}: bad channels {', '.join(bad_channels)}."
            )
    print(evaluation.summary(scores).to_string(), flush=True)
    eye_control = describe_eye_control(study, scores, low_hz=decoder.band[0])
    if eye_control:
        print(eye_control, flush=True)
    if args.output:
        from bttadg_sk._io.tables import write_csv

        write_csv(scores, args.output)
    if args.report:
        from bttadg_sk.evaluation.report import write_report

        write_report(
            args.report,
            title,
            study,
            pipeline,
            probabilities,
            eye_control=eye_control,
            settings=_collect_settings(args, decoder, study),
            notes=args.notes,
        )


def _collect_settings(
    args: argparse.Namespace, decoder: Decoder, study: Study
) -> dict[str, object]:
    from bttadg_sk._utils.batch import get_batch

    info = get_batch(study.X).info
    sfreq, ch_names, tmin = info.sfreq, info.ch_names, info.tmin
    assert sfreq is not None
    assert tmin is not None
    return {
        "classes": sorted(set(study.y.tolist())),
        "events": args.events,
        "channels": ch_names,
        "band": decoder.band,
        "window": [tmin, round(tmin + study.X.shape[2] / sfreq, 3)],
        "rate": sfreq,
        "sessions": args.sessions,
        "folds": args.folds or len(study.subject_names),
        "labelled_sessions": args.later_days,
        "preset": args.preset,
        "seed": args.seed,
    }
