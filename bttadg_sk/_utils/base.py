"""The base classes of the steps."""

from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from bttadg_sk._utils.array_types import TrialsLike
from bttadg_sk._utils.batch import RecordingInfo, TrialBatch
from bttadg_sk._utils.trials import validate_source_trials, validate_trials
from bttadg_sk._utils.validation import check_fitted, check_option


class Step(BaseEstimator):
    """An estimator whose logic is one function from batch to batch.

    The public methods convert their input to a batch, call ``_process_batch`` and return
    the resulting data. :class:`AdaptivePipeline` passes the batch on directly.
    """

    def _process_batch(self, X: TrialsLike, update: bool = False) -> TrialBatch:
        """Validate and process ``X``. Keep the new online state if ``update`` is set."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        """Raise a ValueError that names any invalid parameter."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")


class ArrayTransformerMixin(TransformerMixin):
    """A transformer whose output is always an array."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept scikit-learn's default container; a data frame cannot hold trials."""
        check_option("transform", transform, (None, "default"))
        return self


class SignalStep(Step):
    """A step that takes signals, which must match the recording info of ``fit``."""

    sfreq: float | None
    ch_names: Sequence[str] | None

    def _validate_source(self, X: TrialsLike, *groups: ArrayLike | None) -> TrialBatch:
        """Validate the input of ``fit``, with its subjects, sessions and trial ids."""
        batch = validate_source_trials(X, self.sfreq, self.ch_names, *groups)
        self.sfreq_ = batch.info.sfreq
        self.ch_names_ = batch.info.ch_names
        self.tmin_ = batch.info.tmin
        _, self.n_features_in_, self.n_times_ = batch.data.shape
        return batch

    def _validate_target(self, X: TrialsLike) -> TrialBatch:
        check_fitted(self)
        expected = RecordingInfo(self.sfreq_, self.ch_names_, self.tmin_)
        return validate_trials(X, expected, self.n_features_in_, self.n_times_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags
