import copy
import os
import tempfile
from pathlib import Path

# Before MNE and MOABB load: no test writes the user's config or downloads anything.
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
os.environ["_MNE_FAKE_HOME_DIR"] = os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
os.environ["MNE_DATA"] = str(SHARED / "mne_data")
os.environ["MOABB_DOWNLOAD_PROVIDER"] = "upstream"
os.environ["MPLBACKEND"] = "agg"
# LSL streams stay on the loopback address.
os.environ["LSLAPICFG"] = str(Path(__file__).parents[1] / "examples" / "lsl_api.cfg")

import mne  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from bttadg_sk import Decoder, make_bttadg_pipeline  # noqa: E402
from bttadg_sk.datasets import make_motor_imagery  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
mne.set_log_level("error")


@pytest.fixture(autouse=True)
def seeded_torch():
    """A module that a test makes draws its first weights from torch's own generator."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real recordings in ../shared/data are not here")
    return SHARED


@pytest.fixture(scope="session")
def data():
    """Simulated trials: X, y and subjects are the source, new and new_y the target."""
    data = make_motor_imagery(n_subjects=7, n_trials=80, random_state=1)
    old = data.subjects < 7
    data.update(new=data.X[~old], new_y=data.y[~old])
    data.update({key: data[key][old] for key in ("X", "y", "subjects", "sessions")})
    for key in ("X", "new"):
        data[key].flags.writeable = False
    return data


@pytest.fixture(scope="session")
def train(data):
    def train(X=data.X, y=data.y, **params):
        pipe = make_bttadg_pipeline(data.sfreq, data.ch_names, random_state=0, **params)
        return pipe.fit(X, y, subjects=data.subjects[: len(y)])

    return train


@pytest.fixture(scope="session")
def trained(train):
    return {
        "default": train(),
        # Loose gates and short banks, so that the published rule acts within 80 trials.
        "paper": train(
            preset="paper",
            net__max_epochs=30,
            net__n_spatial=4,
            net__n_bands=10,
            net__lr=0.005,
            gmm__tau_conf=0.5,
            gmm__tau_ent=1,
            gmm__memory_size=12,
            gmm__n_components=2,
        ),
    }


@pytest.fixture
def pipe(trained):
    return copy.deepcopy(trained["default"])


@pytest.fixture(params=["default", "paper"])
def any_pipe(request, trained):
    return copy.deepcopy(trained[request.param])


@pytest.fixture(scope="session")
def as_epochs(data):
    def as_epochs(X, names=data.ch_names, types="eeg", sfreq=data.sfreq, **kwargs):
        return mne.EpochsArray(
            X * 1e-6, mne.create_info(list(names), sfreq, types), **kwargs
        )

    return as_epochs


EVENTS = {"T1": "left_hand", "T2": "right_hand"}


@pytest.fixture(scope="session")
def raws():
    """A continuous recording of each of seven simulated people: 30 cues, with rest."""
    # The simulator's tongue, which leaves the hand areas alone, stands in for rest.
    classes = ["left_hand", "right_hand", "tongue"]
    data = make_motor_imagery(7, 90, duration=4, drift=0, classes=classes, random_state=3)
    info, raws = mne.create_info(data.ch_names, data.sfreq, "eeg"), []
    for X, y in zip(np.split(data.X, 7), np.split(data.y, 7)):
        rows = np.ravel(
            [np.flatnonzero(y == "tongue"), np.flatnonzero(y != "tongue")[:30]], "F"
        )
        raw = mne.io.RawArray(np.hstack([*X[rows], X[0]]) * 1e-6 + 1e-4, info)
        names = [
            {"left_hand": "T1", "right_hand": "T2"}.get(label, "T0") for label in y[rows]
        ]
        raws.append(raw.set_annotations(mne.Annotations(4 * np.arange(60), 4, names)))
    return raws


@pytest.fixture(scope="session")
def fitted_decoder(raws):
    return Decoder(EVENTS, rest="T0").fit(raws[:6], subjects=range(6))


@pytest.fixture
def decoder(fitted_decoder):
    return copy.deepcopy(fitted_decoder)


@pytest.fixture
def raw(raws):
    return raws[6].copy()
