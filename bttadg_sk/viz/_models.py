"""The pipeline and the trials of a figure, from a pipeline or from a decoder."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from bttadg_sk._io.indexing import Inputs, is_recording_input
from bttadg_sk._utils.array_types import TrialsLike
from bttadg_sk._utils.validation import check_fitted
from bttadg_sk.decoder.decoder import Decoder
from bttadg_sk.pipeline import AdaptivePipeline

type Model = AdaptivePipeline | Decoder
#: The filtered trials of one session, or for a decoder also its recordings.
type SessionLike = TrialsLike | Inputs
type Events = Mapping[Any, str] | None


def get_pipeline(model: Model) -> AdaptivePipeline:
    if isinstance(model, Decoder):
        check_fitted(model)
        return model.pipeline_
    if not isinstance(model, Pipeline):
        raise TypeError(
            f"Expected a pipeline or a Decoder; got {type(model).__name__}. Open a saved "
            "model with bttadg_sk.load(path)."
        )
    return model


def resolve_session(
    model: Model, X: SessionLike, y: ArrayLike | None, events: Events
) -> tuple[AdaptivePipeline, TrialsLike, ArrayLike | None]:
    """Return the pipeline, the trials and their labels, which default to the cues'."""
    pipeline = get_pipeline(model)
    if not is_recording_input(X):
        return pipeline, X, y
    if not isinstance(model, Decoder):
        raise TypeError(
            "X is a recording, which needs a Decoder; a pipeline takes trials."
        )
    pipeline, trials, labels = model._load_session(X, events)
    return pipeline, trials, labels if y is None and all(labels) else y
