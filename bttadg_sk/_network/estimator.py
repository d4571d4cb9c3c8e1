"""The ``net`` step: from aligned trials to class probabilities over time."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Literal

import joblib
import numpy as np
import torch
from sklearn.utils import check_random_state
from skorch.callbacks import Callback
from torch import nn

from bttadg_sk._network.base import TrajectoryClassifier
from bttadg_sk._network.decimation import (
    MAX_CUTOFF_HZ,
    choose_decimation_factor,
    decimate_signals,
)
from bttadg_sk._network.ensemble import ModuleEnsemble, combine_members
from bttadg_sk._network.heads import (
    HeadOutput,
    LinearHeads,
    cross_fit_heads,
    fit_stacking_weights,
)
from bttadg_sk._network.power_net import PowerNet
from bttadg_sk._network.sinc import Architecture
from bttadg_sk._network.spatial import compute_csp_filters
from bttadg_sk._network.training import TrainingConfig, seed_torch, train_module
from bttadg_sk._network.training_set import TrainingSet, make_training_set
from bttadg_sk._network.waveform_net import WaveformNet
from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray, TrialsLike
from bttadg_sk._utils.batch import TrialBatch, concatenate_batches
from bttadg_sk._utils.features import TrialTiming
from bttadg_sk._utils.linalg import compute_softmax
from bttadg_sk._utils.signals import center_signals, split_into_chunks
from bttadg_sk._utils.validation import check_number, check_option


class SincAdaptNetClassifier(TrajectoryClassifier):
    """A network that gives class probabilities at each time step of a trial.

    ``transform`` returns that trajectory, and ``predict_proba`` its mean over time.
    Neither changes any state, and each trial is decoded on its own. A flat trial
    gives uniform probabilities.

    With ``features="power"``, a linear head on the covariances in seven bands and five
    time windows adds its logits to each step. Its features pass on to the calibrator,
    which learns the subject from them.

    The network is an ensemble, and each member holds out a fold of the source subjects.
    New trials get the members' mean logit. ``fit_transform`` gives each source trial
    the output of the member that held it out, so that the calibrator is fitted on
    outputs like those for new subjects.

    Parameters
    ----------
    sfreq : float, optional
        Sampling rate in Hz, at least 40. It is required for arrays, and read from
        Epochs, also through :class:`EuclideanAlignment`.
    ch_names : list of str, optional
        Names of an array's channels, or the channels to take from Epochs.
    features : {"power", "waveform"}, default="power"
        ``"power"`` applies a linear layer to the log band power of each step, weights
        the steps by their time since the cue, and starts from CSP filters.
        ``"waveform"`` is the paper's network, which classifies each filtered sample.
    n_spatial : int, optional
        Spatial filters of each member. By default four for each class, and at most
        one more than there are channels.
    n_bands : int, default=4
        Sinc band-passes, which are applied to the output of each spatial filter.
    step : float, default=0.25
        Seconds between the steps of a trajectory.
    n_members : int, default=3
        With 1, one network is trained on all trials, and ``fit_transform`` is optimistic.
    mirror : bool, default=True
        Augment the trials by left-right channel reflection, if the channels have
        symmetric 10-05 names and the class covariances show how the classes permute.
    slow_waves : bool, default=False
        Also decode the slow cortical potentials of the first 1.5 s after the cue, which
        needs data that are high-passed at about 1 Hz. Eye movements towards the cue
        appear there too, and may be all that is decoded.
    loss : {"trial", "step"}, default="trial"
        Cross-entropy of the mean logit of a trial, or of every step.
    max_epochs : int, optional
        Passes over the trials. By default they give about ``10 * sqrt(n_trials)``
        updates, and for the default network at most about 120 for each class.
        0 uses a trained ``module`` as it is.
    batch_size : int, default=32
        Trials in an update, divided evenly between the classes.
    lr : float, default=0.01
        Adam's learning rate, or its peak.
    schedule : {"one_cycle", "constant"}, default="one_cycle"
        The schedule of the learning rate.
    weight_decay : float, default=0.0
        Adam's L2 penalty.
    module : torch.nn.Module, optional
        Replaces SincAdaptNet. It maps (n_trials, n_channels, n_times) to logits of shape
        (n_trials, n_classes, n_steps) or (n_trials, n_classes), with the classes in
        sorted order. Each member starts as a copy of it.
    callbacks : list of skorch callbacks, optional
        There is no validation split, so monitor ``"train_loss"``.
    device : str, default="cpu"
        The device for training. The default network then decodes on the CPU, and the
        others on this device. A model from :func:`load` is on the CPU.
    random_state : int, RandomState or None, default=None
        Makes a fit repeatable on one machine.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    module_ : torch.nn.Module
        The trained network. With ``features="power"``, its input is decimated by a power
        of 2 to below 200 Hz.
    net_ : skorch.NeuralNetClassifier
        The trainer, with its ``history``. :func:`load` does not restore it.
    bands_ : ndarray of shape (n_bands, 2)
        Low and high cut-offs in Hz.
    filters_, patterns_ : ndarray of shape (n_members * n_spatial, n_channels)
        Spatial filters over the aligned channels, and their activation patterns.
    class_covariances_ : ndarray of shape (n_classes, n_channels, n_channels)
        The covariance of each class in the mu and beta bands, over the aligned channels.
    mirrored_classes_ : ndarray of shape (n_classes,) or None
        The class that each becomes under reflection, or None if none was used.
    sfreq_, ch_names_, n_features_in_
        The rate, channel names and channel count that later data must match.

    References
    ----------
    Luo, Lu, Wang and Niu, "Bayesian test-time adaptation via Dirichlet feature
    projection and GMM-driven inference for motor imagery EEG decoding", ICLR, 2026.
    """

    def __init__(
        self,
        sfreq: float | None = None,
        ch_names: Sequence[str] | None = None,
        *,
        features: Literal["power", "waveform"] = "power",
        n_spatial: int | None = None,
        n_bands: int = 4,
        step: float = 0.25,
        n_members: int = 3,
        mirror: bool = True,
        slow_waves: bool = False,
        loss: Literal["trial", "step"] = "trial",
        max_epochs: int | None = None,
        batch_size: int = 32,
        lr: float = 0.01,
        schedule: Literal["one_cycle", "constant"] = "one_cycle",
        weight_decay: float = 0.0,
        module: nn.Module | None = None,
        callbacks: Sequence[Callback] | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.sfreq = sfreq
        self.ch_names = ch_names
        self.features = features
        self.n_spatial = n_spatial
        self.n_bands = n_bands
        self.step = step
        self.n_members = n_members
        self.mirror = mirror
        self.slow_waves = slow_waves
        self.loss = loss
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.lr = lr
        self.schedule = schedule
        self.weight_decay = weight_decay
        self.module = module
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        # MOABB keys its cached scores by this text, and a module's omits its weights.
        text = super().__repr__(N_CHAR_MAX)
        if not isinstance(self.module, nn.Module):
            return text
        weights = [tensor.tolist() for tensor in self.module.state_dict().values()]
        return f"{text} with weights {joblib.hash(weights)[:12]}"

    @property
    def bands_(self) -> FloatArray:
        return torch.stack(self.module_.sinc.compute_cutoffs(), dim=1).numpy(force=True)

    @property
    def filters_(self) -> FloatArray:
        return self.module_.spatial.numpy(force=True).copy()

    @property
    def patterns_(self) -> FloatArray:
        return self.filters_ @ self.class_covariances_.mean(axis=0)

    # Inference

    def _process_batch(self, X: TrialsLike, update: bool = False) -> TrialBatch:
        batch = self._validate_target(X)
        self._check_length(batch.data.shape[2])
        chunks = split_into_chunks(batch.data)
        if len(chunks) == 1:
            return self._decode_chunk(batch)
        return concatenate_batches(
            [self._decode_chunk(batch.select_trials(c)) for c in chunks]
        )

    def _decode_chunk(self, batch: TrialBatch) -> TrialBatch:
        """Return the trajectories of a chunk of trials."""
        signals, has_signal = self._prepare_signals(batch)
        if self._heads is None:
            is_whole_trial = signals.shape[2] == self._architecture.n_times
            batch = replace(batch, is_whole_trial=is_whole_trial)
            logits = combine_members(self._run_module(signals))
            return self._make_trajectories(batch, has_signal, logits, None)

        timing, n_steps = self._get_timing(), self.module_.count_steps(signals.shape[2])
        first_step = None
        if not self.module_.is_whole_trial(n_steps):
            timing = TrialTiming(signals.shape[2], timing.sfreq, is_divided=False)
            # A shorter window is noisier, so its logits shrink to stay calibrated.
            window_scale = math.sqrt(min(1, n_steps / self.module_.n_steps))
            batch = replace(batch, window_scale=window_scale, is_whole_trial=False)
            if batch.info.tmin is not None:
                delay = batch.info.tmin - (self.tmin_ or 0)
                first_step = round(delay * timing.sfreq / self.module_.stride)
        logits = combine_members(self._run_module(signals, first_step))
        head_output = self._heads.predict(signals, timing)
        sources = self._heads.spatial_filters @ signals
        batch = replace(batch, sources=sources, timing=timing)
        return self._make_trajectories(batch, has_signal, logits, head_output)

    def _prepare_signals(self, batch: TrialBatch) -> tuple[FloatArray, BoolArray]:
        """Return float32 trials at the network's rate and scale, and the signal mask."""
        signals: FloatArray
        if batch.reliability is not None and self._gain == 1:
            # Aligned trials are centered, and have unit variance.
            signals = np.require(batch.data, np.float32, ["C", "WRITEABLE"])
            has_signal = batch.reliability > 0
        else:
            signals = center_signals(batch.data)
            amplitudes = _compute_amplitudes(signals)
            has_signal = amplitudes > 0
            # Units differ by powers of 1000. Dividing by the nearest one undoes a change
            # of unit, and keeps the relative amplitude of the trial.
            ratios = np.where(has_signal, amplitudes / self._amplitude, 1)
            signals *= (self._gain / 1000 ** np.rint(np.log10(ratios) / 3))[:, None, None]
        return decimate_signals(signals, self._decimation_factor), has_signal

    def _run_module(self, signals: FloatArray, *args: int | None) -> FloatArray:
        """Return logits of shape (n_trials, n_members, n_classes, n_steps)."""
        if self.module_.training:
            self.module_.eval()
        with torch.inference_mode():
            X = torch.as_tensor(signals, device=self.module_.device)
            return self.module_(X, *args).numpy(force=True)

    def _make_trajectories(
        self,
        batch: TrialBatch,
        has_signal: BoolArray,
        logits: FloatArray,
        head_output: HeadOutput | None,
    ) -> TrialBatch:
        """Stack the logits of the network and the heads, and apply the softmax."""
        features = evidence = None
        if head_output is not None:
            n_heads = head_output.logits.shape[1]
            head_logits = self._stacking_weights[1 : 1 + n_heads] @ head_output.logits
            logits = self._stacking_weights[0] * logits + head_logits[..., None]
            features = batch.window_scale * head_output.subject_features
            evidence = head_output.class_prior_evidence
        logits *= batch.window_scale * has_signal[:, None, None]
        return replace(
            batch,
            data=compute_softmax(logits, axis=1),
            subject_features=features,
            class_prior_evidence=evidence,
        )

    def _get_timing(self) -> TrialTiming:
        n_times, sfreq = self._architecture.n_times, self._architecture.sfreq
        cue = max(-(self.tmin_ or 0), 0)
        # Trials that end within a second of the cue are timed from their start.
        return TrialTiming(n_times, sfreq, cue if cue < n_times / sfreq - 1 else 0)

    def _check_length(self, n_times: int) -> None:
        min_times = (self.module_.min_times - 1) * self._decimation_factor + 1
        if n_times < min_times:
            raise ValueError(
                f"Trials of {n_times} samples are shorter than the filters, which need "
                f"{min_times} ({min_times / self.sfreq_:.2f} s). Use a longer window, "
                "and check that the axes are (trials, channels, times)."
            )

    # Training

    def _check_parameters(self) -> None:
        check_option("features", self.features, ("power", "waveform"))
        check_option("loss", self.loss, ("trial", "step"))
        check_option("schedule", self.schedule, ("one_cycle", "constant"))
        check_option("mirror", self.mirror, (True, False))
        check_option("slow_waves", self.slow_waves, (True, False))
        if self.slow_waves and not self._is_power_net():
            raise ValueError(
                'slow_waves=True needs features="power" and module=None; the other '
                "networks read the waveform already."
            )
        check_number("n_spatial", self.n_spatial, 1, 256, integer=True, optional=True)
        check_number("n_bands", self.n_bands, 1, 256, integer=True)
        check_number("n_members", self.n_members, 1, 32, integer=True)
        check_number("step", self.step, 1e-4, 2)
        min_epochs = int(self.module is None)
        check_number(
            "max_epochs", self.max_epochs, min_epochs, integer=True, optional=True
        )
        check_number("batch_size", self.batch_size, 2, integer=True)
        check_number("lr", self.lr, 1e-12)
        check_number("weight_decay", self.weight_decay, 0)
        if not isinstance(self.module, nn.Module | None):
            raise ValueError(
                f"module must be an instance of torch.nn.Module; got {self.module!r}."
            )
        try:
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise ValueError(
                f"device={self.device!r} is not available ({error}); try 'cpu'."
            ) from None

    def _fit_batch(self, batch: TrialBatch, labels: IntArray, sfreq: float) -> TrialBatch:
        if self.module is None and sfreq < MAX_CUTOFF_HZ:
            raise ValueError(
                f"At {sfreq:g} Hz the data hold no mu or beta rhythm for SincAdaptNet, "
                f"which needs {MAX_CUTOFF_HZ:g} Hz. "
                "Use SlidingWindowClassifier or a module."
            )
        self._fit_input_scaling(batch, labels, sfreq)
        source, has_signal = self._make_training_set(batch, labels, sfreq)
        self.class_covariances_ = source.compute_class_covariances()
        self.mirrored_classes_ = (
            source.reflection and self.classes_[source.reflection.classes]
        )

        config = TrainingConfig(
            **{f.name: getattr(self, f.name) for f in fields(TrainingConfig)}
        )
        seed = check_random_state(self.random_state).randint(2**31)
        with seed_torch(seed, self.device):
            self.module_ = self._build_module()
            self._check_length(batch.data.shape[2])
            if self._is_power_net():
                self._initialize_spatial_filters(source)
            self.net_ = train_module(self.module_, source, config)
        if self._is_power_net():
            # It decodes faster on the CPU, so nothing of it needs to stay on a GPU.
            self.module_.cpu()
            self.net_.optimizer_.state.clear()

        chunks = split_into_chunks(source.signals)
        outputs = np.concatenate([self._run_module(source.signals[c]) for c in chunks])
        logits = combine_members(outputs, source.folds)
        # A flat trial takes the outputs of a neighbor, which are then set to zero.
        rows = np.maximum(has_signal.cumsum() - 1, 0)
        self._heads: LinearHeads | None = None
        self._stacking_weights: FloatArray = np.ones(1)
        head_output = None
        if self._is_power_net():
            self._heads, head_output = cross_fit_heads(source, self.slow_waves)
            base_logits = np.hstack([logits.mean(axis=2)[:, None], head_output.logits])
            self._stacking_weights = fit_stacking_weights(base_logits, source)
            head_output = head_output.select_trials(rows)
        return self._make_trajectories(batch, has_signal, logits[rows], head_output)

    def _make_training_set(
        self, batch: TrialBatch, labels: IntArray, sfreq: float
    ) -> tuple[TrainingSet, BoolArray]:
        """Choose the architecture; return the trials with a signal, and their mask."""
        signals, has_signal = self._prepare_signals(batch)
        self._architecture = self._choose_architecture(signals, sfreq)
        rows = slice(None) if has_signal.all() else has_signal
        usable = replace(batch, data=signals).select_trials(rows)
        n_members, timing = self._architecture.n_members, self._get_timing()
        source = make_training_set(usable, labels[rows], timing, n_members, self.mirror)
        return source, has_signal

    def _initialize_spatial_filters(self, source: TrainingSet) -> None:
        """Start each member from the CSP filters of its own training trials."""
        members = self.module_.spatial.data.chunk(self._architecture.n_members)
        for member, filters in enumerate(members):
            csp = compute_csp_filters(
                source.compute_class_covariances(member), source.reflection
            )
            # Any filters beyond the rank of the data stay random.
            filters[: len(csp)] = torch.from_numpy(csp[: len(filters)])

    def _fit_input_scaling(
        self, batch: TrialBatch, labels: IntArray, sfreq: float
    ) -> None:
        """Set the decimation factor, and the gain that gives trials unit amplitude."""
        chunks = (batch.data[chunk] for chunk in split_into_chunks(batch.data))
        amplitudes = np.concatenate(
            [_compute_amplitudes(center_signals(c)) for c in chunks]
        )
        usable_classes = self.classes_[labels[amplitudes > 0]]
        if flat := np.setdiff1d(self.classes_, usable_classes).tolist():
            raise ValueError(f"Every trial of the classes {flat} is flat.")
        self._amplitude = float(np.median(amplitudes[amplitudes > 0]))
        # Aligned trials have unit variance already, and a user's module expects its own.
        is_scaled = batch.reliability is not None or self.module is not None
        self._gain = 1.0 if is_scaled else 1 / self._amplitude
        self._decimation_factor = (
            choose_decimation_factor(sfreq) if self._is_power_net() else 1
        )

    def _choose_architecture(self, signals: FloatArray, sfreq: float) -> Architecture:
        _, n_channels, n_times = signals.shape
        sfreq /= self._decimation_factor
        return Architecture(
            features=self.features,
            n_channels=n_channels,
            n_times=n_times,
            n_classes=len(self.classes_),
            sfreq=sfreq,
            n_members=1 if self.max_epochs == 0 else self.n_members,
            n_spatial=self.n_spatial or min(4 * len(self.classes_), n_channels + 1),
            n_bands=self.n_bands,
            step=self.step,
            max_cutoff=min(
                sfreq / 2, MAX_CUTOFF_HZ if self._is_power_net() else math.inf
            ),
        )

    def _is_power_net(self) -> bool:
        return self.module is None and self.features == "power"

    def _build_module(self) -> Any:
        architecture = self._architecture
        if self.module is not None:
            return ModuleEnsemble(
                self.module, architecture.n_members, architecture.n_classes
            )
        module_class = PowerNet if architecture.features == "power" else WaveformNet
        return module_class(architecture)


def _compute_amplitudes(signals: FloatArray) -> FloatArray:
    """Return the root mean square of each centered trial."""
    flattened = signals.reshape(len(signals), -1)
    return np.sqrt(np.vecdot(flattened, flattened).astype(float) / flattened.shape[1])
