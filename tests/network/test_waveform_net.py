import torch
from numpy.testing import assert_allclose

from tests.reference import published_method


def test_waveform_net_equals_convolutions(trained, data):
    ea, net = trained["paper"]["ea"], trained["paper"]["net"]
    aligned = ea.transform(data.new[:5])
    logits = published_method.ReferenceNetwork(net.module_)(torch.tensor(aligned).float())
    expected = logits.softmax(dim=1)[..., :: net.module_.stride].detach()
    assert_allclose(net.transform(aligned), expected, atol=1e-5)
