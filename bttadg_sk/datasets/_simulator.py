"""A seeded simulator of motor-imagery EEG."""

from collections.abc import Sequence

import mne
import numpy as np
from scipy import fft
from sklearn.utils import Bunch, check_random_state

from bttadg_sk._utils.array_types import BoolArray, FloatArray
from bttadg_sk._utils.channel_names import STANDARD_MONTAGE
from bttadg_sk._utils.validation import check_number, check_option

# The electrodes above each class's event-related desynchronization (ERD).
_ERD_CHANNELS = {
    "left_hand": ["C4"],
    "right_hand": ["C3"],
    "feet": ["Cz"],
    "tongue": ["C5", "C6"],
}
_MOTOR_CHANNELS = ["C3", "C4", "Cz", "C5", "C6"]
_SOURCE_WIDTH_METERS = 0.04
# Legacy aliases, earlobes and mastoids.
_EXCLUDED_CHANNELS = {"T3", "T4", "T5", "T6", "A1", "A2", "M1", "M2"}


def _select_channels(n_channels: int, positions: dict[str, FloatArray]) -> list[str]:
    """Return C3, Cz and C4, then left-right pairs of increasing distance from them."""

    def make_sort_key(name: str) -> tuple[bool, bool, float, str]:
        row = name.rstrip("0123456789zh")
        column = name[len(row) :].rstrip("h")
        is_right = column != "z" and int(column) % 2 == 0
        left_name = name.replace(column, str(int(column) - 1)) if is_right else name
        is_outside_10_10 = name.endswith("h") or len(row) > 2
        distance = float(np.linalg.norm(positions[left_name] - positions["C3"]))
        return name not in _MOTOR_CHANNELS[:3], is_outside_10_10, distance, left_name

    names = [name for name in positions if name not in _EXCLUDED_CHANNELS]
    selected = sorted(names, key=make_sort_key)[:n_channels]
    return sorted(selected, key=names.index)


def _generate_colored_noise(
    rng: np.random.Generator, n_trials: int, spectra: FloatArray, n_times: int
) -> FloatArray:
    """Return Gaussian noise of unit variance with one amplitude spectrum per source."""
    white = rng.standard_normal((n_trials, len(spectra), n_times), dtype=np.float32)
    gains = spectra / np.sqrt(np.mean(spectra**2, axis=1, keepdims=True))
    return np.asarray(fft.irfft(fft.rfft(white) * gains.astype(np.float32), n_times))


class _SubjectModel:
    """One subject's mixing matrix, source spectra and ERD depth."""

    def __init__(
        self,
        rng: np.random.Generator,
        sensor_positions: FloatArray,
        motor_positions: FloatArray,
        freqs: FloatArray,
    ) -> None:
        n_motor = len(motor_positions)
        n_background = len(sensor_positions) + 4
        background_indices = rng.integers(len(sensor_positions), size=n_background)
        positions = np.vstack([motor_positions, sensor_positions[background_indices]])
        jitter_meters = np.repeat([0.007, 0.025], [n_motor, n_background])
        positions += rng.normal(size=positions.shape) * jitter_meters[:, None]

        distances = np.linalg.norm(sensor_positions[:, None] - positions, axis=2)
        self.mixing = np.exp(-0.5 * (distances / _SOURCE_WIDTH_METERS) ** 2)
        background_power = (self.mixing[:, n_motor:] ** 2).sum(axis=1).mean()
        self.mixing[:, n_motor:] /= np.sqrt(background_power)
        self.mixing *= np.exp(rng.normal(0, 0.25, len(positions)))

        mu_hz = rng.uniform(9, 13)
        beta_hz = rng.uniform(18, 26)
        rhythm = np.exp(-0.5 * ((freqs - mu_hz) / 1.0) ** 2)
        rhythm += rng.uniform(0.2, 0.6) * np.exp(-0.5 * ((freqs - beta_hz) / 2.5) ** 2)
        pink = np.where((freqs >= 1) & (freqs <= 48), np.maximum(freqs, 4) ** -0.5, 0)
        self.spectra = np.repeat([rhythm, pink], [n_motor, n_background], axis=0)
        self.erd_depth = rng.uniform(0.25, 0.5)

    def simulate_session(
        self,
        rng: np.random.Generator,
        erd_mask: BoolArray,
        times: FloatArray,
        drift: float,
    ) -> FloatArray:
        """Return trials in microvolts; ``erd_mask`` is (n_trials, n_motor_sources)."""
        n_trials, n_motor = erd_mask.shape
        n_channels = len(self.mixing)
        sources = _generate_colored_noise(rng, n_trials, self.spectra, len(times))
        onset_ramp = np.clip((times - 0.2) / 0.4, 0, 1)
        sources[:, :n_motor] *= 1 - self.erd_depth * erd_mask[:, :, None] * onset_ramp
        sources *= np.exp(rng.normal(0, 0.2, (*sources.shape[:2], 1)))
        signals = self.mixing.astype(np.float32) @ sources
        sensor_spectra = self.spectra[[-1] * n_channels]
        signals += 0.3 * _generate_colored_noise(
            rng, n_trials, sensor_spectra, len(times)
        )
        # Channel gains differ between sessions, and drift linearly in log scale.
        log_gain, slope = rng.normal(0, [[0.3], [drift]], (2, n_channels))
        gains = np.exp(log_gain + np.linspace(0, 1, n_trials)[:, None] * slope)
        return np.asarray(8 * gains[:, :, None] * signals)


