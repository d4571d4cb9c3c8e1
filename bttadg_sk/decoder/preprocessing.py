"""The causal preprocessing that training, replay and live decoding share."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import signal

from bttadg_sk._io.channels import ChannelInfo
from bttadg_sk._io.cues import CueMapper
from bttadg_sk._io.runs import Cue, Interval, Run
from bttadg_sk._io.units import DEFAULT_AMPLITUDE, UnitEstimate, estimate_unit
from bttadg_sk._utils.array_types import BoolArray, FloatArray
from bttadg_sk._utils.batch import RecordingInfo, TrialBatch, attach_metadata
from bttadg_sk._utils.names import format_list
from bttadg_sk.decoder.montage import Montage, check_missing_channels, map_channels
from bttadg_sk.decoder.resampling import Resampler

_FILTER_ORDER = 4
#: The duration of the band-pass transient after a discontinuity.
TRANSIENT_SECONDS = 0.5
# Larger samples could overflow float32 after a unit conversion, and are treated as NaN.
_MAX_MAGNITUDE = np.finfo(np.float32).max / 1e6


@dataclass(frozen=True)
class PreprocessingConfig:
    """How a recording is converted to trials."""

    #: The class of each cue.
    events: dict[str, str]
    montage: Montage
    sfreq: float
    #: The edges of the band-pass, in Hz.
    band: list[float]
    #: The start and the end of a trial, in seconds from its cue.
    window: list[float]
    #: The cue of rest, if rest is selected.
    rest: str | None = None
    min_cue_interval: float | None = None

    def make_cue_mapper(self) -> CueMapper:
        return CueMapper(self.events, self.rest, self.min_cue_interval)

    @property
    def n_times(self) -> int:
        return round((self.window[1] - self.window[0]) * self.sfreq)


class CausalPreprocessor:
    """Maps channels, resamples and filters one recording, in chunks of any size.

    Attributes are rebound and never mutated, so a shallow copy is a full snapshot.
    """

    def __init__(self, config: PreprocessingConfig, channel_info: ChannelInfo) -> None:
        nyquist = channel_info.sfreq / 2
        if nyquist <= config.band[1]:
            raise ValueError(
                f"At {channel_info.sfreq:g} Hz, the recording's Nyquist frequency is "
                f"{nyquist:g} Hz, but band extends to {config.band[1]:g} Hz."
            )
        self.config = config
        self.channel_info = channel_info
        self.channel_map = map_channels(config.montage, channel_info)
        check_missing_channels(config.montage, self.channel_map, channel_info)
        self.n_channels = len(config.montage.ch_names)
        self.resampler = Resampler(
            self.n_channels, channel_info.sfreq, config.sfreq, max_freq=config.band[1]
        )
        self.n_input_samples = 0
        #: The intervals that must not be decoded.
        self.bad_segments: tuple[Interval, ...] = ()
        #: None until `update_unit` gets samples that are not flat.
        self.unit: UnitEstimate | None = None

        self._sos = _design_band_pass(*config.band, config.sfreq)
        self._filter_state = np.zeros((len(self._sos), self.n_channels, 2))
        # Each picked channel's first and last finite value, and whether it is NaN now.
        n_picks = len(self.channel_map.picks)
        self._dc_offsets = np.full(n_picks, np.nan)
        self._last_values: FloatArray = np.full(n_picks, np.nan)
        self._was_invalid = np.zeros(n_picks, bool)

    def describe_conversions(self, is_training: bool = False) -> list[str]:
        """List what is done to the recording, other than band-pass filtering.

        In training, the order and spelling of the channels are not reported, because
        the montage has just been derived from the recordings.
        """
        montage = self.config.montage
        channel_map = self.channel_map
        messages = []
        if self.resampler.lookahead:
            messages.append(
                f"resampled from {self.channel_info.sfreq:g} to {self.config.sfreq:g} Hz"
            )
        if self.unit and self.unit.gain != 1:
            messages.append(
                f"assumed to be in other units, and multiplied by {self.unit.gain:g}"
            )
        for mask, description in (
            (channel_map.is_interpolated, "interpolated from their positions"),
            (channel_map.is_missing, "missing, and treated as bad"),
            (channel_map.is_marked_bad, "marked as bad, and treated as such"),
        ):
            if mask.any():
                names = format_list(montage.select_channels(mask).ch_names)
                messages.append(f"channels {names} are {description}")
        is_matched = ~channel_map.is_interpolated & ~channel_map.is_missing
        matched = montage.select_channels(is_matched).ch_names
        as_recorded = [name for name in self.channel_info.ch_names if name in matched]
        if not is_training and matched != as_recorded:
            messages.append("channels are matched by name, in another order or spelling")
        return messages

    def convert_to_index(self, time: float) -> int:
        """Return the output sample at ``time`` seconds from the start."""
        resampler = self.resampler
        index = time * self.channel_info.sfreq * resampler.up / resampler.down
        # Without this, the rounding of a stored onset would decide a tie between samples.
        return round(round(index, 2))

    def get_trial_start(self, cue: Cue) -> int:
        """Return the output sample at which the cue's trial starts."""
        return self.convert_to_index(cue.time + self.config.window[0])

    def push(self, chunk: FloatArray) -> FloatArray:
        """Return the output that a chunk of shape (n_channels, n_times) completes."""
        samples = chunk[self.channel_map.picks].astype(float, copy=False)
        samples = self._clean_samples(samples)
        self.n_input_samples += chunk.shape[1]
        return self._filter_samples(samples)

    def flush_samples(self) -> FloatArray:
        """Return the output that the resampler still delays at a recording's end."""
        last_values = np.nan_to_num(self._last_values - self._dc_offsets)
        padding = np.repeat(last_values[:, None], self.resampler.lookahead, axis=1)
        return self._filter_samples(padding)

    def has_bad_segment(self, start: int, stop: int) -> bool:
        """Test whether a bad segment, or its transient, overlaps these output samples."""
        for onset, offset in self.bad_segments:
            transient = TRANSIENT_SECONDS if offset > onset else 0
            bad_stop = self.convert_to_index(offset + transient)
            if self.convert_to_index(onset) < stop and start < bad_stop:
                return True
        return False

    def is_bad_trial(self, cue: Cue) -> bool:
        """Test whether a cue lost its onset, or its trial overlaps a bad segment."""
        start = self.get_trial_start(cue)
        # After a join, a window that starts later is no longer timed from its cue.
        follows_join = any(
            cue.time < onset == offset <= cue.time + self.config.window[0]
            for onset, offset in self.bad_segments
        )
        has_bad_segment = self.has_bad_segment(start, start + self.config.n_times)
        return cue.is_truncated or follows_join or has_bad_segment

    def discard_bad_segments(self, before: int) -> None:
        """Drop the bad segments whose transient ends by the output sample ``before``."""
        self.bad_segments = tuple(
            (onset, offset)
            for onset, offset in self.bad_segments
            if self.convert_to_index(offset + TRANSIENT_SECONDS) > before
        )

    def update_unit(self, filtered: FloatArray, expected_amplitude: float) -> None:
        """Judge the unit from output samples, given the pipeline's typical amplitude."""
        self.unit = estimate_unit(filtered, self.config.sfreq, expected_amplitude)

    def make_trials(self, windows: FloatArray) -> FloatArray:
        """Convert windows to the pipeline's unit, and attach their metadata.

        ``windows`` has shape (n_windows, n_channels, n_times).
        """
        is_bad = self.channel_map.is_missing | self.channel_map.is_marked_bad
        batch = TrialBatch(
            windows * np.float32(self.unit.gain if self.unit else 1),
            RecordingInfo(self.config.sfreq, self.config.montage.ch_names),
            bad_channel_mask=np.tile(is_bad, (len(windows), 1)) if is_bad.any() else None,
        )
        return attach_metadata(batch)

    def _filter_samples(self, samples: FloatArray) -> FloatArray:
        if samples.shape[1]:
            samples = self.resampler.push(self.channel_map.matrix @ samples)
        if not samples.shape[1]:
            return np.empty((self.n_channels, 0), np.float32)
        samples, self._filter_state = signal.sosfilt(
            self._sos, samples, zi=self._filter_state
        )
        return samples.astype(np.float32)

    def _clean_samples(self, samples: FloatArray) -> FloatArray:
        """Forward-fill invalid samples, and subtract each channel's DC offset.

        A channel that stays NaN becomes flat, and the pipeline then detects it as bad.
        """
        if not samples.shape[1]:
            return samples
        is_invalid = ~(np.abs(samples) < _MAX_MAGNITUDE)
        has_invalid = is_invalid.any()
        if has_invalid or self._was_invalid.any():
            self.bad_segments += self._find_dropouts(is_invalid)
            samples = _fill_forward(samples, is_invalid, self._last_values)
        # Views would keep the whole chunk in memory.
        self._was_invalid = is_invalid[:, -1].copy()
        self._last_values = samples[:, -1].copy()
        lacks_offset = np.isnan(self._dc_offsets)
        if lacks_offset.any():
            first_finite = np.isnan(samples).argmin(axis=1)
            first_values = samples[np.arange(len(samples)), first_finite]
            self._dc_offsets = np.where(lacks_offset, first_values, self._dc_offsets)
        samples = samples - self._dc_offsets[:, None]
        return np.nan_to_num(samples, copy=False) if has_invalid else samples

    def _find_dropouts(self, is_invalid: BoolArray) -> tuple[Interval, ...]:
        """Return the intervals in which a channel's validity changes or none is valid."""
        changes = np.diff(is_invalid, prepend=self._was_invalid[:, None])
        is_dropout = changes.any(axis=0) | is_invalid.all(axis=0)
        edges = np.flatnonzero(np.diff(is_dropout, prepend=False, append=False))
        times = ((self.n_input_samples + edges) / self.channel_info.sfreq).tolist()
        return tuple(zip(times[::2], times[1::2]))


