from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bttadg_sk._utils.batch import attach_metadata, get_batch
from tests.reference import default_method


@pytest.mark.parametrize(("tau_conf", "tau_ent"), [(0, 9), (0.6, 0.66)])
@pytest.mark.parametrize(
    ("labelled_fraction", "imbalance"), [(0, 0.15), (0.4, 0.3), (1, 0)]
)
def test_online_bayes_model_equals_reference(
    pipe, data, tau_conf, tau_ent, labelled_fraction, imbalance
):
    gmm = pipe["gmm"].set_params(tau_conf=tau_conf, tau_ent=tau_ent, anchor=7).reset()
    reference = default_method.ReferenceCalibrator(
        gmm._source, 7, imbalance, tau_conf, tau_ent
    )
    pipe.set_params(ea__imbalance=imbalance, ea__screening=False)
    rng = np.random.default_rng(0)
    for X, y in ((data.new[:50], data.new_y[:50]), (data.X[:30], data.y[:30])):
        # The subject's head has a test of its own, and is left out here.
        batch = replace(get_batch(pipe[:3].transform(X)), sources=None)
        projections = attach_metadata(batch)
        for index, label in enumerate(y):
            is_labelled = rng.random() < labelled_fraction
            expected = reference.adapt(
                batch.data[index, :2],
                batch.class_prior_evidence[index],
                batch.subject_features[index],
                int(label == "right_hand") if is_labelled else None,
                warm_up=(index + 1) ** 2 / ((index + 1) ** 2 + 2),
            )
            actual = gmm.adapt(projections[[index]], [label] if is_labelled else None)
            assert_allclose(actual[0], expected, atol=1e-5)
        gmm.new_session()
        reference.new_session()
