"""Measuring the unfiltered signal of a participant's trials: ERD/ERS and bad channels."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import mne
import numpy as np
from scipy import signal, stats
from scipy.spatial.distance import cdist

from bttadg_sk._io.channels import ChannelInfo
from bttadg_sk._io.cues import CueMapper
from bttadg_sk._io.runs import Interval, Run
from bttadg_sk._io.units import estimate_raw_gain
from bttadg_sk._utils.array_types import BoolArray, FloatArray
from bttadg_sk.decoder.montage import make_montage
from bttadg_sk.decoder.signal_check import check_signal

MOTOR_CHANNELS = ("C3", "Cz", "C4")
BASELINE: Interval = (-1.5, -0.5)
FREQS = np.arange(6.0, 33.0)

# An electrode stands for a motor channel within this distance, in meters.
_MAX_MOTOR_DISTANCE = 0.04
# An average reference over fewer channels would remove much of the effect.
_MIN_REFERENCE_CHANNELS = 8
# The length of the multitaper window. Half of it is cropped at each end of an epoch.
_TAPER_SECONDS = 0.8
_SFREQ = 100
_DECIMATION = 5
# The fraction of trials that is left out at each extreme, against artifacts.
_TRIMMED_FRACTION = 0.1
_UNIT_SECONDS = 30


@dataclass(frozen=True)
class ERDMaps:
    """The change in power of each class, in percent."""

    #: Shape (n_channels, n_freqs, n_times) for each class.
    changes: dict[str, FloatArray]
    n_trials: dict[str, int]
    ch_names: list[str]
    times: FloatArray
    #: False if the trials start at the cue; the reference is then the mean of all.
    has_baseline: bool
    has_average_reference: bool


@dataclass(frozen=True)
class TrialSignals:
    #: None without a clean trial, or without an electrode over the motor areas.
    erd_maps: ERDMaps | None
    #: For each channel and status other than good, the fraction of trials with it.
    faults: dict[tuple[str, str], float]
    #: The trials without a break, on which the channels were checked.
    n_checked: int


def measure_trial_signals(
    runs: Sequence[Run],
    cue_mapper: CueMapper,
    task_seconds: float,
    bad_channels: Collection[str],
) -> TrialSignals:
    """Read each trial once. Only the power of the motor channels is kept in memory."""
    tmin = BASELINE[0] - _TAPER_SECONDS / 2
    tmax = task_seconds + _TAPER_SECONDS / 2
    for run in runs:
        if run.is_epoched and run.trial_interval:
            tmin = max(tmin, run.trial_interval[0])
            tmax = min(tmax, run.trial_interval[1])
    n_times = round((tmax - tmin) * _SFREQ)
    powers = defaultdict(list)
    fault_counts = Counter[tuple[str, str]]()
    n_trials = 0
    motor_names: list[str] = []
    has_average_reference = False
    for run in runs:
        names = run.channel_info.data_channels
        picks = _find_motor_channels(run.channel_info)
        motor_names = motor_names or [names[pick] for pick in picks]
        is_excluded = np.isin(names, [*run.channel_info.bads, *bad_channels])
        for label, epoch in _iter_epochs(run, cue_mapper, (tmin, tmax)):
            statuses = np.array(check_signal(epoch, run.channel_info.sfreq).statuses)
            fault_counts.update(zip(names, statuses.tolist()))
            n_trials += 1
            if len(names) >= _MIN_REFERENCE_CHANNELS:
                has_average_reference = True
                is_good = (statuses == "good") & ~is_excluded
                epoch = epoch - (epoch[is_good].mean(axis=0) if is_good.any() else 0)
            is_usable = np.isfinite(epoch[picks]).all() and tmax - tmin > _TAPER_SECONDS
            if label and picks and len(picks) == len(motor_names) and is_usable:
                powers[label].append(_compute_power(epoch[picks], n_times))
    faults = {
        key: count / n_trials for key, count in fault_counts.items() if key[1] != "good"
    }
    if not powers:
        return TrialSignals(None, faults, n_trials)
    times = tmin + np.arange(0, n_times, _DECIMATION) / _SFREQ
    margin = _TAPER_SECONDS / 2 - 1e-6
    is_shown = (times >= tmin + margin) & (times <= tmax - margin)
    has_baseline = bool(tmin + margin <= BASELINE[0])
    maps = ERDMaps(
        changes=_compute_changes(powers, times, is_shown, has_baseline),
        n_trials={label: len(trials) for label, trials in powers.items()},
        ch_names=motor_names,
        times=times[is_shown],
        has_baseline=has_baseline,
        has_average_reference=has_average_reference,
    )
    return TrialSignals(maps, faults, n_trials)


def _find_motor_channels(channel_info: ChannelInfo) -> list[int]:
    """Return the index of the data channel nearest to each motor channel that has one."""
    positions = make_montage(channel_info.data_channels, channel_info).positions
    distances = cdist(make_montage(MOTOR_CHANNELS).positions, positions)
    distances = np.nan_to_num(distances, nan=np.inf)
    picks = [int(row.argmin()) for row in distances if row.min() < _MAX_MOTOR_DISTANCE]
    return list(dict.fromkeys(picks))


def _iter_epochs(
    run: Run, cue_mapper: CueMapper, interval: Interval
) -> Iterator[tuple[str, FloatArray]]:
    """Yield the label and the data channels, in volts, of each trial without a break."""
    info = run.channel_info
    picks = list(map(info.ch_names.index, info.data_channels))
    selection = cue_mapper.select_run_cues(run)
    first_samples = run.raw.get_data(
        picks, stop=round(_UNIT_SECONDS * info.sfreq), verbose="error"
    )
    gain = estimate_raw_gain(first_samples, info.sfreq)
    for cue in selection.cues:
        onset, offset = np.add(cue.time, interval)
        start = round(onset * info.sfreq)
        stop = start + round((offset - onset) * info.sfreq)
        is_broken = cue.is_truncated or any(
            bad_onset < offset and onset < bad_offset
            for bad_onset, bad_offset in selection.bad_segments
        )
        if start >= 0 and stop <= run.raw.n_times and not is_broken:
            yield cue.name, gain * run.raw.get_data(picks, start, stop, verbose="error")


def _compute_power(epoch: FloatArray, n_times: int) -> FloatArray:
    """Return the multitaper power, with the axes channel, frequency and time."""
    resampled = signal.resample(signal.detrend(epoch), n_times, axis=1)
    power = mne.time_frequency.tfr_array_multitaper(
        resampled[None],
        _SFREQ,
        FREQS,
        n_cycles=_TAPER_SECONDS * FREQS,
        time_bandwidth=3,
        decim=_DECIMATION,
        output="power",
        verbose="error",
    )
    return power[0].astype(np.float32)


def _compute_changes(
    powers: dict[str, list[FloatArray]],
    times: FloatArray,
    is_shown: BoolArray,
    has_baseline: bool,
) -> dict[str, FloatArray]:
    """Compare each class's mean power with a reference that all classes share."""
    means = {
        label: stats.trim_mean(powers[label], _TRIMMED_FRACTION)
        for label in sorted(powers)
    }
    is_reference = is_shown & (times <= BASELINE[1]) if has_baseline else is_shown
    reference = np.mean([mean[..., is_reference] for mean in means.values()], axis=(0, 3))
    reference = np.where(reference > 0, reference, np.nan)[..., None]
    return {
        label: 100 * (mean[..., is_shown] / reference - 1)
        for label, mean in means.items()
    }
