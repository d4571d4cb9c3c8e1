"""
How does it compare with pyriemann, in MOABB?
=============================================

The pipeline goes into MOABB's evaluations like any other, beside stock pyriemann
pipelines. Three subjects keep the download small, but two of these show almost no motor
rhythm, so every method is near chance. List more subjects for a real comparison, or see
:doc:`/results`.
"""

import tempfile

import matplotlib.pyplot as plt
import mne
from moabb.datasets import PhysionetMI
from moabb.evaluations import CrossSubjectEvaluation, WithinSessionEvaluation
from moabb.paradigms import LeftRightImagery
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bttadg_sk import make_bttadg_pipeline, viz

mne.set_log_level("error")

# %%
# pyriemann needs arrays, which carry neither a sampling rate nor channel names. So the
# paradigm and the pipeline are given the same ones.
channels = ["FC3", "FCz", "FC4", "C5", "C3", "C1", "Cz", "C2", "C4", "C6", "CP3", "CP4"]
paradigm = LeftRightImagery(channels=channels)
dataset = PhysionetMI(subjects=[5, 6, 7])
pipelines = {
    "MDM": make_pipeline(Covariances("oas"), MDM()),
    "tangent space": make_pipeline(
        Covariances("oas"), TangentSpace(), LogisticRegression()
    ),
    "BTTA-DG": make_bttadg_pipeline(160, channels, random_state=0),
}

# %%
# The first evaluation trains on the other subjects, and the second on other trials of the
# same session. The score is the area under the ROC curve, for which chance is 50%.
for evaluation in (CrossSubjectEvaluation, WithinSessionEvaluation):
    with tempfile.TemporaryDirectory() as directory:
        study = evaluation(paradigm, [dataset], hdf5_path=directory, random_state=0)
        results = study.process(pipelines)
    figure = viz.plot_scores(results, value="score")
    figure.suptitle(evaluation.__name__)
plt.show()
