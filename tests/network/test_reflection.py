import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bttadg_sk import make_bttadg_pipeline
from bttadg_sk._network.training_set import make_training_set
from bttadg_sk._utils import features
from bttadg_sk._utils.trials import validate_source_trials
from bttadg_sk.datasets import make_motor_imagery


@pytest.mark.parametrize(
    ("classes", "mirrored"),
    [
        (["left_hand", "right_hand", "feet"], ["feet", "right_hand", "left_hand"]),
        (["right_hand", "feet"], None),
        (["feet", "tongue"], ["feet", "tongue"]),
    ],
)
def test_reflection_permutes_classes_by_task(classes, mirrored):
    data = make_motor_imagery(n_subjects=9, classes=classes, n_channels=3, random_state=0)
    pipe = make_bttadg_pipeline(data.sfreq, data.ch_names, net__max_epochs=1)
    found = pipe.fit(data.X, data.y, subjects=data.subjects)["net"].mirrored_classes_
    assert_array_equal(found, mirrored)


def find_class_permutation(amplitudes, seed):
    """Each row has a class's amplitudes at C3, Cz and C4; three subjects have 15 each."""
    labels = np.tile(np.arange(len(amplitudes)), 45)
    X = np.random.default_rng(seed).normal(size=(len(labels), 3, 256))
    subjects = np.arange(3).repeat(len(labels) // 3)
    batch = validate_source_trials(
        X * np.array(amplitudes)[labels, :, None], 128, ["C3", "Cz", "C4"], subjects
    )
    reflection = make_training_set(
        batch, labels, features.TrialTiming(256, 128), 3, mirror=True
    ).reflection
    return reflection and reflection.classes.tolist()


@pytest.mark.parametrize("others", [[], [[1, 0.5, 1]]], ids=["alone", "beside the feet"])
def test_reflection_rarely_cancels_weak_contrast(others):
    """That would cancel all that tells them apart."""
    hands = [[1, 1, 0.995], [0.995, 1, 1]]
    found = [find_class_permutation(hands + others, seed) for seed in range(100)]
    assert sum(classes is not None and classes[0] == 0 for classes in found) <= 3


def test_reflection_is_an_involution():
    amplitudes = [[1, 1, 1]] * 3 + [[1, 0.5, 1]]
    found = [
        classes
        for seed in range(100)
        if (classes := find_class_permutation(amplitudes, seed))
    ]
    assert found
    assert all(np.take(classes, classes).tolist() == [0, 1, 2, 3] for classes in found)
