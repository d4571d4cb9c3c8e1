"""The traces and the head map of the signal check."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import signal

from bttadg_sk._io.channels import ChannelInfo
from bttadg_sk._io.units import estimate_raw_gain
from bttadg_sk._utils.array_types import FloatArray
from bttadg_sk.decoder.montage import make_montage
from bttadg_sk.decoder.receiver import Chunk
from bttadg_sk.decoder.signal_check import check_signal

type Message = dict[str, object]

_TRACE_BAND_HZ = (1, 40)
_MIN_TRACE_SFREQ = 120
# All in seconds of signal.
_TRACE_INTERVAL = 0.06
_CHECK_INTERVAL = 0.5
_CHECK_WINDOW = 3.0
_MIN_CHECK_WINDOW = 1.0


class SignalMonitor:
    """Converts an amplifier's samples to the page's messages, in microvolts."""

    def __init__(self, channel_info: ChannelInfo) -> None:
        self._sfreq = sfreq = channel_info.sfreq
        names = channel_info.data_channels
        self._picks = list(map(channel_info.ch_names.index, names))
        self._step = max(math.floor(sfreq / _MIN_TRACE_SFREQ), 1)
        points = make_montage(names, channel_info).project_positions()
        self.layout: Message = {
            "trace_sfreq": sfreq / self._step,
            "channels": [
                {"name": name, "position": None if np.isnan(xy).any() else xy.tolist()}
                for name, xy in zip(names, points)
            ],
        }
        low, high = _TRACE_BAND_HZ
        band = (low, min(high, 0.45 * sfreq))
        self._sos = signal.butter(4, band, "bandpass", fs=sfreq, output="sos")
        self.clear_samples()

    def clear_samples(self) -> None:
        """Start afresh, after a time in which no samples were pushed."""
        self._pending = self._window = np.empty((len(self._picks), 0))
        self._filter_state: FloatArray | None = None
        self._gain: float | None = None
        self._n_unchecked = 0

    def push(self, chunks: Sequence[Chunk]) -> list[Message]:
        if not chunks:
            return []
        samples = np.hstack([chunk.samples[self._picks] for chunk in chunks])
        n_window = round(_CHECK_WINDOW * self._sfreq)
        self._window = np.hstack([self._window, samples])[:, -n_window:]
        self._pending = np.hstack([self._pending, samples])[:, -n_window:]
        self._n_unchecked += samples.shape[1]
        messages = []
        if (
            self._n_unchecked >= _CHECK_INTERVAL * self._sfreq
            and self._window.shape[1] >= _MIN_CHECK_WINDOW * self._sfreq
        ):
            messages.append(self._check_channels())
        if self._gain and self._pending.shape[1] >= _TRACE_INTERVAL * self._sfreq:
            messages.append(self._make_traces(self._gain))
        return messages

    def _check_channels(self) -> Message:
        self._n_unchecked = 0
        self._gain = estimate_raw_gain(self._window, self._sfreq)
        check = check_signal(self._gain * self._window, self._sfreq)
        return {"type": "check", "statuses": check.statuses}

    def _make_traces(self, gain: float) -> Message:
        n_samples = self._pending.shape[1] // self._step * self._step
        samples, self._pending = np.hsplit(self._pending, [n_samples])
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
        if self._filter_state is None:
            # The steady state of the DC offset, which would otherwise ring for seconds.
            offsets = np.median(samples, axis=1, keepdims=True)
            self._filter_state = signal.sosfilt_zi(self._sos)[:, None] * offsets
        filtered, self._filter_state = signal.sosfilt(
            self._sos, samples, zi=self._filter_state
        )
        microvolts = np.nan_to_num(1e6 * gain * filtered[:, :: self._step]).round(1)
        return {"type": "traces", "samples": microvolts.tolist()}
