"""SciPy's polyphase resampling, for samples that arrive in chunks."""

import math
from fractions import Fraction

import numpy as np
from scipy import signal

from bttadg_sk._utils.array_types import FloatArray

# Half the length of the anti-aliasing filter is its latency. It is counted in samples of
# the lower rate, and is only as long as the band needs.
_MAX_FILTER_HALF_LENGTH = 8
_KAISER_BETA = 5.0
# The width of that window's transition band, as a fraction of the lower rate, times the
# half length.
_TRANSITION_WIDTH = 1.6
_MAX_DOWNSAMPLING_FACTOR = 1000


class Resampler:
    """Resamples by ``up / down``, with an output that is independent of the chunking.

    The filter neither attenuates nor aliases into the frequencies up to ``max_freq``.
    """

    def __init__(
        self, n_channels: int, sfreq: float, new_sfreq: float, max_freq: float = math.inf
    ) -> None:
        ratio = Fraction(new_sfreq / sfreq).limit_denominator(_MAX_DOWNSAMPLING_FACTOR)
        up, down = ratio.as_integer_ratio()
        self.up = up
        self.down = down
        # The transition band may extend from max_freq to that frequency's alias.
        max_width = 1 - 2 * max_freq / min(sfreq, new_sfreq)
        half_length = math.ceil(
            _TRANSITION_WIDTH
            / max(max_width, _TRANSITION_WIDTH / _MAX_FILTER_HALF_LENGTH)
        )
        #: The filter's group delay, in output samples.
        self.delay = math.ceil(half_length * max(up, down) / down)
        self.taps = np.ones(1)
        if up != down:
            n_taps = 2 * self.delay * down + 1
            self.taps = signal.firwin(
                n_taps, 1 / max(up, down), window=("kaiser", _KAISER_BETA)
            )
            # Unequal DC gains of the phases would turn a channel's drift into a tone.
            for phase in range(up):
                self.taps[phase::up] /= self.taps[phase::up].sum()
        # The input that later outputs depend on, and the index of its first sample.
        self._history: FloatArray = np.empty((n_channels, 0))
        self._history_start = 0
        self._next_output = self.delay

    @property
    def lookahead(self) -> int:
        """The latency, in input samples."""
        return 0 if self.up == self.down else math.ceil(self.delay * self.down / self.up)

    def push(self, samples: FloatArray) -> FloatArray:
        """Return the output that a chunk of shape (n_channels, n_times) completes."""
        up, down = self.up, self.down
        if up == down:
            return samples
        history: FloatArray = np.concatenate([self._history, samples], axis=1)
        n_inputs = self._history_start + history.shape[1]
        offset = self._history_start * up // down
        start = self._next_output
        stop = max(math.ceil(n_inputs * up / down), start)
        output = signal.upfirdn(self.taps, history, up, down)
        # Dropping a multiple of `down` samples preserves the polyphase alignment.
        first_required = (stop * down - len(self.taps)) // up
        new_start = max(first_required // down * down, self._history_start)
        self._history = history[:, new_start - self._history_start :]
        self._history_start = new_start
        self._next_output = stop
        return output[:, start - offset : stop - offset]
