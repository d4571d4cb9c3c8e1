"""Training asynchronous control: the detector, and the curve that sets its threshold."""

import warnings
from collections.abc import Sequence
from itertools import batched, groupby, pairwise
from operator import itemgetter

import numpy as np
from sklearn.base import clone
from tqdm.auto import tqdm

from bttadg_sk._calibration.estimator import GMMBayesCalibrator
from bttadg_sk.decoder.asynchronous import (
    OperatingCurve,
    WindowSchedule,
    estimate_proba,
    make_window_pair,
)
from bttadg_sk.decoder.commands import (
    CommandMetrics,
    EvidenceTrace,
    combine_metrics,
    compute_evidence,
    detect_commands,
    score_commands,
)
from bttadg_sk.decoder.control_windows import (
    WindowSet,
    compute_run_periods,
    extract_cued_windows,
    extract_detector_windows,
)
from bttadg_sk.decoder.epoching import LabeledRun
from bttadg_sk.decoder.preprocessing import FilteredRun
from bttadg_sk.pipeline import AdaptivePipeline

_THRESHOLDS = np.linspace(-1, 4, 101)
# A few subjects give most of the false positives, so 24 set the threshold too low.
_MAX_HELD_OUT_SUBJECTS = 36
# Consecutive windows overlap so much that replaying one in this many moves the chosen
# threshold by less than one step of ``_THRESHOLDS``.
_REPLAY_STRIDE = 4
# The windows of one call. It bounds the memory that a long run needs.
_REPLAY_BATCH_SIZE = 64


def fit_detector(template: AdaptivePipeline, windows: WindowSet) -> AdaptivePipeline:
    """Fit a clone of ``template`` on windows of the classes and of rest."""
    detector = _fit_clone(template, windows)
    if isinstance(calibrator := detector[-1], GMMBayesCalibrator):
        # Rest can last for any time. A calibrator that learned from it would take it
        # for an offset, and the false positives would rise.
        calibrator.set_params(tau_conf=1)
    return detector


def _fit_clone(template: AdaptivePipeline, windows: WindowSet) -> AdaptivePipeline:
    # The fit of the cued pipeline has emitted the same warnings about these recordings.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return clone(template).fit(**vars(windows))


def estimate_operating_curve(
    template: AdaptivePipeline,
    runs: Sequence[LabeledRun],
    classes: list[str],
    rest: str,
    progress: bool,
) -> OperatingCurve:
    """Score every threshold by two-fold cross-validation.

    The folds are split by subject, or by run if there is only one subject.
    """
    subjects = list(dict.fromkeys(labeled.subject for labeled in runs))
    groups = list(range(len(runs)))
    if len(subjects) > 1:
        groups = [subjects.index(labeled.subject) for labeled in runs]

    replays = []
    for fold in range(2):
        train_runs = [run for run, group in zip(runs, groups) if group % 2 != fold]
        test_runs = [
            run
            for run, group in zip(runs, groups)
            if group % 2 == fold and group < _MAX_HELD_OUT_SUBJECTS
        ]
        detector = fit_detector(
            template, extract_detector_windows(train_runs, classes, rest)
        )
        pipeline = _fit_clone(template, extract_cued_windows(train_runs, classes))
        current_session = None
        for labeled in tqdm(test_runs, "Replaying", disable=not progress, delay=2):
            if current_session != (labeled.subject, labeled.session):
                current_session = (labeled.subject, labeled.session)
                pipeline.reset()
                detector.reset()
            trace = _replay_run(pipeline, detector, labeled.run)
            replays.append((trace, compute_run_periods(labeled.run, rest)))

    def score_threshold(threshold: float) -> CommandMetrics:
        return combine_metrics(
            score_commands(detect_commands(trace, threshold, classes), periods, rest)
            for trace, periods in replays
        )

    scores = [score_threshold(threshold) for threshold in _THRESHOLDS.tolist()]
    return OperatingCurve(
        thresholds=_THRESHOLDS,
        false_rates=np.array([score.false_rate for score in scores]),
        correct_fractions=np.array([score.right / score.n_cued for score in scores]),
        incorrect_fractions=np.array([score.wrong / score.n_cued for score in scores]),
        rest_minutes=scores[0].rest_minutes,
    )


def _replay_run(
    pipeline: AdaptivePipeline, detector: AdaptivePipeline, run: FilteredRun
) -> EvidenceTrace:
    """Approximate a stream's evidence by that of the nearest window that is decoded."""
    preprocessor, config = run.preprocessor, run.preprocessor.config
    n_times, n_samples = config.n_times, run.samples.shape[1]
    schedule = list(WindowSchedule(n_times, config.sfreq).iter_windows(n_samples))
    is_clean = {s: not preprocessor.has_bad_segment(s - n_times, s) for s, _ in schedule}
    selected = []
    for should_adapt, group in groupby(schedule, key=itemgetter(1)):
        stride = 1 if should_adapt else _REPLAY_STRIDE
        selected += [
            item for item in list(group)[stride - 1 :: stride] if is_clean[item[0]]
        ]
    evidence: dict[int, list[float]] = {}
    for batch in batched(selected, _REPLAY_BATCH_SIZE):
        stops, adaptation_mask = zip(*batch)
        samples = np.array([run.samples[:, stop - n_times : stop] for stop in stops])
        windows = make_window_pair(preprocessor, samples)
        proba = estimate_proba(pipeline, detector, windows, np.array(adaptation_mask))
        evidence.update(zip(stops, map(compute_evidence, proba)))
    if not evidence:
        return [(stop / config.sfreq, None) for stop in is_clean]
    decoded = list(evidence)
    midpoints = [(first + second) / 2 for first, second in pairwise(decoded)]
    nearest = [decoded[index] for index in np.searchsorted(midpoints, list(is_clean))]
    return [
        (stop / config.sfreq, evidence[nearest_stop] if is_clean[stop] else None)
        for stop, nearest_stop in zip(is_clean, nearest)
    ]
