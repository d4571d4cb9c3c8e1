"""Motor-imagery decoding that adapts to a new person without labels or gradients."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bttadg_sk._alignment.estimator import EuclideanAlignment as EuclideanAlignment
    from bttadg_sk._calibration.estimator import GMMBayesCalibrator as GMMBayesCalibrator
    from bttadg_sk._dirichlet import DirichletProjector as DirichletProjector
    from bttadg_sk._network.estimator import (
        SincAdaptNetClassifier as SincAdaptNetClassifier,
    )
    from bttadg_sk._network.sliding_window import (
        SlidingWindowClassifier as SlidingWindowClassifier,
    )
    from bttadg_sk.decoder.decoder import Decoder as Decoder
    from bttadg_sk.loading import load as load
    from bttadg_sk.model_selection import LeaveOneSubjectOut as LeaveOneSubjectOut
    from bttadg_sk.model_selection import search_thresholds as search_thresholds
    from bttadg_sk.pipeline import AdaptivePipeline as AdaptivePipeline
    from bttadg_sk.pipeline import make_bttadg_pipeline as make_bttadg_pipeline

__version__ = "0.3.0"

# Each name's module is loaded at its first use, so that --help doesn't wait for torch.
_MODULES = {
    "AdaptivePipeline": "pipeline",
    "Decoder": "decoder.decoder",
    "DirichletProjector": "_dirichlet",
    "EuclideanAlignment": "_alignment.estimator",
    "GMMBayesCalibrator": "_calibration.estimator",
    "LeaveOneSubjectOut": "model_selection",
    "SincAdaptNetClassifier": "_network.estimator",
    "SlidingWindowClassifier": "_network.sliding_window",
    "load": "loading",
    "make_bttadg_pipeline": "pipeline",
    "search_thresholds": "model_selection",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
