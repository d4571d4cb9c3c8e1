"""
What does each step add?
========================

The paper's ablation, on simulated data and with the default training. For the paper's
training schedule and data sets, see :doc:`/paper`.
"""

import matplotlib.pyplot as plt
import numpy as np

from bttadg_sk import make_bttadg_pipeline, viz
from bttadg_sk.datasets import make_motor_imagery

data = make_motor_imagery(n_subjects=16, random_state=0)
is_train = data.subjects <= 8


def fit_pipeline(**params):
    pipe = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0, **params)
    return pipe.fit(data.X[is_train], data.y[is_train], subjects=data.subjects[is_train])


pipe = fit_pipeline()
unaligned = fit_pipeline(ea="passthrough")


def predict_variants(X):
    projections = pipe[:3].transform(X)
    alpha, prior = np.hsplit(np.array(projections), 2)
    # A large α in proportion to the prior carries the prior and nothing else. The copy
    # keeps the metadata that the calibrator was fitted with.
    from_means = projections.copy()
    from_means[:, :2] = 1e6 * prior
    return {
        "network alone": unaligned[:2].predict_proba(X),
        "all but alignment": unaligned.predict_proba(X),
        "network and alignment": prior,
        "plus a GMM on the means": pipe["gmm"].predict_proba(from_means),
        "plus the projection, no GMM": alpha / alpha.sum(axis=1, keepdims=True),
        "all": pipe.predict_proba(X),
    }


# %%
# Each new subject is one stream. Alignment brings most of the accuracy, and the
# calibrator makes the confidence match the accuracy.
streams = [predict_variants(data.X[data.subjects == subject]) for subject in range(9, 17)]
probabilities = {
    name: np.vstack([stream[name] for stream in streams]) for name in streams[0]
}
for name, proba in probabilities.items():
    accuracy = np.mean(pipe.classes_[proba.argmax(axis=1)] == data.y[~is_train])
    print(f"{name:30}{accuracy:.3f}")

viz.plot_reliability(
    data.y[~is_train],
    {name: probabilities[name] for name in ("network and alignment", "all")},
)
plt.show()
