"""A pipeline with the preprocessing that converts recordings to its trials."""

import copy
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from typing import Any, Self

import mne
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from torch import nn

from bttadg_sk._alignment.estimator import suppress_bad_channel_warnings
from bttadg_sk._io.channels import ChannelInfo, ChannelOptions
from bttadg_sk._io.indexing import Inputs, RecordingLike, index_inputs, list_task_names
from bttadg_sk._io.inventory import open_recordings
from bttadg_sk._io.problems import ProblemLog
from bttadg_sk._io.runs import Run
from bttadg_sk._io.sessions import Session
from bttadg_sk._io.units import DEFAULT_AMPLITUDE
from bttadg_sk._persistence.model_file import write_model
from bttadg_sk._utils import nested
from bttadg_sk._utils.array_types import FloatArray, StrArray
from bttadg_sk._utils.batch import attach_metadata
from bttadg_sk._utils.concurrency import open_transaction
from bttadg_sk._utils.names import format_list
from bttadg_sk._utils.user_warnings import emit_warning
from bttadg_sk._utils.validation import check_fitted, check_number
from bttadg_sk.decoder import serialization
from bttadg_sk.decoder.asynchronous import AsynchronousControl
from bttadg_sk.decoder.commands import (
    CommandMetrics,
    combine_metrics,
    compute_periods,
    score_commands,
)
from bttadg_sk.decoder.config import RequestedConfig, resolve_config
from bttadg_sk.decoder.control_training import estimate_operating_curve, fit_detector
from bttadg_sk.decoder.control_windows import extract_detector_windows
from bttadg_sk.decoder.epoching import (
    EpochedDataset,
    LabeledRun,
    list_epoching_problems,
    load_epochs,
    stack_trials,
)
from bttadg_sk.decoder.preprocessing import (
    CausalPreprocessor,
    PreprocessingConfig,
    RunEpochs,
    filter_run,
)
from bttadg_sk.decoder.results import (
    list_proba_columns,
    make_command_table,
    make_trial_table,
)
from bttadg_sk.decoder.stream import Stream, decode_trials
from bttadg_sk.decoder.summary import describe_data, describe_low_accuracy
from bttadg_sk.decoder.target import LabelFiles, open_target
from bttadg_sk.pipeline import AdaptivePipeline, make_bttadg_pipeline


