"""Cross-subject evaluation, with progress and checkpoints."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bttadg_sk.evaluation.folds import predict_held_out
    from bttadg_sk.evaluation.scores import score_subjects, summary
    from bttadg_sk.evaluation.study import Study, load_study

__all__ = ["Study", "load_study", "predict_held_out", "score_subjects", "summary"]


def __getattr__(name: str) -> Any:
    # A participant's report needs none of these modules, which are slow to import.
    if name in __all__:
        for module_name in ("study", "folds", "scores"):
            module = importlib.import_module(f"{__name__}.{module_name}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