@lru_cache
def _design_band_pass(low: float, high: float, sfreq: float) -> FloatArray:
    return signal.butter(_FILTER_ORDER, (low, high), "bandpass", fs=sfreq, output="sos")


def _fill_forward(
    samples: FloatArray, is_invalid: BoolArray, initial_values: FloatArray
) -> FloatArray:
    """Replace each invalid sample with its channel's last valid value."""
    extended = np.column_stack([initial_values, samples])
    columns = np.where(is_invalid, 0, np.arange(1, extended.shape[1]))
    return np.take_along_axis(extended, np.maximum.accumulate(columns, axis=1), axis=1)


@dataclass(frozen=True)
class RunEpochs:
    """The trials of one run. Those that overlap a bad segment are all zeros."""

    cues: list[Cue]
    X: FloatArray
    is_bad: BoolArray


@dataclass(frozen=True)
class FilteredRun:
    """A preprocessed run, with its cues renamed to their labels."""

    samples: FloatArray
    cues: list[Cue]
    preprocessor: CausalPreprocessor

    def extract_epochs(self) -> RunEpochs:
        """Extract the trials that lie entirely within the run."""
        preprocessor = self.preprocessor
        n_times = preprocessor.config.n_times
        starts = {}
        for cue in self.cues:
            start = preprocessor.get_trial_start(cue)
            if 0 <= start <= self.samples.shape[1] - n_times:
                starts[cue] = start
        windows = np.zeros((len(starts), len(self.samples), n_times), np.float32)
        is_bad = np.zeros(len(starts), bool)
        for index, (cue, start) in enumerate(starts.items()):
            is_bad[index] = preprocessor.is_bad_trial(cue)
            if not is_bad[index]:
                windows[index] = self.samples[:, start : start + n_times]
        X = preprocessor.make_trials(windows)
        return RunEpochs(list(starts), X, is_bad)


def filter_run(
    run: Run, *configs: PreprocessingConfig, expected_amplitude: float = DEFAULT_AMPLITUDE
) -> list[FilteredRun]:
    """Read a run once, and preprocess it with each configuration.

    The first configuration selects the cues and judges the unit for all.
    """
    selection = configs[0].make_cue_mapper().select_run_cues(run)
    preprocessors = [CausalPreprocessor(config, run.channel_info) for config in configs]
    outputs: list[list[FloatArray]] = [[] for _ in configs]
    for block in run.iter_blocks():
        for preprocessor, blocks in zip(preprocessors, outputs):
            blocks.append(preprocessor.push(block))
    filtered_runs = []
    for preprocessor, blocks in zip(preprocessors, outputs):
        preprocessor.bad_segments += selection.bad_segments
        samples = np.concatenate([*blocks, preprocessor.flush_samples()], axis=1)
        filtered_runs.append(FilteredRun(samples, selection.cues, preprocessor))
    preprocessors[0].update_unit(filtered_runs[0].samples, expected_amplitude)
    for preprocessor in preprocessors[1:]:
        preprocessor.unit = preprocessors[0].unit
    return filtered_runs
