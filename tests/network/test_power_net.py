import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal


def test_power_net_equals_convolutions(pipe, data):
    module = pipe["net"].module_
    X = torch.tensor(np.asarray(pipe["ea"].transform(data.new[:3]))).float()
    kernels = module.sinc() / module.sinc().abs().sum(dim=1, keepdim=True)
    sources = (module.spatial @ X).flatten(0, 1)[:, None]
    power = sum(
        torch.conv1d(sources, part[:, None]).square()
        for part in (kernels.real, kernels.imag)
    )
    samples = module.stride * torch.arange(module.n_steps)[:, None] + torch.tensor(
        module.delays
    )
    log_power = (
        (power[..., samples].mean(dim=-1) + 1e-4).log().view(3, -1, module.n_steps)
    )
    normalized = module.norm(log_power).unflatten(1, (3, -1))
    logits = torch.einsum("nmft,mkf->nmkt", normalized, module.weight) + module.bias
    knots = module.time_weights[None, None]
    expected = logits * torch.nn.functional.interpolate(
        knots, module.n_steps, mode="linear"
    )
    assert_allclose(module(X).detach(), expected.detach(), atol=1e-4)


@pytest.mark.parametrize("name", ["sinc.low", "sinc.width", "spatial", "weight"])
def test_edited_weights_take_effect(pipe, data, name):
    before, parameter = (
        pipe[:2].transform(data.new),
        pipe["net"].module_.get_parameter(name),
    )
    parameter.data *= 2
    assert not np.allclose(pipe[:2].transform(data.new), before, atol=0.01)
    parameter.data /= 2
    assert_array_equal(pipe[:2].transform(data.new), before)
