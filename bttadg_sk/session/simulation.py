"""A simulated participant, who streams EEG over LSL and responds to the cues."""

import os
import threading
import uuid
from collections.abc import Sequence

import mne
import numpy as np
from scipy import fft, signal

from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk._utils.validation import check_option
from bttadg_sk.datasets._simulator import (
    _ERD_CHANNELS,
    _MOTOR_CHANNELS,
    _generate_colored_noise,
    _SubjectModel,
)
from bttadg_sk.decoder.decoder import Decoder
from bttadg_sk.decoder.inlets import lsl
from bttadg_sk.decoder.montage import make_montage
from bttadg_sk.session.runs import FREE_CONTROL

STREAM_NAME = "Simulated participant"

_CH_NAMES = "F3 Fz F4 FC3 FCz FC4 C5 C3 Cz C4 C6 CP3 CPz CP4 P3 Pz P4".split()  # noqa: SIM905
_SFREQ = 128.0
_N_SOURCE_SUBJECTS = 4
_N_SOURCE_TRIALS = 32
_VOLTS_PER_UNIT = 8e-6
_SENSOR_NOISE = 0.3
# The standard deviation of a source's log amplitude from one segment to the next.
_AMPLITUDE_VARIATION = 0.1
# All subjects are good performers: imagery lowers a rhythm's amplitude by this fraction.
_ERD_DEPTH = 0.6
# The last channel picks up the mains, so that the signal check has something to show.
_MAINS_HZ = 50
_MAINS_VOLTS = 80e-6
# All in seconds.
_SEGMENT_SECONDS = 4.0
_ERD_TIME_CONSTANT = 0.3
_TASK_SECONDS = 4.0
_FREE_REST_SECONDS = 6.0
_CHUNK_SECONDS = 0.02

_LOCAL_LSL_CONFIG = """
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
MachineAddresses = {127.0.0.1}
[lab]
KnownPeers = {127.0.0.1}
[log]
level = -3
"""


def restrict_lsl_to_computer() -> None:
    """Keep simulated cues and commands off the lab's network, unless LSLAPICFG is set."""
    if "LSLAPICFG" not in os.environ:
        lsl.set_config_content(_LOCAL_LSL_CONFIG)


class SimulatedSubject:
    """One subject of `make_motor_imagery`'s model, as a continuous signal."""

    def __init__(self, ch_names: Sequence[str], sfreq: float, seed: int) -> None:
        positions = make_montage(ch_names).positions
        if np.isnan(positions).any():
            raise ValueError(
                "--simulate needs channels of the 10-05 system; the model has "
                f"{', '.join(ch_names)}."
            )
        self._rng = np.random.default_rng(seed)
        self._n_times = 2 * round(_SEGMENT_SECONDS * sfreq)
        model = _SubjectModel(
            self._rng,
            positions,
            make_montage(_MOTOR_CHANNELS).positions,
            fft.rfftfreq(self._n_times, 1 / sfreq),
        )
        # The rows are the sources, and then each sensor's noise.
        spectra = model.spectra
        self._spectra = np.vstack([spectra, spectra[[-1] * len(ch_names)]])
        self._mixing = np.hstack([model.mixing, _SENSOR_NOISE * np.eye(len(ch_names))])
        self._sources = np.empty((len(self._spectra), 0))
        self._overlap = np.hsplit(self._generate_segment(), 2)[1]
        self._decay = np.exp(-1 / (_ERD_TIME_CONSTANT * sfreq))
        self._erd_state = np.zeros((len(_MOTOR_CHANNELS), 1))

    def generate_samples(self, n_samples: int, imagery: str | None) -> FloatArray:
        """Return the next samples in volts, during a class's imagery or at rest."""
        while self._sources.shape[1] < n_samples:
            first_half, second_half = np.hsplit(self._generate_segment(), 2)
            self._sources = np.hstack([self._sources, self._overlap + first_half])
            self._overlap = second_half
        sources, self._sources = np.hsplit(self._sources, [n_samples])
        is_active = np.isin(_MOTOR_CHANNELS, _ERD_CHANNELS.get(imagery or "", []))
        erd, self._erd_state = signal.lfilter(
            [1 - self._decay],
            [1, -self._decay],
            np.repeat(is_active[:, None], n_samples, axis=1).astype(float),
            zi=self._erd_state,
        )
        sources[: len(erd)] *= 1 - _ERD_DEPTH * erd
        return _VOLTS_PER_UNIT * self._mixing @ sources

    def _generate_segment(self) -> FloatArray:
        """Return noise under a window that keeps its variance in an overlap by half."""
        noise = _generate_colored_noise(self._rng, 1, self._spectra, self._n_times)[0]
        gains = np.exp(self._rng.normal(0, _AMPLITUDE_VARIATION, (len(noise), 1)))
        return gains * noise * signal.windows.cosine(self._n_times)


