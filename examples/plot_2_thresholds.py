"""
Where do the thresholds matter?
===============================

``tau_conf`` and ``tau_ent`` choose the unlabelled trials that the calibrator learns from.
With more than two classes they are different gates. The data here are simulated;
:doc:`/paper` has the sensitivity on real ones.
"""

import matplotlib.pyplot as plt
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from bttadg_sk import LeaveOneSubjectOut, make_bttadg_pipeline, search_thresholds, viz
from bttadg_sk.datasets import make_motor_imagery

data = make_motor_imagery(n_subjects=4, n_trials=180, n_classes=3, random_state=0)
pipe = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0)

# %%
# The published rule, which ``anchor=0`` selects, fills its memory banks through the
# gates. So they decide whether its mixtures start within a session, and from which
# trials. The default calibrator uses them only to estimate the session's offset.
# ``search_thresholds`` trains once for each held-out subject, whatever the grid's size.
grid = {"gmm__tau_conf": [0.35, 0.5, 0.65], "gmm__tau_ent": [0.8, 0.95, 1.1]}
pipelines = {
    "The published rule": clone(pipe).set_params(gmm__anchor=0, gmm__n_components=1),
    "The default calibrator": pipe,
}
for name, pipeline in pipelines.items():
    search = search_thresholds(pipeline, grid, data.X, data.y, subjects=data.subjects)
    print(f"{name}: log loss {-search.best_score_:.3f} at {search.best_params_}")
    viz.plot_search(search).suptitle(name)
plt.show()

# %%
# A plain ``GridSearchCV`` searches any step, and trains for each setting.
search = GridSearchCV(
    pipe, {"ea__forgetting": [0, 0.05]}, cv=LeaveOneSubjectOut(), refit=False
)
with sklearn.config_context(enable_metadata_routing=True):
    search.fit(data.X, data.y, subjects=data.subjects)
print(f"{search.best_params_}: accuracy {search.best_score_:.2f}; chance is 0.33")
