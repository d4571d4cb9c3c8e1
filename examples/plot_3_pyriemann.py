"""
How do I combine it with pyriemann?
===================================

Three ways: the online alignment before a Riemannian chain, that chain as the backbone
of the calibrator, and a soft vote. The data are simulated.
"""

import matplotlib.pyplot as plt
import numpy as np
import sklearn
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from bttadg_sk import (
    AdaptivePipeline,
    EuclideanAlignment,
    LeaveOneSubjectOut,
    SlidingWindowClassifier,
    make_bttadg_pipeline,
)
from bttadg_sk.datasets import make_motor_imagery

data = make_motor_imagery(n_subjects=4, random_state=0)
riemann = make_pipeline(Covariances(), TangentSpace(), LogisticRegression())
aligned = AdaptivePipeline([("ea", EuclideanAlignment()), ("riemann", riemann)])
bttadg = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0)
models = {
    "pyriemann alone": AdaptivePipeline([("riemann", riemann)]),
    "ea, then pyriemann": aligned,
    "pyriemann as the backbone": make_bttadg_pipeline(
        data.sfreq, net=SlidingWindowClassifier(riemann, window=2)
    ),
    "soft vote": VotingClassifier(
        [("riemann", aligned), ("bttadg", bttadg)], voting="soft"
    ),
}

# %%
# Metadata routing passes ``subjects`` to the splitter and to each step that requests it.
with sklearn.config_context(enable_metadata_routing=True):
    scores = {
        name: cross_val_score(
            model,
            data.X,
            data.y,
            cv=LeaveOneSubjectOut(),
            params={"subjects": data.subjects},
        )
        for name, model in models.items()
    }

_, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.barh(list(scores), [100 * np.mean(values) for values in scores.values()])
ax.axvline(50, color="black", linestyle=":")
ax.set(xlabel="Accuracy on held-out subjects (%); chance is dotted")
plt.show()