def train_simulated_decoder(classes: Sequence[str]) -> Decoder:
    """Train on other simulated subjects than the participant, with rest."""
    _check_classes(classes)
    n_times = round(_TASK_SECONDS * _SFREQ)
    info = mne.create_info(_CH_NAMES, _SFREQ, "eeg")
    recordings = []
    for seed in range(1, _N_SOURCE_SUBJECTS + 1):
        subject = SimulatedSubject(_CH_NAMES, _SFREQ, seed)
        labels = np.random.default_rng(seed).permutation(
            np.resize(classes, _N_SOURCE_TRIALS)
        )
        names = [name for label in labels.tolist() for name in ("rest", label)] + ["rest"]
        samples = np.hstack([subject.generate_samples(n_times, name) for name in names])
        annotations = mne.Annotations(
            _TASK_SECONDS * np.arange(len(names)), _TASK_SECONDS, names
        )
        raw = mne.io.RawArray(samples, info, verbose="error")
        recordings.append(raw.set_annotations(annotations))
    decoder = Decoder(classes=list(classes), rest="rest")
    return decoder.fit(recordings, subjects=range(len(recordings)))


def _check_classes(classes: Sequence[str]) -> None:
    for name in classes:
        check_option("With --simulate, each class", name, tuple(_ERD_CHANNELS))


class SimulatedAmplifier:
    """Streams the participant's EEG in real time, until it is closed."""

    def __init__(
        self, ch_names: Sequence[str], sfreq: float, classes: Sequence[str]
    ) -> None:
        _check_classes(classes)
        self.source_id = f"simulated-{uuid.uuid4().hex[:8]}"
        self._sfreq = sfreq
        self._classes = list(classes)
        self._subject = SimulatedSubject(ch_names, sfreq, seed=0)
        stream_info = lsl.StreamInfo(
            STREAM_NAME, "EEG", len(ch_names), sfreq, "float32", self.source_id
        )
        stream_info.set_channel_names(list(ch_names))
        self._outlet = lsl.StreamOutlet(stream_info)
        self._marker = Cue(0, "")
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._stream_samples, daemon=True)
        self._thread.start()

    def handle_marker(self, marker: Cue) -> None:
        self._marker = marker

    def get_imagery(self, timestamp: float) -> str | None:
        """Return the imagined class: the cue's, or in free control each in turn."""
        marker = self._marker
        elapsed = timestamp - marker.time
        if marker.name == FREE_CONTROL:
            cycle, seconds = divmod(elapsed, _FREE_REST_SECONDS + _TASK_SECONDS)
            if seconds > _FREE_REST_SECONDS:
                return self._classes[int(cycle) % len(self._classes)]
        elif marker.name in self._classes and elapsed < marker.duration:
            return marker.name
        return None

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join()
        del self._outlet

    def _stream_samples(self) -> None:
        start_time = lsl.local_clock()
        n_sent = 0
        while not self._is_closed.wait(_CHUNK_SECONDS):
            now = lsl.local_clock()
            times = np.arange(n_sent, int((now - start_time) * self._sfreq)) / self._sfreq
            # mne-lsl warns of a chunk with one sample.
            if len(times) > 1:
                samples = self._subject.generate_samples(
                    len(times), self.get_imagery(now)
                )
                samples[-1] += _MAINS_VOLTS * np.sin(2 * np.pi * _MAINS_HZ * times)
                self._outlet.push_chunk(samples.T.astype(np.float32), start_time + times)
                n_sent += len(times)
