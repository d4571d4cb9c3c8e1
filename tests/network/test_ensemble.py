import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.networks import EEGNet
from bttadg_sk import load


class LogPower(torch.nn.Module):
    def __init__(self, n_classes=2):
        super().__init__()
        self.readout = torch.nn.Conv1d(9, n_classes, 1)

    def forward(self, X):
        return self.readout((torch.nn.functional.avg_pool1d(X**2, 64) + 1e-3).log())


def test_custom_module_is_copied_trained_and_saved(train, data, tmp_path):
    module = LogPower()
    start = module.readout.weight.detach().clone()
    pipe = train(net__module=module)
    assert pipe.score(data.new, data.new_y) > 0.65
    assert torch.equal(module.readout.weight, start)
    pipe.save(tmp_path / "model")
    with pytest.raises(ValueError, match="module="):
        load(tmp_path / "model")
    loaded = load(tmp_path / "model", module=LogPower())
    assert_array_equal(loaded.predict_proba(data.new), pipe.predict_proba(data.new))
    with pytest.raises(ValueError, match="module must return logits"):
        train(net__module=LogPower(n_classes=3))


def test_trained_module_is_used_without_training(train, data):
    module = EEGNet(9, 384, 2, data.sfreq).eval()
    pipe = train(net__module=module, net__max_epochs=0)
    logits = module(torch.tensor(pipe["ea"].transform(data.new)).float())
    assert_allclose(
        pipe[:2].predict_proba(data.new), logits.softmax(dim=1).detach(), atol=1e-5
    )
