import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal


def test_fit_accepts_any_label_values(pipe, train, data):
    numbered = train(y=np.where(data.y == "left_hand", -7, 769))
    assert_array_equal(
        numbered.predict(data.new) == 769, pipe.predict(data.new) == "right_hand"
    )


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
@pytest.mark.parametrize("container", [list, pd.Series, lambda y: np.array(y, object)])
def test_missing_labels_are_located(pipe, data, missing, container):
    y = container([*data.y[:5], missing, *data.y[6:40]])
    for call in (pipe.fit, pipe.partial_fit):
        with pytest.raises(ValueError, match=r"Labels are missing.*trial 5"):
            call(data.X[:40], y)
