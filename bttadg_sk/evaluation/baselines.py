"""The baseline methods of a study. The benchmarks use the same pyriemann baseline."""

import joblib
import numpy as np
from pyriemann.geometry.base import invsqrtm
from pyriemann.geometry.covariance import covariances
from pyriemann.geometry.geodesic import geodesic_riemann
from pyriemann.geometry.tangentspace import tangent_space
from pyriemann.spatialfilters import CSP
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from bttadg_sk._network.reflection import Reflection
from bttadg_sk._utils.array_types import FloatArray, IntArray
from bttadg_sk._utils.linalg import compute_inverse_sqrt
from bttadg_sk._utils.signals import center_signals, compute_covariances
from bttadg_sk.evaluation.study import Study

TANGENT_SPACE = "pyriemann"
CSP_LDA = "CSP and LDA"
EYE_CONTROL = "eye control"

# A fraction of the mean variance, which keeps a flat channel's logarithm finite.
_SHRINKAGE = 0.02
# The L2 penalties of the logistic regressions. On BCI Competition IV 2a, the tangent
# space loses 1 to 3 points if the two are exchanged.
_WITHIN_SUBJECT_PENALTY, _CROSS_SUBJECT_PENALTY = 1.0, 10.0
# Ocular potentials are clipped at this multiple of their median amplitude, which limits
# the influence of blinks.
_OCULAR_CLIP_LIMIT = 3.0


def compute_baseline_features(
    study: Study, n_jobs: int | None = None
) -> dict[str, FloatArray]:
    """Return the input of each baseline.

    A trial's features depend only on that trial and the earlier ones of its session, so
    they are valid in every fold.
    """
    n_trials, n_channels, _ = study.X.shape
    sessions = [
        indices for subject in study.subject_names for indices in study.streams(subject)
    ]
    vectors = np.empty((n_trials, n_channels * (n_channels + 1) // 2))
    aligned = np.empty((n_trials, n_channels, n_channels))
    results = joblib.Parallel(n_jobs, return_as="generator")(
        joblib.delayed(_compute_session_features)(np.asarray(study.X[indices]))
        for indices in sessions
    )
    for indices, session_features in zip(sessions, results, strict=True):
        vectors[indices], aligned[indices] = session_features
    features = {TANGENT_SPACE: vectors, CSP_LDA: aligned}
    if study.eyes is not None:
        potentials = np.empty(study.eyes.shape)
        for indices in sessions:
            potentials[indices] = _standardize_potentials(study.eyes[indices])
        features[EYE_CONTROL] = potentials.reshape(n_trials, -1)
    return features


def fit_baseline(
    method: str,
    features: FloatArray,
    labels: IntArray,
    subjects: IntArray,
    reflection: Reflection | None = None,
) -> Pipeline | LogisticRegression:
    """Fit the classifier for a key of :func:`compute_baseline_features`.

    Parameters
    ----------
    method : str
    features : ndarray of shape (n_trials, ...)
    labels : ndarray of shape (n_trials,)
        Class indices.
    subjects : ndarray of shape (n_trials,)
    reflection : Reflection, optional
        The symmetry by which the tangent vectors are augmented. Other methods ignore it.
    """
    if method == CSP_LDA:
        csp_lda = make_pipeline(CSP(6), LinearDiscriminantAnalysis("lsqr", "auto"))
        return csp_lda.fit(features, labels)
    penalty = _CROSS_SUBJECT_PENALTY
    if method == TANGENT_SPACE and len(np.unique(subjects)) == 1:
        penalty = _WITHIN_SUBJECT_PENALTY
    if method == TANGENT_SPACE and reflection is not None:
        features, labels = add_reflected_vectors(features, labels, reflection)
        # The loss is a sum over trials, and each trial now counts twice.
        penalty *= 2
    return LogisticRegression(alpha=penalty, max_iter=1000).fit(features, labels)


def recenter_covariances(signals: FloatArray) -> FloatArray:
    """Return each trial's covariance, whitened by the Riemannian mean of those so far.

    ``signals`` is one session, of shape (n_trials, n_channels, n_times). OAS shrinkage
    keeps the covariances positive definite if the channels have a deficient rank. A flat
    trial gives the identity, and does not enter the mean.
    """
    signals = center_signals(signals, np.float64)
    recentered = np.tile(np.eye(signals.shape[1]), (len(signals), 1, 1))
    mean = None
    for count, index in enumerate(np.flatnonzero(signals.any(axis=(1, 2))), start=1):
        cov = covariances(signals[[index]], "oas")[0]
        mean = cov if mean is None else geodesic_riemann(mean, cov, 1 / count)
        whitener = invsqrtm(mean)
        recentered[index] = whitener @ cov @ whitener
    return recentered


def compute_tangent_vectors(recentered: FloatArray) -> FloatArray:
    """Map recentered covariances to the tangent space at the identity."""
    return tangent_space(recentered, np.eye(recentered.shape[1]))


def add_reflected_vectors(
    vectors: FloatArray, labels: IntArray, reflection: Reflection
) -> tuple[FloatArray, IntArray]:
    """Append the tangent vectors and the labels of the reflected trials."""
    # A vector is the upper triangle of a symmetric matrix, so reflection permutes it.
    n_channels = len(reflection.channels)
    rows, columns = np.triu_indices(n_channels)
    entry_indices = np.empty((n_channels, n_channels), int)
    entry_indices[rows, columns] = entry_indices[columns, rows] = np.arange(len(rows))
    permutation = entry_indices[reflection.channels[rows], reflection.channels[columns]]
    return (
        np.vstack([vectors, vectors[:, permutation]]),
        np.concatenate([labels, reflection.classes[labels]]),
    )


def _compute_session_features(signals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return one session's tangent vectors, and the covariances for CSP."""
    vectors = compute_tangent_vectors(recenter_covariances(signals))
    # CSP averages covariances arithmetically, and does better at equal trial power.
    aligned = _align_covariances(compute_covariances(center_signals(signals)))
    return vectors, aligned


def _align_covariances(covs: FloatArray) -> FloatArray:
    """Normalize each covariance to unit power, and whiten it by the running mean."""
    powers = np.trace(covs, axis1=1, axis2=2)[:, None, None] / covs.shape[1]
    identity = np.eye(covs.shape[1])
    # A flat trial becomes the identity.
    covs = np.divide(covs, powers, out=covs + identity, where=powers > 0)
    means = covs.cumsum(axis=0) / np.arange(1, len(covs) + 1)[:, None, None]
    whiteners = np.array([compute_inverse_sqrt(mean, _SHRINKAGE / 2) for mean in means])
    return whiteners @ covs @ whiteners + _SHRINKAGE * identity


def _standardize_potentials(potentials: FloatArray) -> FloatArray:
    """Subtract each first sample, and divide by the running median amplitude."""
    potentials = potentials - potentials[..., :1]
    amplitudes = np.abs(potentials).mean(axis=(1, 2), dtype=float)
    scales = [np.median(amplitudes[: index + 1]) or 1 for index in range(len(amplitudes))]
    standardized = potentials / np.reshape(scales, (-1, 1, 1))
    return standardized.clip(-_OCULAR_CLIP_LIMIT, _OCULAR_CLIP_LIMIT)