def make_motor_imagery(
    n_subjects: int = 6,
    n_trials: int = 80,
    n_classes: int = 2,
    *,
    n_sessions: int = 1,
    n_channels: int = 9,
    sfreq: float = 128.0,
    duration: float = 3.0,
    drift: float = 0.1,
    classes: Sequence[str] | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> Bunch:
    """Simulate cued motor imagery from several subjects.

    Mu and beta rhythms over the motor areas desynchronize after the cue, above 1/f noise
    from 1 to 48 Hz. Source positions, rhythm frequencies and the depth of the effect
    differ between subjects, and channel gains between and within recording sessions.

    Parameters
    ----------
    n_subjects : int, default=6
    n_trials : int, default=80
        Trials in each recording session, balanced and in random order.
    n_classes : int, default=2
        The first two to four of left hand, right hand, feet and tongue.
    n_sessions : int, default=1
    n_channels : int, default=9
        From 3 to 256 electrodes of the 10-05 system, starting over the motor areas.
    sfreq : float, default=128.0
        Sampling rate in Hz.
    duration : float, default=3.0
        Seconds in a trial, from the cue.
    drift : float, default=0.1
        Standard deviation of a channel's change in log gain over a session.
    classes : list of str, optional
        Names such as ``["right_hand", "feet"]``, in place of ``n_classes``.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    Bunch
        ``X`` (n_trials, n_channels, n_times) in microvolts, ``y`` (names), ``subjects``
        (from 1), ``sessions`` (from 0), ``ch_names`` and ``sfreq``.

    Examples
    --------
    >>> make_motor_imagery(n_subjects=2, n_trials=10, random_state=0).X.shape
    (20, 9, 384)
    """
    check_number("n_subjects", n_subjects, 1, integer=True)
    check_number("n_trials", n_trials, 1, integer=True)
    check_number("n_sessions", n_sessions, 1, integer=True)
    check_number("n_classes", n_classes, 2, 4, integer=True)
    check_number("n_channels", n_channels, 3, 256, integer=True)
    check_number("sfreq", sfreq, 64)
    check_number("duration", duration, 0.5)
    check_number("drift", drift, 0)
    names = list(_ERD_CHANNELS)[:n_classes] if classes is None else list(classes)
    for name in names:
        check_option("Each of classes", name, tuple(_ERD_CHANNELS))

    montage = mne.channels.make_standard_montage(STANDARD_MONTAGE)
    positions = montage.get_positions()["ch_pos"]
    ch_names = _select_channels(n_channels, positions)
    sensor_positions = np.array([positions[name] for name in ch_names])
    motor_positions = np.array([positions[name] for name in _MOTOR_CHANNELS])
    erd_masks = np.array(
        [np.isin(_MOTOR_CHANNELS, _ERD_CHANNELS[name]) for name in names]
    )
    times = np.arange(round(duration * sfreq)) / sfreq
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    X = np.empty((n_subjects, n_sessions, n_trials, n_channels, len(times)))
    labels = np.empty(X.shape[:3], dtype=int)
    freqs = fft.rfftfreq(len(times), 1 / sfreq)
    for subject in range(n_subjects):
        model = _SubjectModel(rng, sensor_positions, motor_positions, freqs)
        for session in range(n_sessions):
            session_labels = rng.permutation(n_trials) % len(names)
            labels[subject, session] = session_labels
            X[subject, session] = model.simulate_session(
                rng, erd_masks[session_labels], times, drift
            )
    subjects, sessions, _ = np.indices(labels.shape).reshape(3, -1)
    return Bunch(
        X=X.reshape(-1, *X.shape[3:]),
        y=np.array(names)[labels.ravel()],
        subjects=subjects + 1,
        sessions=sessions,
        ch_names=ch_names,
        sfreq=float(sfreq),
    )
