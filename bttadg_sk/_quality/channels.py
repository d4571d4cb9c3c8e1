"""The state model of a channel: good, changed in gain, or bad.

Two measures of each trial are observed, both relative to the median channel: the log
band power, and the log variance of the residual that the other channels do not predict.
For a good channel they are normal around its baseline. A change of gain shifts them by
an estimated amount, and is undone. For a bad channel they can be anything. The state
follows a Markov chain, so a lasting fault needs less evidence than a single trial.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from bttadg_sk._quality.measures import MeasuredTrial
from bttadg_sk._quality.source import SourceStatistics
from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray
from bttadg_sk._utils.linalg import TINY, compute_median

#: Running means span this many trials, so that they follow slow drift.
HISTORY_LENGTH = 30
#: A channel or a trial whose power is off by this factor, 20 in amplitude, holds no EEG.
MAX_LOG_POWER_RATIO = np.log(400)
#: A channel is reported once its faulty trials outnumber its good ones by this many.
N_TRIALS_TO_REPORT = 4
# The least standard deviation of the log band power of a good channel between trials.
# That of the log residual variance is larger by a factor.
_MIN_STD, _RESIDUAL_STD_RATIO = 0.2, 1.7
# The probabilities that a good channel turns bad, and that a bad one stays bad, each
# times the density of a bad channel's measures relative to the peak for a good one.
_ONSET_WEIGHT, _PERSISTENCE_WEIGHT = 2e-5, 0.01
# If a larger fraction of the channels seems bad, the cause is not in single channels.
_MAX_BAD_FRACTION = 1 / 3


@dataclass(frozen=True)
class ChannelState:
    """What a recording has shown of its channels. All fields have shape (n_channels,)."""

    #: The mean and the variance of the log band power, over ``n_good_trials``.
    baseline: FloatArray
    variance: FloatArray
    n_good_trials: FloatArray
    #: The log power gain that would explain a faulty channel; 0 for a good one.
    log_gain: FloatArray
    bad_probability: FloatArray
    #: The excess of faulty over good trials, from 0 to ``N_TRIALS_TO_REPORT``.
    fault_count: IntArray
    is_reported: BoolArray


@dataclass(frozen=True)
class Diagnosis:
    """The most probable state of each channel in one trial."""

    #: The log band power, less the baseline.
    deviation: FloatArray
    #: The log power gain to undo, which is 0 unless the gain has changed.
    log_gain: FloatArray
    bad_probability: FloatArray
    is_bad: BoolArray
    #: The channels that are bad or changed in gain.
    is_faulty: BoolArray
    #: The expected precision matrix of the other channels, with zeros for the bad ones.
    precision: FloatArray


def make_channel_state(source: SourceStatistics) -> ChannelState:
    """Return the state before the first trial of a recording."""
    zeros = np.zeros(len(source.baseline))
    return ChannelState(
        baseline=source.baseline,
        variance=zeros + _MIN_STD**2,
        n_good_trials=zeros,
        log_gain=zeros,
        bad_probability=zeros,
        fault_count=zeros.astype(int),
        is_reported=zeros.astype(bool),
    )


def diagnose_channels(
    state: ChannelState,
    source: SourceStatistics,
    trial: MeasuredTrial,
    covariance: FloatArray,
    precision: FloatArray,
) -> Diagnosis:
    """Infer the state of each channel in a trial.

    Parameters
    ----------
    state : ChannelState
    source : SourceStatistics
    trial : MeasuredTrial
        At least one of its channels must be usable.
    covariance : ndarray of shape (n_channels, n_channels)
        The covariance of the trial, with a ridge.
    precision : ndarray of shape (n_channels, n_channels)
        The inverse of the expected covariance, with the same ridge.
    """
    deviation = trial.log_band_power - state.baseline
    deviation -= compute_median((deviation - state.log_gain)[~trial.is_unusable])
    is_flat = trial.is_unusable | (deviation < -MAX_LOG_POWER_RATIO)
    is_rescaled = (np.abs(deviation - state.log_gain) < np.abs(deviation)) & ~is_flat
    log_gain = state.log_gain * is_rescaled
    if is_rescaled.any():
        scales = np.exp(-log_gain / 2)
        covariance = covariance * scales * scales[:, None]

    # Until a channel has a history, its baseline is as uncertain as people differ.
    baseline_variance = np.square(source.baseline_std / (1 + state.n_good_trials))
    variance = np.maximum(state.variance, _MIN_STD**2) + baseline_variance
    prior_log_odds = np.log(_ONSET_WEIGHT + _PERSISTENCE_WEIGHT * state.bad_probability)
    squared_deviation = np.square(deviation - log_gain)
    for channel in is_flat.nonzero()[0].tolist():
        precision = _marginalize_channel(precision, channel)

    # A bad channel inflates the residuals of its neighbors, so the worst is excluded
    # first and the others are evaluated again.
    is_good, good_precision = ~is_flat, precision
    for _ in range(max(int(_MAX_BAD_FRACTION * len(is_good)), 1) + 1):
        residuals = np.vecdot(good_precision @ covariance, good_precision)
        log_residuals = np.log((residuals + TINY) / (good_precision.diagonal() + TINY))
        excess = np.maximum(log_residuals - compute_median(log_residuals[is_good]), 0)
        squared_distance = squared_deviation + np.square(excess / _RESIDUAL_STD_RATIO)
        log_odds = prior_log_odds + squared_distance / (2 * variance)
        is_suspect = is_good & ((log_odds > 0) | (trial.is_bridged @ is_good))
        if not is_suspect.any() or np.count_nonzero(is_good) == 1:
            is_bad = ~is_good
            bad_probability = np.maximum(expit(np.minimum(log_odds, 0)), is_bad)
            is_faulty = is_bad | is_rescaled
            return Diagnosis(
                deviation,
                log_gain * is_good,
                bad_probability,
                is_bad,
                is_faulty,
                good_precision,
            )
        worst = int(np.where(is_suspect, log_odds, -np.inf).argmax())
        is_good[worst] = False
        good_precision = _marginalize_channel(good_precision, worst)
    # The whole trial is unusual, which is for the change detector to judge.
    return Diagnosis(deviation, 0 * log_gain, 1.0 * is_flat, is_flat, is_flat, precision)


def count_valid_trials(state: ChannelState, diagnosis: Diagnosis, n_trials: int) -> float:
    """Return how many of the ``n_trials`` so far describe the channels that are good now.

    It is infinite unless one of them was faulty for most of that time.
    """
    n_good_trials = state.n_good_trials.min(where=~diagnosis.is_faulty, initial=n_trials)
    if 2 * (n_good_trials + 1) < n_trials:
        return float(n_good_trials + 1)
    return np.inf if n_trials else 0.0


def update_channel_state(
    state: ChannelState, diagnosis: Diagnosis, source: SourceStatistics
) -> ChannelState:
    """Return the state after a trial with this diagnosis."""
    is_good, deviation = ~diagnosis.is_faulty, diagnosis.deviation
    weight = (1 - diagnosis.bad_probability) * is_good
    rate = weight / np.minimum(state.n_good_trials + 1, HISTORY_LENGTH)
    # A first deviation is from the source's baseline, and says nothing of the variance.
    variance_rate = weight * (state.n_good_trials >= 1) / HISTORY_LENGTH
    state = ChannelState(
        baseline=state.baseline + rate * deviation,
        variance=state.variance + variance_rate * (np.square(deviation) - state.variance),
        n_good_trials=state.n_good_trials + weight,
        log_gain=diagnosis.log_gain,
        bad_probability=diagnosis.bad_probability,
        fault_count=state.fault_count,
        is_reported=state.is_reported,
    )
    if is_good.all() and not state.fault_count.any():
        return state
    return _track_faults(state, diagnosis, source)


def _track_faults(
    state: ChannelState, diagnosis: Diagnosis, source: SourceStatistics
) -> ChannelState:
    """Update the gains of the faulty channels, and decide which of them to report."""
    # A bad channel proposes its deviation as a gain, which later trials test and refine.
    is_rescaled = diagnosis.log_gain != 0
    rate = diagnosis.is_bad + is_rescaled / N_TRIALS_TO_REPORT
    log_gain = diagnosis.log_gain + rate * (diagnosis.deviation - diagnosis.log_gain)

    # A gain that halves a channel's distance from the source ends an earlier fault.
    distance = state.baseline - source.baseline
    has_recovered = is_rescaled & (2 * np.abs(distance + log_gain) < np.abs(distance))

    fault_count = state.fault_count + np.where(diagnosis.is_faulty, 1, -1)
    fault_count = fault_count.clip(0, N_TRIALS_TO_REPORT) * ~has_recovered
    return replace(
        state,
        baseline=state.baseline + log_gain * has_recovered,
        n_good_trials=state.n_good_trials * ~has_recovered,
        log_gain=log_gain * ~has_recovered,
        fault_count=fault_count,
        is_reported=(fault_count == N_TRIALS_TO_REPORT)
        | (state.is_reported & (fault_count > 0)),
    )


def _marginalize_channel(precision: FloatArray, channel: int) -> FloatArray:
    """Return the precision of the other channels, which is a Schur complement."""
    column = precision[channel]
    precision = precision - np.outer(column, column / column[channel])
    precision[channel] = precision[:, channel] = 0
    return precision
