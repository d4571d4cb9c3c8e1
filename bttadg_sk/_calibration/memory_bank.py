"""The published calibration: a Gaussian mixture on α for each class's memory bank."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from bttadg_sk._calibration.gates import Gates, temper_posterior
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.batch import TrialBatch
from bttadg_sk._utils.linalg import TINY

# As in the authors' code, a mixture is fitted from this many entries on.
_MIN_BANK_SIZE = 32


@dataclass(frozen=True)
class MemoryBank:
    """The latest accepted α of one class, oldest first, and their mixture."""

    entries: FloatArray
    n_accepted: int = 0
    mixture: GaussianMixture | None = None


@dataclass(frozen=True)
class MemoryBankGMM:
    """The posterior is the mixture density times the prior, once all mixtures exist."""

    banks: list[MemoryBank]
    n_components: int
    memory_size: int

    @classmethod
    def make_initial(
        cls, n_classes: int, n_components: int, memory_size: int
    ) -> MemoryBankGMM:
        """Return the model with empty banks."""
        return cls(
            [MemoryBank(np.empty((0, n_classes)))] * n_classes, n_components, memory_size
        )

    def process_trials(
        self, batch: TrialBatch, labels: IntArray | None, gates: Gates
    ) -> tuple[FloatArray, MemoryBankGMM]:
        """Return the posterior of each trial, and the model after the trials."""
        assert batch.reliability is not None
        model, posteriors = self, np.empty((len(batch), len(self.banks)))
        update_mask = batch.get_update_mask()
        for index, (alpha, prior) in enumerate(batch.data.reshape(len(batch), 2, -1)):
            reliability = batch.reliability[index]
            log_posterior = np.log(prior + TINY) + model._compute_log_likelihoods(alpha)
            posteriors[index] = posterior = temper_posterior(log_posterior, reliability)
            if not (reliability and update_mask[index]):
                continue
            if labels is not None:
                model = model._insert_entry(alpha, labels[index])
            elif gates.accept_posterior(posterior):
                model = model._insert_entry(alpha, int(posterior.argmax()))
        return posteriors, model

    def start_session(self) -> MemoryBankGMM:
        """Return the model as it is, since the banks describe the subject."""
        return self

    @property
    def n_accepted(self) -> IntArray:
        return np.array([bank.n_accepted for bank in self.banks])

    def get_mixtures(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the weights, means and covariances; the weights are 0 until a fit."""
        n_classes = len(self.banks)
        weights = np.zeros((n_classes, self.n_components))
        means = np.zeros((*weights.shape, n_classes))
        covariances = np.tile(np.eye(n_classes), (*weights.shape, 1, 1))
        for k, bank in enumerate(self.banks):
            if bank.mixture is not None:
                weights[k], means[k] = bank.mixture.weights_, bank.mixture.means_
                covariances[k] = bank.mixture.covariances_
        return weights, means, covariances

    def _compute_log_likelihoods(self, alpha: FloatArray) -> FloatArray:
        mixtures = [bank.mixture for bank in self.banks if bank.mixture is not None]
        if len(mixtures) < len(self.banks):
            return np.zeros(len(self.banks))
        return np.concatenate(
            [mixture.score_samples(alpha[None]) for mixture in mixtures]
        )

    def _insert_entry(self, alpha: FloatArray, label: int) -> MemoryBankGMM:
        bank, mixture = self.banks[label], None
        entries = np.vstack([bank.entries, alpha])[-self.memory_size :]
        min_size = max(min(_MIN_BANK_SIZE, self.memory_size), self.n_components, 2)
        if len(entries) >= min_size:
            mixture = _fit_mixture(entries, bank.mixture, self.n_components)
        banks = list(self.banks)
        banks[label] = MemoryBank(entries, bank.n_accepted + 1, mixture)
        return replace(self, banks=banks)


def _fit_mixture(
    entries: FloatArray, previous: GaussianMixture | None, n_components: int
) -> GaussianMixture:
    """Run EM from the previous solution, or from a deterministic start."""
    # The relative term keeps the covariances positive definite if α is very large.
    reg_covar = 1e-6 + 1e-14 * entries.var(axis=0).max()
    if previous is not None and previous.weights_.min() * len(entries) >= 0.5:
        weights = previous.weights_
        means = previous.means_
        covariances = previous.covariances_
    else:
        # At first, or if a component has lost its entries, start from groups of equal
        # size in the order of their concentration.
        groups = np.array_split(entries[entries.sum(axis=1).argsort()], n_components)
        weights = np.array([len(group) for group in groups]) / len(entries)
        means = np.array([group.mean(axis=0) for group in groups])
        covariances = np.array([np.cov(group.T, bias=True) for group in groups])
        covariances += reg_covar * np.eye(entries.shape[1])
    roots = np.linalg.inv(np.linalg.cholesky(covariances))
    mixture = GaussianMixture(
        n_components,
        reg_covar=reg_covar,
        weights_init=weights,
        means_init=means,
        precisions_init=roots.mT @ roots,
    )
    # The next insertion continues an unconverged fit.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mixture.fit(entries)
