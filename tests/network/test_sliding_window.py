from numpy.testing import assert_array_equal
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bttadg_sk import SlidingWindowClassifier


def test_sliding_window_gives_trajectory_for_any_classifier(train, data):
    chain = make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression())
    pipe = train(net=SlidingWindowClassifier(chain))
    assert pipe[:2].transform(data.new).shape == (80, 2, 5)
    assert pipe.score(data.new, data.new_y) > 0.65
    assert_array_equal(pipe.adapt(0 * data.new[:1]), 0.5)
