"""The key table of the saved format, which maps each saved key to an attribute.

The keys belong to the format, and the attributes to the code. Renaming an attribute
changes only the right-hand side here. A new attribute whose default describes the
existing files goes in ``OPTIONAL_KEYS``. Any other change needs a new format version, a
migration, and a file in ``tests/models``.
"""

from typing import Any

from sklearn.mixture import GaussianMixture

from bttadg_sk._alignment.estimator import AlignmentState, EuclideanAlignment
from bttadg_sk._alignment.reference import Reference
from bttadg_sk._calibration.concentration import ConcentrationWeighting
from bttadg_sk._calibration.estimator import CalibratorState, GMMBayesCalibrator
from bttadg_sk._calibration.memory_bank import MemoryBank, MemoryBankGMM
from bttadg_sk._calibration.online_bayes import OnlineBayesModel
from bttadg_sk._calibration.self_training import PseudoLabelBank, PseudoLabelRegression
from bttadg_sk._calibration.session import SessionState
from bttadg_sk._calibration.source import SourceModel
from bttadg_sk._calibration.subject import SubjectState
from bttadg_sk._calibration.subject_head import SubjectHead
from bttadg_sk._dirichlet import DirichletProjector
from bttadg_sk._network.estimator import SincAdaptNetClassifier
from bttadg_sk._network.heads import LinearHeads
from bttadg_sk._network.ridge import LinearMap
from bttadg_sk._network.sinc import Architecture
from bttadg_sk._quality.change_detection import ChangeDetector
from bttadg_sk._quality.channels import ChannelState
from bttadg_sk._quality.screening import CovarianceModel, RecordingState
from bttadg_sk._quality.source import SourceStatistics
from bttadg_sk._utils.batch import TrialBatch

type KeyTable = dict[str, tuple[type[Any], dict[str, str]]]

#: The keys that a file may lack. Their attributes then take their defaults.
OPTIONAL_KEYS = frozenset({"has_several_subjects", "pseudo_labels"})


def _map_keys(unchanged: str = "", **attributes: str) -> dict[str, str]:
    """Return the keys in ``unchanged``, which equal their attributes, and the others."""
    return {key: key for key in unchanged.split()} | attributes


_SIGNAL_STEP_KEYS = _map_keys(
    sfreq="sfreq_",
    ch_names="ch_names_",
    tmin="tmin_",
    n_times="n_times_",
    n_features_in="n_features_in_",
)

#: The fitted attributes of each step. Its parameters are saved under their public names.
STEPS: KeyTable = {
    "EuclideanAlignment": (
        EuclideanAlignment,
        _SIGNAL_STEP_KEYS
        | _map_keys(
            source_reference="source_reference_", source="_source", state="_state"
        ),
    ),
    "SincAdaptNetClassifier": (
        SincAdaptNetClassifier,
        _SIGNAL_STEP_KEYS
        | _map_keys(
            classes="classes_",
            class_covariances="class_covariances_",
            mirrored_classes="mirrored_classes_",
            architecture="_architecture",
            amplitude="_amplitude",
            gain="_gain",
            decimation_factor="_decimation_factor",
            heads="_heads",
            stacking_weights="_stacking_weights",
        ),
    ),
    "DirichletProjector": (DirichletProjector, {}),
    "GMMBayesCalibrator": (
        GMMBayesCalibrator,
        _map_keys(
            n_features_in="n_features_in_",
            classes="classes_",
            source="_source",
            state="_state",
            previous_state="_previous_state",
            last_batch="_saved_last_batch",
        ),
    ),
}

#: The objects inside those attributes. Each is saved with its name under "type".
RECORDS: KeyTable = {
    "alignment_state": (
        AlignmentState,
        _map_keys(
            "reference recording bad_channel_mask warned_channel_mask "
            "n_seen n_rejected n_filtered"
        ),
    ),
    "reference": (
        Reference,
        _map_keys("covariance weight source_weight whitener staleness"),
    ),
    "source_statistics": (
        SourceStatistics,
        _map_keys(
            "covariance log_power baseline baseline_std bridge_threshold spectrum pattern"
        ),
    ),
    "recording_state": (
        RecordingState,
        _map_keys("covariance log_power channels detector model staleness"),
    ),
    "covariance_model": (
        CovarianceModel,
        _map_keys("covariance precision compatibility"),
    ),
    "channel_state": (
        ChannelState,
        _map_keys(
            "baseline variance n_good_trials log_gain bad_probability "
            "fault_count is_reported"
        ),
    ),
    "change_detector": (
        ChangeDetector,
        _map_keys("n_trials mean_log_distance statistic"),
    ),
    "architecture": (
        Architecture,
        _map_keys(
            "features n_channels n_times n_classes sfreq "
            "n_members n_spatial n_bands step max_cutoff"
        ),
    ),
    "linear_heads": (
        LinearHeads,
        _map_keys(
            "spatial_filters mean_features classifier quantifier temporal_basis "
            "pair_basis slow_classifier slow_limit"
        ),
    ),
    "linear_map": (LinearMap, _map_keys("coef intercept")),
    "calibrator_state": (CalibratorState, _map_keys("model n_seen")),
    "source_model": (
        SourceModel,
        _map_keys(
            "weighting scale separation proportion_effects between_covariance "
            "within_covariance is_aligned n_subject_features has_several_subjects"
        ),
    ),
    "concentration_weighting": (
        ConcentrationWeighting,
        _map_keys("exponent min_concentration max_concentration"),
    ),
    "online_bayes": (
        OnlineBayesModel,
        _map_keys(
            "source anchor memory_size session subject head n_accepted pseudo_labels"
        ),
    ),
    "session_state": (
        SessionState,
        _map_keys("n_trials measurement_mean feature_mean label_counts"),
    ),
    "subject_state": (SubjectState, _map_keys("weights covariance factor_probabilities")),
    "subject_head": (
        SubjectHead,
        _map_keys("covariances labels n_unfitted projection mean_features coef"),
    ),
    "pseudo_label_bank": (
        PseudoLabelBank,
        _map_keys("features logits n_unfitted regression"),
    ),
    "pseudo_label_regression": (
        PseudoLabelRegression,
        _map_keys("feature_mean logit_mean coef redundancy"),
    ),
    "memory_bank_gmm": (MemoryBankGMM, _map_keys("banks n_components memory_size")),
    "memory_bank": (MemoryBank, _map_keys("entries n_accepted mixture")),
    "gaussian_mixture": (
        GaussianMixture,
        _map_keys(
            weights="weights_",
            means="means_",
            covariances="covariances_",
            precisions_cholesky="precisions_cholesky_",
        ),
    ),
    "trial_batch": (
        TrialBatch,
        _map_keys(
            "data reliability reference_weight imbalance subject_features "
            "class_prior_evidence window_scale is_whole_trial band_covariances"
        ),
    ),
}