class Decoder(BaseEstimator):
    """Decode recordings and live streams, with the same preprocessing as in training.

    A decoder finds the cues, matches the channels, resamples, band-passes causally and
    extracts the trials for its pipeline. It warns of any other conversion that a
    recording needs. A recording is an MNE ``Raw`` or the path of a file in a
    supported format.

    Parameters
    ----------
    events : dict, optional
        The class of each cue, such as ``{"T1": "left_hand", "T2": "right_hand"}``. A cue
        is an annotation, or a code on a stimulus channel. MOABB's data sets and files of
        trials need none. A cue whose class is an empty string takes its code from the
        label file that a manifest gives.
    classes : list of str, optional
        The classes to decode. By default those of ``events``; else the two hands if a
        MOABB data set has them; else those that all subjects have.
    rest : str, optional
        The cue that marks rest. With it the decoder also learns asynchronous (free)
        control.
    ch_names : list of str, optional
        The channels to decode from. By default the EEG channels that all recordings have.
    like : recording, optional
        A recording with the montage to train for. The decoder uses those of its channels
        that the training data have, by name or else by position.
    sfreq : float, optional
        The rate to resample to, in Hz. By default the lowest of the recordings'; one
        above 256 Hz is divided by the largest integer that the band allows.
    band : pair of float, default=(8, 32)
        The edges of the band-pass in Hz.
    window : pair of float, optional
        A trial's start and end, in seconds from its cue. By default the whole of an
        epoched trial, or else 0 to 4 s, and less if the cues are closer together.
    recorded_ch_names : list of str, optional
        The names of the EEG channels, in order, of a file or a stream that has none or
        only numbers them. This and the next three can be changed after ``fit``.
    stim_channel : str, optional
        The channel that holds the cues, if neither its name nor its type shows that.
    min_cue_interval : float, optional
        A cue within this many seconds after one of its class is a repeat, and is dropped.
        By default the interval is inferred from the cues.
    task : str or list of str, optional
        The task to read from a BIDS data set that has several.
    false_commands : float, default=1.5
        The maximum rate of false commands per minute of rest, in asynchronous control.
        It can be changed after ``fit``.
    pipeline : AdaptivePipeline, optional
        By default ``make_bttadg_pipeline(random_state=0)``. It is cloned.
    verbose : bool, default=False
        Show progress bars, and print which data are used.

    Attributes
    ----------
    pipeline_ : AdaptivePipeline
    classes_ : ndarray of shape (n_classes,)
    ch_names_, sfreq_, window_
        As resolved in ``fit``.
    held_out_accuracy_ : dict
        Each source subject's accuracy, from the ensemble members that were not trained
        on that subject.
    """

    def __init__(
        self,
        events: Mapping[Any, str] | None = None,
        *,
        classes: Sequence[str] | None = None,
        rest: str | None = None,
        ch_names: Sequence[str] | None = None,
        like: RecordingLike | None = None,
        sfreq: float | None = None,
        band: Sequence[float] = (8, 32),
        window: Sequence[float] | None = None,
        recorded_ch_names: Sequence[str] | None = None,
        stim_channel: str | None = None,
        min_cue_interval: float | None = None,
        task: str | Sequence[str] | None = None,
        false_commands: float = 1.5,
        pipeline: AdaptivePipeline | None = None,
        verbose: bool = False,
    ) -> None:
        self.events = events
        self.classes = classes
        self.rest = rest
        self.ch_names = ch_names
        self.like = like
        self.sfreq = sfreq
        self.band = band
        self.window = window
        self.recorded_ch_names = recorded_ch_names
        self.stim_channel = stim_channel
        self.min_cue_interval = min_cue_interval
        self.task = task
        self.false_commands = false_commands
        self.pipeline = pipeline
        self.verbose = verbose

    def fit(
        self,
        recordings: Inputs,
        subjects: Iterable[object] | None = None,
        *,
        sessions: Sequence[str | int] | None = None,
    ) -> Self:
        """Train on the source.

        Parameters
        ----------
        recordings : directory, manifest, MOABB data set, recording, or a list of them
            A directory is laid out as for the ``train`` command. All are pooled.
        subjects : array of shape (len(recordings),), optional
            The subject of each single recording. By default all belong to one subject.
        sessions : list of str or int, optional
            The recording sessions to use, by name or number. By default all.
        """
        check_number("false_commands", self.false_commands, 0)
        datasets = index_inputs(recordings, subjects, list_task_names(self.task))
        requested = self._make_requested_config()
        config = resolve_config(datasets, requested, sessions, self.verbose)
        runs: list[LabeledRun] = []
        epochs = load_epochs(
            config, progress=self.verbose, on_run=runs.append if self.rest else None
        )
        if self.verbose:
            ch_names = config.preprocessing.montage.ch_names
            description = describe_data(
                epochs.subjects, epochs.sessions, epochs.y, ch_names
            )
            print(f"Training on:\n{description}", flush=True)
        with open_transaction(self):
            self._config = config.preprocessing
            self._session = Session()
            self.pipeline_, self.held_out_accuracy_ = self._fit_pipeline(epochs)
            del epochs  # The detector's windows need the memory.
            self._control = self._fit_control(runs, config.classes) if self.rest else None
        return self

    def decode(
        self,
        recordings: Inputs,
        *,
        events: Mapping[Any, str] | None = None,
        labels: LabelFiles | None = None,
        learn: bool = False,
    ) -> pd.DataFrame:
        """Decode one subject's cued trials in order, and keep the adaptation.

        A recording of another day or session calls :meth:`new_session` automatically.

        Parameters
        ----------
        recordings : recording, directory, manifest, or a list of them
        events : dict, optional
            The class of each cue, if not as in training. An empty string marks a cue
            without a label.
        labels : path-like, or a list of them, optional
            Text, CSV or MATLAB files with one code for each cue without a label, in
            order. ``events`` gives the class of each code.
        learn : bool, default=False
            Also learn each trial's label, after decoding it.

        Returns
        -------
        DataFrame
            With the columns ``file``, ``onset`` in seconds, ``label``, ``predicted`` and
            ``p_<class>``. A trial without a usable signal predicts nothing.
        """
        config = self._make_config(events)
        runs = self._open_target(recordings, config, labels, needs_cues=True)
        return self._decode_runs(runs, config, learn)

    def predict_proba(self, recordings: Inputs) -> FloatArray:
        """Return each cued trial's probabilities, on a copy of the state."""
        table = self._copy_for_prediction().decode(recordings)
        return table[list_proba_columns(self.classes_)].to_numpy()

    def predict(self, recordings: Inputs) -> StrArray:
        """Return each cued trial's most probable class, on a copy of the state."""
        best = self.predict_proba(recordings).argmax(axis=1)
        return self.classes_[best]

    def replay(
        self,
        recordings: Inputs,
        *,
        events: Mapping[Any, str] | None = None,
        labels: LabelFiles | None = None,
    ) -> tuple[pd.DataFrame, CommandMetrics]:
        """Run asynchronous control on one subject's recordings, and keep the adaptation.

        The cues only score the commands afterwards; ``events`` and ``labels`` are as for
        :meth:`decode`.

        Returns
        -------
        commands : DataFrame
            With the columns ``file``, ``time`` in seconds, and ``command``.
        metrics : named tuple
            The cued periods whose first command was ``right`` or ``wrong`` or that were
            ``missed``, the ``false`` commands in rest and their ``false_rate`` per
            minute, and the ``delays`` of the right ones.
        """
        rest = self._get_control().rest
        config = replace(self._make_config(events), rest=rest)
        runs = self._open_target(recordings, config, labels, needs_cues=False)
        problems = ProblemLog(len(runs))
        results = []
        metrics = []
        with self._open_transaction():
            for run in runs:
                self._set_session(run.session)
                selection = config.make_cue_mapper().select_run_cues(run)
                stream = self._make_stream(
                    run.channel_info, config, free=True, learn=False
                )
                for start, stop in selection.bad_segments:
                    stream.mark_bad_segment(start, stop)
                updates = [stream.push(block) for block in run.iter_blocks()]
                updates.append(stream.finish())
                commands = []
                for update in updates:
                    commands += update.commands
                    problems.add_problems(run.name, update.messages)
                results.append((run.name, commands))
                cues = [cue for cue in selection.cues if cue.name]
                periods = compute_periods(cues, stream.time, rest, self.window_[1])
                metrics.append(score_commands(commands, periods, rest))
        problems.emit_warnings()
        return make_command_table(results), combine_metrics(metrics)

    def open_stream(
        self,
        channels: mne.Info | Iterable[str],
        sfreq: float | None = None,
        *,
        free: bool = False,
        events: Mapping[Any, str] | None = None,
        learn: bool = False,
    ) -> Stream:
        """Start decoding unfiltered samples that will arrive in chunks.

        Parameters
        ----------
        channels : mne.Info, or list of str
            All the channels that a chunk has, in its order.
        sfreq : float, optional
            Their rate in Hz, if ``channels`` are names.
        free : bool, default=False
            Issue commands without cues, which needs a decoder trained with ``rest``.
        events, learn
            As for :meth:`decode`.

        Returns
        -------
        Stream
            Its adaptation updates this decoder.
        """
        config = self._make_config(events)
        if isinstance(channels, mne.Info):
            info = channels
        else:
            check_number("sfreq", sfreq, 1)
            info = mne.create_info(list(channels), sfreq, "eeg")
        return self._make_stream(self._describe_channels(info), config, free, learn)

    def expected_control(self) -> dict[str, float]:
        """Return the operating point of asynchronous control for ``false_commands``.

        The keys are the ``threshold``, the ``false_rate`` per minute of rest, and the
        fractions of cued periods whose first command was ``right`` and ``wrong``. All
        were measured on held-out subjects.
        """
        check_number("false_commands", self.false_commands, 0)
        curve = self._get_control().curve
        index = curve.find_operating_point(self.false_commands)
        return {
            "threshold": float(curve.thresholds[index]),
            "false_rate": float(curve.false_rates[index]),
            "right": float(curve.correct_fractions[index]),
            "wrong": float(curve.incorrect_fractions[index]),
        }

    def new_session(self) -> Self:
        """Start the subject's next session: reset the session, keep the subject state."""
        with self._open_transaction():
            for pipeline in self._get_pipelines():
                pipeline.new_session()
            self._session = Session()
        return self

    def reset(self) -> Self:
        """Discard all adaptation since ``fit``, for the next subject."""
        with self._open_transaction():
            for pipeline in self._get_pipelines():
                pipeline.reset()
            self._session = Session()
        return self

    def status(self) -> dict[str, Any]:
        """Return :meth:`AdaptivePipeline.status` of the pipeline."""
        check_fitted(self)
        return self.pipeline_.status()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the preprocessing, the weights and the adaptation for :func:`load`."""
        with self._open_transaction():
            state = {
                "preparation": serialization.export_config(self._config),
                "control": serialization.export_control(self._control),
                "session": self._session.label,
                "session_location": self._session.location,
                "recorded_ch_names": list(self.recorded_ch_names or ()),
                "stim_channel": self.stim_channel,
                "min_cue_interval": self.min_cue_interval,
                "false_commands": self.false_commands,
                "held_out_accuracy": self.held_out_accuracy_,
            }
            write_model(path, self.pipeline_.steps, state)

    @property
    def classes_(self) -> StrArray:
        return self.pipeline_.classes_

    @property
    def ch_names_(self) -> list[str]:
        return self._config.montage.ch_names

    @property
    def sfreq_(self) -> float:
        return self._config.sfreq

    @property
    def window_(self) -> list[float]:
        return self._config.window

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pipeline_")

    @classmethod
    def _import_state(
        cls,
        pipeline: AdaptivePipeline,
        state: serialization.Tree,
        module: nn.Module | None,
    ) -> Self:
        """Rebuild a decoder from its pipeline and the state that `save` wrote."""
        control = serialization.import_control(state["control"], module)
        rest = control.rest if control else None
        config = replace(serialization.import_config(state["preparation"]), rest=rest)
        events = {cue: label for cue, label in config.events.items() if label != cue}
        decoder = cls(
            events or None,
            classes=pipeline.classes_.tolist(),
            rest=rest,
            ch_names=config.montage.ch_names,
            sfreq=config.sfreq,
            band=config.band,
            window=config.window,
            recorded_ch_names=state["recorded_ch_names"] or None,
            stim_channel=state["stim_channel"],
            min_cue_interval=state["min_cue_interval"],
            false_commands=state["false_commands"],
            pipeline=clone(pipeline),
        )
        decoder._config = config
        decoder._control = control
        decoder._session = Session(
            label=state["session"], location=state["session_location"]
        )
        decoder.pipeline_ = pipeline
        decoder.held_out_accuracy_ = state["held_out_accuracy"]
        return decoder

    def _make_requested_config(self) -> RequestedConfig:
        channel_options = self._make_channel_options()
        like = None
        if self.like is not None:
            like = open_recordings(self.like, channel_options)[0].channel_info
        return RequestedConfig(
            events=self.events,
            classes=self.classes,
            rest=self.rest,
            ch_names=self.ch_names,
            like=like,
            sfreq=self.sfreq,
            band=self.band,
            window=self.window,
            channel_options=channel_options,
            tasks=list_task_names(self.task),
            min_cue_interval=self.min_cue_interval,
        )

    def _make_pipeline(self) -> AdaptivePipeline:
        if self.pipeline is None:
            return make_bttadg_pipeline(random_state=0)
        return clone(self.pipeline)

    def _fit_pipeline(
        self, epochs: EpochedDataset
    ) -> tuple[AdaptivePipeline, dict[str, float]]:
        """Return the fitted pipeline, and each subject's held-out accuracy."""
        y, subjects, sessions = epochs.y, epochs.subjects, epochs.sessions
        pipeline = self._make_pipeline()
        nested.check_nested_parameters(pipeline)
        # fit_transform returns out-of-fold features, which the last step is scored on.
        transformer = pipeline[:-1]
        features = transformer.fit_transform(
            epochs.X, y, subjects=subjects, sessions=sessions
        )
        pipeline.steps[:-1] = transformer.steps
        classifier = pipeline[-1].fit(features, y)
        is_correct = np.empty(len(y), bool)
        for subject, session in dict.fromkeys(zip(subjects, sessions)):
            indices = np.flatnonzero((subjects == subject) & (sessions == session))
            is_correct[indices] = classifier.predict(features[indices]) == y[indices]
        accuracies = {
            subject: float(is_correct[subjects == subject].mean())
            for subject in dict.fromkeys(subjects.tolist())
        }
        return pipeline, accuracies

    def _fit_control(
        self, runs: list[LabeledRun], classes: list[str]
    ) -> AsynchronousControl:
        """Fit the operating curve and the detector, and empty ``runs``."""
        template, rest = self._make_pipeline(), str(self.rest)
        with suppress_bad_channel_warnings():
            curve = estimate_operating_curve(template, runs, classes, rest, self.verbose)
        windows = extract_detector_windows(runs, classes, rest)
        runs.clear()  # The windows are copies, and this largest fit needs the memory.
        return AsynchronousControl(fit_detector(template, windows), rest, curve)

    def _get_control(self) -> AsynchronousControl:
        check_fitted(self)
        if self._control is None:
            raise ValueError(
                "Asynchronous (free) control needs a model that has learned rest, and "
                "this one was trained with rest=None. Train with --rest, or give cues."
            )
        return self._control

    def _make_config(self, events: Mapping[Any, str] | None) -> PreprocessingConfig:
        """Return the preprocessing of cued trials, with ``events`` or the stored cues."""
        check_fitted(self)
        check_number("min_cue_interval", self.min_cue_interval, 0, optional=True)
        labels = {*self.classes_.tolist(), ""}
        if events is None:
            stored = self._config.events.items()
            events = {cue: label for cue, label in stored if label in labels}
        elif unknown := set(events.values()) - labels:
            raise ValueError(
                f"The model has no class {sorted(unknown)}; events may use "
                f"{self.classes_.tolist()}."
            )
        return replace(
            self._config,
            events={str(cue): label for cue, label in events.items()},
            rest=None,
            min_cue_interval=self.min_cue_interval,
        )

    def _store_events(self, events: Mapping[Any, str]) -> None:
        """Make ``events`` the default of later calls, and of the saved model."""
        self._config = replace(self._config, events=self._make_config(events).events)

    def _make_channel_options(self) -> ChannelOptions:
        return ChannelOptions(self.recorded_ch_names, self.stim_channel)

    def _describe_channels(self, info: mne.Info) -> ChannelInfo:
        return ChannelInfo.from_info(info, self._make_channel_options())

    def _open_target(
        self,
        recordings: Inputs,
        config: PreprocessingConfig,
        labels: LabelFiles | None,
        needs_cues: bool,
    ) -> list[Run]:
        target = open_target(
            recordings,
            config,
            self._make_channel_options(),
            tasks=list_task_names(self.task),
            labels=labels,
            needs_cues=needs_cues,
        )
        if self.verbose:
            print(f"Decoding:\n{target.description}", file=sys.stderr, flush=True)
        return target.runs

    def _decode_runs(
        self, runs: list[Run], config: PreprocessingConfig, learn: bool
    ) -> pd.DataFrame:
        problems = ProblemLog(len(runs))
        results = []
        with self._open_transaction():
            for run in runs:
                self._set_session(run.session)
                epochs = self._extract_epochs(run, config, problems)
                trials = decode_trials(self.pipeline_, epochs.cues, epochs.X, learn)
                results.append((run.name, trials))
        problems.emit_warnings()
        table = make_trial_table(results, self.classes_)
        if message := describe_low_accuracy(table):
            emit_warning(message)
        return table

    def _extract_epochs(
        self, run: Run, config: PreprocessingConfig, problems: ProblemLog
    ) -> RunEpochs:
        amplitude = self._estimate_amplitude()
        [filtered] = filter_run(run, config, expected_amplitude=amplitude)
        epochs = filtered.extract_epochs()
        problems.add_problems(
            run.name, list_epoching_problems(filtered, epochs, is_training=False)
        )
        return epochs

    def _load_session(
        self, recordings: Inputs, events: Mapping[Any, str] | None
    ) -> tuple[AdaptivePipeline, FloatArray, list[str]]:
        """Return a copy of the pipeline for one session, and its trials and labels."""
        decoder, config = self._copy_for_prediction(), self._make_config(events)
        runs = self._open_target(recordings, config, None, needs_cues=True)
        if not all(a.session.is_continued_by(b.session) for a, b in pairwise(runs)):
            names = format_list(dict.fromkeys(run.session.name for run in runs))
            raise ValueError(f"Expected one session; the recordings have {names}.")
        decoder._set_session(runs[0].session)
        problems = ProblemLog(len(runs))
        parts = [decoder._extract_epochs(run, config, problems) for run in runs]
        problems.emit_warnings()
        labels = [cue.name for part in parts for cue in part.cues]
        trials = stack_trials((part.X for part in parts), len(labels))
        return decoder.pipeline_, attach_metadata(trials), labels

    def _make_stream(
        self,
        channel_info: ChannelInfo,
        config: PreprocessingConfig,
        free: bool,
        learn: bool,
    ) -> Stream:
        control = self._get_control() if free else None
        return Stream(
            self.pipeline_,
            CausalPreprocessor(config, channel_info),
            expected_amplitude=self._estimate_amplitude(),
            learn=learn,
            control=control,
            threshold=self.expected_control()["threshold"] if free else math.inf,
        )

    def _set_session(self, session: Session) -> None:
        if not self._session.is_continued_by(session):
            self.new_session()
        self._session = session

    def _estimate_amplitude(self) -> float:
        """Return the median channel amplitude in the alignment's reference covariance."""
        alignment = self.pipeline_[0]
        if (
            not getattr(alignment, "n_seen_", 0)
            or alignment.reference_ is alignment.source_reference_
        ):
            return DEFAULT_AMPLITUDE
        return math.sqrt(np.median(alignment.reference_.diagonal())) or DEFAULT_AMPLITUDE

    def _list_bad_channels(self) -> list[str]:
        # status would also compute the drift, with two eigendecompositions.
        steps = nested.list_adaptive_steps(self.pipeline_)
        names = (name for step in steps for name in getattr(step, "bad_channels_", ()))
        return list(dict.fromkeys(names))

    def _get_pipelines(self) -> list[AdaptivePipeline]:
        check_fitted(self)
        if self._control is None:
            return [self.pipeline_]
        return [self.pipeline_, self._control.detector]

    def _open_transaction(self) -> AbstractContextManager[None]:
        """Lock the decoder and its steps, and roll them back if the block raises."""
        pipelines = self._get_pipelines()
        steps = [
            step for pipeline in pipelines for step in nested.list_estimators(pipeline)
        ]
        return open_transaction(self, *steps)

    def _copy_for_prediction(self) -> Self:
        """Return a copy with an independent cued pipeline, and no detector."""
        with self._open_transaction():
            decoder = copy.copy(self)
            decoder.pipeline_ = copy.deepcopy(self.pipeline_)
            decoder._control = None
        return decoder
