"""Training with skorch: the batches, the loss and the schedule."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import torch
from skorch import NeuralNetClassifier
from skorch.callbacks import Callback, EarlyStopping, LRScheduler
from skorch.dataset import Dataset
from torch import Tensor, nn
from torch.nn import functional
from tqdm.auto import tqdm

from bttadg_sk._network.power_net import PowerNet
from bttadg_sk._network.reflection import Reflection
from bttadg_sk._network.training_set import TrainingSet

# Updates per square root of the trial count. Half as many cost 0.2 points.
_UPDATES_PER_ROOT_TRIAL = 10
# The limit for the default network. Without it, the mean accuracy is 0.1 points higher.
_MAX_UPDATES_PER_CLASS = 120
_GENERATOR_LOCK = threading.RLock()


@dataclass(frozen=True)
class TrainingConfig:
    """The parameters of :class:`SincAdaptNetClassifier` that concern the training."""

    loss: Literal["trial", "step"]
    max_epochs: int | None
    batch_size: int
    lr: float
    schedule: Literal["one_cycle", "constant"]
    weight_decay: float
    callbacks: Sequence[Callback] | None
    device: str
    verbose: bool


def train_module(
    module: nn.Module, source: TrainingSet, config: TrainingConfig
) -> EnsembleTrainer:
    """Train ``module`` in place, and return its trainer."""
    n_trials = len(source.labels)
    n_batches = math.ceil(n_trials / config.batch_size)
    classes = np.unique(source.labels)
    n_updates = _UPDATES_PER_ROOT_TRIAL * math.sqrt(n_trials)
    if isinstance(module, PowerNet):
        n_updates = min(n_updates, _MAX_UPDATES_PER_CLASS * len(classes))
    n_epochs = config.max_epochs or max(round(n_updates / n_batches), 1)
    lr_factors = module.get_lr_factors() if isinstance(module, PowerNet) else {}
    group_lrs = {pattern: factor * config.lr for pattern, factor in lr_factors.items()}

    callbacks = [EpochProgressBar()] if config.verbose else []
    if config.schedule == "one_cycle":
        scheduler = LRScheduler(
            torch.optim.lr_scheduler.OneCycleLR,
            step_every="batch",
            event_name=None,
            max_lr=[*group_lrs.values(), config.lr],
            total_steps=n_epochs * n_batches + 1,
        )
        callbacks.append(scheduler)
    trainer = EnsembleTrainer(
        module,
        per_step_loss=config.loss == "step",
        classes=classes,
        predict_nonlinearity=average_logits,
        optimizer=torch.optim.Adam,
        optimizer__weight_decay=config.weight_decay,
        optimizer__fused=True,
        optimizer__param_groups=[(name, {"lr": lr}) for name, lr in group_lrs.items()],
        lr=config.lr,
        max_epochs=n_epochs,
        batch_size=config.batch_size,
        iterator_train=BalancedBatches,
        iterator_train__reflection=source.reflection,
        train_split=None,
        callbacks=[*callbacks, *(config.callbacks or [])],
        callbacks__print_log=None,
        callbacks__valid_acc=None,
        device=config.device,
        verbose=0,
    ).initialize()
    if config.max_epochs != 0:
        trainer.partial_fit(SourceDataset(source))
    return trainer


@contextmanager
def seed_torch(seed: int, device: str) -> Iterator[None]:
    """Seed torch's global generators, which layers draw from, and restore them later.

    Meanwhile cuDNN is deterministic, so that a seed also repeats a fit on a GPU.
    """
    is_gpu, cudnn = torch.device(device).type == "cuda", torch.backends.cudnn
    gpus = range(torch.cuda.device_count() if is_gpu else 0)
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if is_gpu:
            torch.cuda.manual_seed_all(seed)
        was_deterministic, cudnn.deterministic = cudnn.deterministic, True
        try:
            yield
        finally:
            cudnn.deterministic = was_deterministic


class SourceDataset(Dataset):
    """Source trials and their labels, with the member that holds each trial out."""

    def __init__(self, source: TrainingSet) -> None:
        super().__init__(
            torch.from_numpy(source.signals), torch.from_numpy(source.labels)
        )
        self.folds = torch.from_numpy(source.folds)


class BalancedBatches:
    """Batches with equally many trials of each class, half of them reflected.

    The evidence in one time step is so weak that a random excess of one class in the
    last batches would bias the network.
    """

    def __init__(
        self, dataset: SourceDataset, batch_size: int, reflection: Reflection | None
    ) -> None:
        self.dataset, self.reflection = dataset, reflection
        labels = dataset.y
        self.class_indices = [torch.where(labels == k)[0] for k in labels.unique()]
        self.n_batches = math.ceil(len(labels) / batch_size)
        self.n_per_class = math.ceil(
            min(batch_size, len(labels)) / len(self.class_indices)
        )

    def __iter__(self) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        n_draws, columns = self.n_batches * self.n_per_class, []
        for indices in self.class_indices:
            n_passes = math.ceil(n_draws / len(indices))
            order = torch.cat([torch.randperm(len(indices)) for _ in range(n_passes)])
            columns.append(indices[order[:n_draws]])
        reflected = slice(self.n_per_class // 2 * len(self.class_indices))
        X, n_channels = self.dataset.X, self.dataset.X.shape[1]
        batches = torch.stack(columns, dim=1).view(self.n_batches, -1)
        channels = torch.arange(n_channels).repeat(batches.shape[1], 1)
        labels = self.dataset.y[batches]
        if self.reflection is not None:
            channels[reflected] = torch.from_numpy(self.reflection.channels)
            classes = torch.from_numpy(self.reflection.classes)
            labels[:, reflected] = classes[labels[:, reflected]]
        for indices, y in zip(batches, labels):
            # One copy selects the trials and reflects their channels.
            rows = (n_channels * indices[:, None] + channels).ravel()
            signals = X.flatten(0, 1).index_select(0, rows).view(-1, *X.shape[1:])
            yield {"signals": signals, "folds": self.dataset.folds[indices]}, y


class EnsembleTrainer(NeuralNetClassifier):
    """A skorch net that trains each member on the trials that it does not hold out.

    Unlike its base class, it raises if training is interrupted or diverges.
    """

    def __init__(self, *args: Any, per_step_loss: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.per_step_loss = per_step_loss

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        """Run the module on a training batch, or on plain trials."""
        return super().infer(x["signals"] if isinstance(x, Mapping) else x, **fit_params)

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        """Return the members' summed cross-entropy, each on its own training trials."""
        logits = y_pred if self.per_step_loss else y_pred.mean(dim=3, keepdim=True)
        _, n_members, _, n_steps = logits.shape
        is_held_out = X["folds"][:, None] == torch.arange(n_members)
        targets = torch.where(is_held_out, -1, y_true[:, None]).to(logits.device)
        targets = targets[..., None].expand(-1, -1, n_steps)
        loss = functional.cross_entropy(logits.transpose(1, 2), targets, ignore_index=-1)
        if not loss.isfinite():
            raise ValueError("The training loss is not finite; try a smaller lr.")
        return n_members * loss

    def partial_fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Train for ``max_epochs``, or until a callback stops early."""
        self.notify("on_train_begin", X=X, y=y)
        try:
            self.fit_loop(X, y, **fit_params)
        except KeyboardInterrupt:
            # skorch would swallow Ctrl-C, because EarlyStopping raises the same error.
            stoppers = [c for _, c in self.callbacks_ if isinstance(c, EarlyStopping)]
            if not any(stopper.misses_ == stopper.patience for stopper in stoppers):
                raise
        finally:
            self.notify("on_train_end", X=X, y=y)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        # skorch loads with weights_only, which torch refuses for a pickled tensor. The
        # enclosing pickle could run code anyway, so only this one load is trusted.
        super().__setstate__(state | {"torch_load_kwargs": {"weights_only": False}})
        self.torch_load_kwargs = state["torch_load_kwargs"]


def average_logits(logits: Tensor) -> Tensor:
    """Return class probabilities from the mean logit over members and time steps."""
    return logits.mean(dim=(1, 3)).softmax(dim=1)


class EpochProgressBar(Callback):
    """One progress bar for the whole fit."""

    def on_train_begin(self, net: EnsembleTrainer, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=net.max_epochs, desc="Training", unit="epoch")

    def on_epoch_end(self, net: EnsembleTrainer, **kwargs: Any) -> None:
        self.bar_.set_postfix(loss=net.history[-1, "train_loss"], refresh=False)
        self.bar_.update()

    def on_train_end(self, net: EnsembleTrainer, **kwargs: Any) -> None:
        self.bar_.close()
        del self.bar_  # A bar cannot be pickled.
