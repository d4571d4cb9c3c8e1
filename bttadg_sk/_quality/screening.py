"""The loop that screens trials in recording order, and repairs what it can."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bttadg_sk._quality.change_detection import ChangeDetector, compute_log_distance
from bttadg_sk._quality.channels import (
    HISTORY_LENGTH,
    MAX_LOG_POWER_RATIO,
    ChannelState,
    count_valid_trials,
    diagnose_channels,
    make_channel_state,
    update_channel_state,
)
from bttadg_sk._quality.compatibility import compute_compatibility
from bttadg_sk._quality.measures import MeasuredTrial, measure_trials
from bttadg_sk._quality.repair import repair_channels
from bttadg_sk._quality.source import RIDGE, SourceStatistics
from bttadg_sk._utils.array_types import BoolArray, FloatArray
from bttadg_sk._utils.batch import TrialBatch
from bttadg_sk._utils.linalg import compute_median
from bttadg_sk._utils.signals import compute_covariances, split_into_chunks

# The log power of volts against microvolts.
_LOG_UNIT_RATIO = math.log(1e12)
#: Costly functions of a running covariance are recomputed once this fraction of it is
#: new, which costs about a tenth of a point of accuracy.
REFRESH_FRACTION = 0.1
# A rescaled channel may be noisy too, so it counts as this fraction of a bad one.
_RESCALED_PENALTY = 0.3


@dataclass(frozen=True)
class CovarianceModel:
    """What the next few trials are compared with."""

    #: The expected covariance with a ridge, and its inverse.
    covariance: FloatArray
    precision: FloatArray
    #: From 0 to 1: whether the recording has the source's bands and channel order.
    compatibility: float


@dataclass(frozen=True)
class RecordingState:
    """What is known about the recording since its start or its last change point."""

    #: The running mean of the covariances, each divided by its power.
    covariance: FloatArray
    #: The running mean of the trials' log power.
    log_power: float
    channels: ChannelState
    detector: ChangeDetector
    model: CovarianceModel
    #: The fraction of ``covariance`` that was added after ``model`` was computed.
    staleness: float = 0.0


@dataclass(frozen=True)
class TrialQuality:
    """The result of screening one trial."""

    #: The covariance after any repair.
    covariance: FloatArray
    #: The exponent for the trial's posterior; 0 if the trial is rejected.
    reliability: float
    #: The trial's weight in running means, from 0 to 1.
    weight: float
    #: How many earlier trials still describe the recording; 0 after a change point.
    n_valid_trials: float
    is_reported: BoolArray


@dataclass(frozen=True)
class ScreeningResult:
    """The results for a batch, and the state after it."""

    trials: list[TrialQuality]
    state: RecordingState
    #: (n_trials,): the exponent for each trial's posterior; 0 if it is rejected.
    reliability: FloatArray
    #: (n_trials, n_channels): the channels that are reported as bad.
    bad_channel_mask: BoolArray
    #: The number of trials from which interference was removed.
    n_filtered: int = 0


def make_recording_state(source: SourceStatistics) -> RecordingState:
    """Return the state before the first trial, when only the source is known."""
    model = _make_covariance_model(source.covariance, compatibility=1.0)
    return RecordingState(
        source.covariance, 0.0, make_channel_state(source), ChangeDetector(), model
    )


def screen_trials(
    batch: TrialBatch, state: RecordingState, source: SourceStatistics
) -> ScreeningResult:
    """Screen centered trials in order, and repair their signals in place."""
    if batch.bad_channel_mask is not None:
        batch.data[batch.bad_channel_mask] = 0
    qualities, n_filtered, update_mask = [], 0, batch.get_update_mask()
    for chunk in split_into_chunks(batch.data):
        trials = measure_trials(batch.data[chunk], batch.info.sfreq, source)
        for trial, should_update in zip(trials, update_mask[chunk].tolist()):
            quality, next_state = _screen_trial(trial, state, source)
            qualities.append(quality)
            if should_update:
                state = next_state
                n_filtered += trial.is_filtered
    reliability = np.array([quality.reliability for quality in qualities])
    bad_channel_mask = np.array([quality.is_reported for quality in qualities])
    return ScreeningResult(qualities, state, reliability, bad_channel_mask, n_filtered)


def skip_screening(batch: TrialBatch, state: RecordingState) -> ScreeningResult:
    """Accept every trial that is not flat as it is."""
    covariances = compute_covariances(batch.data)
    weights = covariances.any(axis=(1, 2)).astype(float)
    no_channels = np.zeros(batch.data.shape[:2], bool)
    qualities = [
        TrialQuality(covariance, weight, weight, math.inf, no_channels[0])
        for covariance, weight in zip(covariances, weights)
    ]
    return ScreeningResult(qualities, state, weights, no_channels)


def _screen_trial(
    trial: MeasuredTrial, state: RecordingState, source: SourceStatistics
) -> tuple[TrialQuality, RecordingState]:
    """Diagnose and repair one trial, and return the state after it."""
    n_trials, is_usable = state.detector.n_trials, ~trial.is_unusable
    if not is_usable.any():
        return _reject_trial(trial, state)

    # The median channel gives the power, so that no single bad channel affects it.
    ratios = trial.covariance.diagonal() / state.covariance.diagonal()
    log_power = compute_median(np.log(ratios[is_usable]))
    log_power_ratio = log_power - state.log_power if n_trials else 0.0
    if abs(log_power_ratio) > MAX_LOG_POWER_RATIO:
        detector = state.detector.add_distance(math.inf)
        # Of two trials that contradict each other, the one nearer to the source is kept.
        is_preferred = n_trials == 1 and _is_closer_to_source(
            log_power, state.log_power, source
        )
        if detector.has_changed() or is_preferred:
            return _screen_trial(trial, make_recording_state(source), source)
        return _reject_trial(trial, replace(state, detector=detector))

    model, gain = state.model, math.exp(-log_power)
    signals, covariance = trial.signals, trial.covariance
    regularized = _add_ridge(gain * covariance)
    diagnosis = diagnose_channels(
        state.channels, source, trial, regularized, model.precision
    )
    if diagnosis.is_faulty.any():
        signals = repair_channels(signals, diagnosis, model.covariance)
        covariance = compute_covariances(signals)
        regularized = _add_ridge(gain * covariance)

    log_distance = compute_log_distance(model.precision @ regularized, log_power_ratio)
    detector = state.detector.add_distance(log_distance)
    if detector.has_changed():
        return _screen_trial(trial, make_recording_state(source), source)
    if signals is not trial.signals:
        trial.signals[:] = signals

    # An outlier has less weight. The source counts as one trial in the covariance.
    weight = math.exp(-max(state.detector.compute_excess(log_distance), 0))
    n_valid_trials = count_valid_trials(state.channels, diagnosis, n_trials)
    rate = weight / (min(n_valid_trials, n_trials, HISTORY_LENGTH) + 2)
    mean_covariance = (1 - rate) * state.covariance + rate * gain * covariance
    power_rate = weight / min(n_trials + 1, HISTORY_LENGTH)
    mean_log_power = state.log_power + power_rate * (log_power - state.log_power)
    staleness = state.staleness + rate
    if staleness >= REFRESH_FRACTION and weight == 1:
        compatibility = compute_compatibility(
            covariance, trial.spectra, source, warn=not n_trials
        )
        model, staleness = _make_covariance_model(mean_covariance, compatibility), 0.0
    channels = update_channel_state(state.channels, diagnosis, source)
    state = RecordingState(
        mean_covariance, mean_log_power, channels, detector, model, staleness
    )

    # An outlier or a lost channel weakens the class effect and adds noise, so each
    # counts twice.
    n_rescaled = np.count_nonzero(diagnosis.log_gain)
    n_lost = float(diagnosis.bad_probability.sum() + _RESCALED_PENALTY * n_rescaled)
    reliability = model.compatibility * (weight * (1 - n_lost / len(ratios))) ** 2
    quality = TrialQuality(
        covariance, reliability, weight, n_valid_trials, channels.is_reported
    )
    return quality, state


def _make_covariance_model(
    covariance: FloatArray, compatibility: float
) -> CovarianceModel:
    regularized = _add_ridge(covariance)
    return CovarianceModel(regularized, np.linalg.inv(regularized), compatibility)


def _add_ridge(covariance: FloatArray) -> FloatArray:
    regularized = covariance.copy()
    regularized.flat[:: len(covariance) + 1] += RIDGE
    return regularized


def _reject_trial(
    trial: MeasuredTrial, state: RecordingState
) -> tuple[TrialQuality, RecordingState]:
    is_reported = state.channels.is_reported
    return TrialQuality(trial.covariance, 0.0, 0.0, math.inf, is_reported), state


def _is_closer_to_source(first: float, second: float, source: SourceStatistics) -> bool:
    """Tell whether the first log power is closer to the source's, in V or µV."""
    distances = [
        abs(math.remainder(value - source.log_power, _LOG_UNIT_RATIO))
        for value in (first, second)
    ]
    return distances[0] < distances[1] - 1
