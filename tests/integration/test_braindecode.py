from importlib.util import find_spec

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from benchmarks.networks import ARCHITECTURES
from bttadg_sk import make_bttadg_pipeline

pytestmark = pytest.mark.skipif(
    find_spec("braindecode") is None, reason="needs the braindecode extra"
)


@pytest.mark.parametrize("name", ["ShallowFBCSPNet", "ATCNet"])
def test_braindecode_model_serves_as_the_backbone(name):
    # The class halves one channel's amplitude, which a few dozen updates can learn.
    rng = np.random.default_rng(0)
    y = rng.permuted(np.tile([0, 1], (4, 16)), axis=1).ravel()
    X = rng.normal(size=(len(y), 3, 128))
    X[np.arange(len(y)), y] /= 2
    torch.manual_seed(0)
    module = ARCHITECTURES[name](3, 128, 2, 62.5, reordered=False)
    pipe = make_bttadg_pipeline(
        62.5, random_state=0, net__module=module, net__n_members=2
    )
    pipe.set_params(net__max_epochs=15, net__batch_size=16)
    pipe.fit(X[:96], y[:96], subjects=np.arange(96) // 32)

    replayed = pipe.predict_proba(X[96:])
    assert np.mean(replayed.argmax(axis=1) == y[96:]) > 0.8
    # Dropout or batch statistics at inference would make the two differ.
    adapted = np.vstack([pipe.adapt(trial[None]) for trial in X[96:106]])
    assert_allclose(adapted, replayed[:10], atol=1e-4)


@pytest.mark.parametrize("name", ["ShallowFBCSPNet", "ATCNet"])
def test_reordered_layers_change_no_training_output(name):
    X, outputs = 10 * torch.randn(8, 5, 250), []
    for reordered in (False, True):
        torch.manual_seed(0)
        net = ARCHITECTURES[name](5, 250, 2, 125.0, reordered=reordered).train()
        outputs.append(net(X).detach())
    assert_allclose(*outputs, atol=1e-3)
