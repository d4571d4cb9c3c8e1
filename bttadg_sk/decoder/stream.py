"""Online decoding of samples that arrive in chunks of any size."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bttadg_sk._io.breaks import is_break
from bttadg_sk._io.runs import Cue, Interval
from bttadg_sk._io.triggers import TriggerDetector
from bttadg_sk._utils import nested
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.concurrency import open_transaction
from bttadg_sk.decoder.asynchronous import (
    AsynchronousControl,
    WindowSchedule,
    estimate_proba,
    extract_windows,
)
from bttadg_sk.decoder.commands import Command, Trigger, compute_evidence
from bttadg_sk.decoder.preprocessing import CausalPreprocessor
from bttadg_sk.pipeline import AdaptivePipeline

# The window of the feedback in cued decoding.
_FEEDBACK_SECONDS = 2.0
# A cue may arrive this long after the end of its trial.
_MAX_CUE_DELAY_SECONDS = 10.0
# Dropouts within this interval of one another are reported once.
_DROPOUT_MERGE_SECONDS = 2.0
# The number of past cues that a new one is compared with, to drop duplicates.
_N_RECENT_CUES = 16
_MAX_IGNORED_NAMES = 12
# The unit is judged again for each window, until it rests on this much signal.
_UNIT_SECONDS = 10.0


class Estimate(NamedTuple):
    """Probabilities of the window that ends at ``time``; uniform in a bad segment."""

    time: float
    proba: FloatArray


class DecodedTrial(NamedTuple):
    """One cued trial. ``label`` and ``predicted`` are empty if there is none."""

    onset: float
    label: str
    predicted: str
    proba: FloatArray


class Update(NamedTuple):
    """The results that a chunk completes. Times are seconds from the first sample.

    Attributes
    ----------
    feedback : list of (time, proba)
        Four per second. The columns are the stream's ``classes``. With cues, it is empty
        if the network accepts only whole trials.
    trials : list of (onset, label, predicted, proba)
    commands : list of (time, name)
        The commands of asynchronous control.
    messages : list of str
        Warnings for the user, each reported once.
    """

    feedback: list[Estimate]
    trials: list[DecodedTrial]
    commands: list[Command]
    messages: list[str]


def make_empty_update() -> Update:
    return Update(feedback=[], trials=[], commands=[], messages=[])


def decode_trials(
    pipeline: AdaptivePipeline, cues: list[Cue], X: FloatArray, learn: bool
) -> list[DecodedTrial]:
    """Decode trials in order. With ``learn``, each label is learned after decoding."""
    batch_size = 1 if learn else max(len(cues), 1)
    decoded = []
    for start in range(0, len(cues), batch_size):
        batch = slice(start, start + batch_size)
        probabilities = pipeline.adapt(X[batch])
        if learn and cues[start].name:
            pipeline.label_last(cues[start].name)
        for cue, proba in zip(cues[batch], probabilities):
            is_uniform = np.ptp(proba) == 0
            predicted = "" if is_uniform else str(pipeline.classes_[proba.argmax()])
            decoded.append(DecodedTrial(cue.time, cue.name, predicted, proba))
    return decoded


class _SampleBuffer:
    """Retains at least the latest ``capacity`` samples, contiguous in memory.

    Stored samples are never overwritten, so a shallow copy is a full snapshot.
    """

    def __init__(self, n_channels: int, capacity: int) -> None:
        self.capacity = capacity
        #: The number of samples appended so far.
        self.n_samples = 0
        self._array = np.empty((n_channels, 2 * capacity), np.float32)
        self._n_stored = 0

    def append_samples(self, samples: FloatArray) -> None:
        """Append at most ``capacity`` samples."""
        n_new = samples.shape[1]
        if self._n_stored + n_new > self._array.shape[1]:
            retained = self._array[:, self._n_stored - self.capacity : self._n_stored]
            self._array = np.empty_like(self._array)
            self._array[:, : self.capacity] = retained
            self._n_stored = self.capacity
        self._array[:, self._n_stored : self._n_stored + n_new] = samples
        self._n_stored += n_new
        self.n_samples += n_new

    @property
    def first_index(self) -> int:
        """The stream index of the oldest retained sample."""
        return self.n_samples - self._n_stored

    def get_samples(self, stop: int) -> FloatArray:
        """Return a view of the retained samples before the stream index ``stop``."""
        return self._array[:, : max(stop - self.first_index, 0)]


class Stream:
    """The online decoder of one recording, from :meth:`Decoder.open_stream`.

    Attributes
    ----------
    classes : list of str
        The columns of the feedback. In asynchronous control the last one is rest.
    time : float
        The duration of the samples pushed so far, in seconds.
    trial_end : float
        The time from a cue to the end of its trial, in seconds.
    ignored_markers : tuple of str
        The first twelve distinct names of markers that were no cues.
    """

    def __init__(
        self,
        pipeline: AdaptivePipeline,
        preprocessor: CausalPreprocessor,
        *,
        expected_amplitude: float,
        learn: bool,
        control: AsynchronousControl | None,
        threshold: float,
    ) -> None:
        config = preprocessor.config
        self.trial_end = config.window[1]
        self.classes = [str(name) for name in pipeline.classes_]
        self.ignored_markers: tuple[str, ...] = ()
        self._pipeline = pipeline
        self._preprocessor = preprocessor
        self._expected_amplitude = expected_amplitude
        self._cue_mapper = config.make_cue_mapper()
        self._learn = learn
        self._control = control
        self._trigger = Trigger(threshold)

        n_feedback_times = config.n_times
        if control:
            self.classes.append(control.rest)
        else:
            n_feedback_times = min(
                round(_FEEDBACK_SECONDS * config.sfreq), config.n_times
            )
        self._schedule = WindowSchedule(n_feedback_times, config.sfreq)
        is_whole_trial = n_feedback_times == config.n_times
        self._has_feedback = is_whole_trial or self._is_length_supported(n_feedback_times)
        capacity = config.n_times + round(_MAX_CUE_DELAY_SECONDS * config.sfreq)
        self._buffer = _SampleBuffer(preprocessor.n_channels, capacity)

        channel_info = preprocessor.channel_info
        self._trigger_detectors = {
            channel: TriggerDetector(channel_info.sfreq)
            for channel in channel_info.stim_channels
        }
        # One marker of each name that has been a cue.
        self._known_markers: tuple[Cue, ...] = ()
        self._pending_cues: tuple[Cue, ...] = ()
        self._recent_cues: tuple[Cue, ...] = ()
        self._reported: frozenset[str] = frozenset()
        self._last_dropout_time = -np.inf

    @property
    def time(self) -> float:
        return self._preprocessor.n_input_samples / self._preprocessor.channel_info.sfreq

    def push(self, chunk: ArrayLike, cues: Iterable[tuple[float, object]] = ()) -> Update:
        """Process the next samples, and return the results that they complete.

        If the call raises, also on Ctrl-C, the stream and its decoder are unchanged, and
        the same chunk can be pushed again.

        Parameters
        ----------
        chunk : array of shape (n_channels, n_samples)
            Unfiltered samples of all the stream's channels. NaN marks lost samples.
        cues : list of (time, name)
            New markers, in seconds from the stream's first sample. Pulses on a stimulus
            channel are detected without this. Asynchronous control ignores both.

        Returns
        -------
        Update
        """
        preprocessor = self._preprocessor
        samples = np.asarray(chunk)
        n_channels = len(preprocessor.channel_info.ch_names)
        has_valid_shape = samples.ndim == 2 and len(samples) == n_channels
        if not has_valid_shape or samples.dtype.kind not in "fiu":
            raise ValueError(
                f"chunk must be a numeric array of shape ({n_channels} channels, "
                f"samples); got shape {samples.shape} and dtype {samples.dtype}."
            )
        markers = [Cue(float(time), str(name)) for time, name in cues]
        times = [marker.time for marker in markers]
        if not np.isfinite(times).all():
            raise ValueError(f"The times in cues must be finite; got {times}.")

        update = make_empty_update()
        with self._open_transaction():
            if self._control is None:
                for channel, detector in self._trigger_detectors.items():
                    markers += detector.push(samples[channel])
                self._add_markers(markers, update)
            n_known_segments = len(preprocessor.bad_segments)
            filtered = preprocessor.push(samples)
            self._report_dropouts(preprocessor.bad_segments[n_known_segments:], update)
            self._process_samples(filtered, update)
        return update

    def mark_bad_segment(self, start: float, stop: float) -> None:
        """Exclude the samples from ``start`` to ``stop`` seconds from later results."""
        with self._open_transaction():
            segments = self._preprocessor.bad_segments
            if segments and segments[-1][0] < segments[-1][1] == start < stop:
                start, segments = segments[-1][0], segments[:-1]
            self._preprocessor.bad_segments = (*segments, (start, stop))

    def finish(self) -> Update:
        """Flush the resampler at the end of a recording, and return the last results."""
        update = make_empty_update()
        with self._open_transaction():
            self._process_samples(self._preprocessor.flush_samples(), update)
        return update

    def _open_transaction(self) -> AbstractContextManager[None]:
        """Lock all mutable state, and roll it back if the block raises.

        Each of these objects rebinds its attributes and never mutates their values.
        """
        steps = nested.list_estimators(self._pipeline)
        if self._control:
            steps += nested.list_estimators(self._control.detector)
        return open_transaction(
            self,
            self._preprocessor,
            self._preprocessor.resampler,
            self._buffer,
            self._schedule,
            self._trigger,
            *self._trigger_detectors.values(),
            *steps,
        )

    def _is_length_supported(self, n_times: int) -> bool:
        """Test whether the pipeline accepts ``n_times`` samples, on a window of noise."""
        shape = (1, self._preprocessor.n_channels, n_times)
        noise = np.random.default_rng(0).standard_normal(shape, np.float32)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._pipeline.predict_proba(self._expected_amplitude * noise)
        except Exception:  # A user's module may raise any type for a wrong shape.
            return False
        return True

    def _add_markers(self, markers: list[Cue], update: Update) -> None:
        if not markers:
            return
        selection = self._cue_mapper.select_stream_cues(
            sorted(markers), self._known_markers, self._recent_cues, self.trial_end
        )
        distinct = {marker.name: marker for marker in (*self._known_markers, *markers)}
        cue_names = self._cue_mapper.match_markers(distinct.values())
        self._known_markers = tuple(distinct[name] for name in cue_names)
        ignored = [name for name in distinct if not (name in cue_names or is_break(name))]
        ignored = list(dict.fromkeys([*self.ignored_markers, *ignored]))
        self.ignored_markers = tuple(ignored[:_MAX_IGNORED_NAMES])
        self._recent_cues = (*self._recent_cues, *selection.cues)[-_N_RECENT_CUES:]
        self._pending_cues = tuple(sorted([*self._pending_cues, *selection.cues]))
        self._preprocessor.bad_segments += selection.bad_segments
        self._report_once(selection.problems, update)

    def _report_once(self, messages: Iterable[str], update: Update) -> None:
        for message in messages:
            if message not in self._reported:
                self._reported |= {message}
                update.messages.append(message)

    def _report_dropouts(self, dropouts: Iterable[Interval], update: Update) -> None:
        for start, stop in dropouts:
            if start > self._last_dropout_time + _DROPOUT_MERGE_SECONDS:
                update.messages.append(
                    f"Samples are missing or NaN at {start:.1f} s. Windows that contain "
                    "them are not decoded."
                )
            self._last_dropout_time = stop

    def _process_samples(self, filtered: FloatArray, update: Update) -> None:
        """Decode, in time order, the trials and windows that ``filtered`` completes."""
        buffer = self._buffer
        # An empty chunk still gets one pass, since it may bring a late cue.
        for start in range(0, max(filtered.shape[1], 1), buffer.capacity):
            buffer.append_samples(filtered[:, start : start + buffer.capacity])
            for stop, should_adapt in self._schedule.iter_windows(buffer.n_samples):
                self._decode_pending_trials(stop, update)
                self._update_unit(stop, update)
                if self._control:
                    self._detect_command(self._control, stop, should_adapt, update)
                elif self._has_feedback:
                    self._compute_feedback(stop, update)
            self._decode_pending_trials(buffer.n_samples, update)
        self._preprocessor.discard_bad_segments(before=buffer.n_samples - buffer.capacity)

    def _update_unit(self, stop: int, update: Update) -> None:
        """Judge the unit from the samples before ``stop``, and report the conversions."""
        preprocessor = self._preprocessor
        if preprocessor.unit and preprocessor.unit.duration >= _UNIT_SECONDS:
            return
        samples = self._buffer.get_samples(stop)[:, -self._buffer.capacity :]
        preprocessor.update_unit(samples, self._expected_amplitude)
        messages = (
            preprocessor.channel_info.problems + preprocessor.describe_conversions()
        )
        if not self._has_feedback:
            messages.append(
                f"The network does not accept windows of {_FEEDBACK_SECONDS:g} s, so "
                "only whole trials are decoded, without feedback within them."
            )
        self._report_once(messages, update)

    def _extract_window(self, stop: int, n_times: int, is_bad: bool) -> FloatArray:
        """Return one trial for the pipeline, which is all zeros if ``is_bad``."""
        window = self._buffer.get_samples(stop)[None, :, -n_times:]
        if is_bad:
            window = np.zeros_like(window)
        return self._preprocessor.make_trials(window)

    def _decode_pending_trials(self, max_stop: int, update: Update) -> None:
        config = self._preprocessor.config
        while self._pending_cues:
            cue = self._pending_cues[0]
            start = self._preprocessor.get_trial_start(cue)
            stop = start + config.n_times
            if stop > max_stop:
                return
            self._pending_cues = self._pending_cues[1:]
            if start < self._buffer.first_index:
                update.messages.append(
                    f"The cue at {cue.time:.1f} s is not decoded: its trial precedes the "
                    "sample buffer, which starts at "
                    f"{self._buffer.first_index / config.sfreq:.1f} s."
                )
            else:
                self._update_unit(stop, update)
                is_bad = self._preprocessor.is_bad_trial(cue)
                X = self._extract_window(stop, config.n_times, is_bad)
                update.trials.extend(decode_trials(self._pipeline, [cue], X, self._learn))

    def _compute_feedback(self, stop: int, update: Update) -> None:
        # These windows overlap the trials, so the pipeline does not adapt to them.
        n_times = self._schedule.n_times
        is_bad = self._preprocessor.has_bad_segment(stop - n_times, stop)
        X = self._extract_window(stop, n_times, is_bad)
        time = stop / self._preprocessor.config.sfreq
        update.feedback.append(Estimate(time, self._pipeline.predict_proba(X)[0]))

    def _detect_command(
        self, control: AsynchronousControl, stop: int, should_adapt: bool, update: Update
    ) -> None:
        samples = self._buffer.get_samples(stop)
        windows = extract_windows(self._preprocessor, samples, stop)
        if windows is None:
            proba = np.full(len(self.classes), 1 / len(self.classes))
            evidence = None
        else:
            proba = estimate_proba(
                self._pipeline, control.detector, windows, np.array([should_adapt])
            )[0]
            evidence = compute_evidence(proba)
        time = stop / self._preprocessor.config.sfreq
        update.feedback.append(Estimate(time, proba))
        class_index = self._trigger.push(time, evidence)
        if class_index is not None:
            update.commands.append(Command(time, self.classes[class_index]))
