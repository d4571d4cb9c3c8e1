"""
What did the network learn?
===========================

Imagining a hand desynchronizes the mu and beta rhythms over the opposite motor cortex,
so the left hand should show near C4 and the right hand near C3.
"""

import matplotlib.pyplot as plt
import mne
from moabb.datasets import PhysionetMI
from moabb.paradigms import LeftRightImagery

from bttadg_sk import make_bttadg_pipeline, viz

mne.set_log_level("error")
dataset = PhysionetMI(subjects=[7])
epochs, y, metadata = LeftRightImagery().get_data(dataset, return_epochs=True)

# %%
# The subject's first two runs are the training set, and the third is the new stream.
is_test = (metadata["run"] == metadata["run"].iloc[-1]).to_numpy()
pipe = make_bttadg_pipeline(random_state=0).fit(epochs[~is_test], y[~is_test])
viz.plot_patterns(pipe)
viz.plot_bands(pipe)

# %%
# One trial becomes a trajectory, the trajectory becomes α, and α a posterior.
viz.plot_trajectory(pipe, epochs[is_test], trial=-1)
viz.plot_alpha(pipe, epochs[is_test], y[is_test])
print(f"Accuracy {pipe.score(epochs[is_test], y[is_test]):.2f}; chance is 0.5")
plt.show()
