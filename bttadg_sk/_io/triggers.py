"""Finding the cues on a stimulus channel, in a file or in chunks of any size."""

import numpy as np

from bttadg_sk._io.runs import Cue
from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray

# BioSemi stores the amplifier's status in the higher bits.
_CODE_MASK = 0xFFFF
# A parallel port has eight lines. Buttons and unconnected inputs use the bits above.
_PORT_MASK = 0xFF
# The lines of a port switch within this time of one another.
_MAX_TRANSITION_SECONDS = 0.02
# Bits that are added to a held code for at most this long are a pulse, as from a button.
# A longer change is a state of its own.
_MAX_PULSE_SECONDS = 2.0
# MNE scales a channel that is declared in microvolts, so all its codes are below this.
_MAX_MICROVOLT_CODE = 0.1
# Codes change on fewer than this fraction of the samples, after an initial allowance.
_MAX_CHANGE_FRACTION = 0.25
_MAX_INITIAL_CHANGES = 16


class TriggerDetector:
    """Converts the samples of one stimulus channel to cues.

    A cue is the onset of a nonzero code, as in `mne.find_events`. These are no cues:

    - the code that the channel starts with, whose onset is unknown;
    - a code that appears briefly while the lines switch between two others;
    - the return to a held code, after a pulse on other lines.

    Attributes are rebound and never mutated, so a shallow copy is a full snapshot.
    """

    def __init__(self, sfreq: float, has_integer_scale: bool = False) -> None:
        #: False as long as the values could be codes that were scaled to microvolts.
        self.has_integer_scale = has_integer_scale
        self._sfreq = sfreq
        self._max_transition = max(round(_MAX_TRANSITION_SECONDS * sfreq), 1)
        self._n_samples = 0
        self._n_changes = 0
        self._last_microvolts = 0.0
        self._initial_code = 0
        # The latest code and its first sample, and whether it is yet to be judged.
        self._code = 0
        self._onset = 0
        self._is_pending = False
        # The last accepted code with its first sample, after those whose bits it holds.
        self._held: tuple[tuple[int, int], ...] = ()

    def push(self, values: FloatArray) -> list[Cue]:
        """Return the cues that ``values`` confirm, at most 20 ms after their onsets."""
        if not len(values):
            return []
        codes = self._convert_to_codes(values)
        if not self._n_samples:
            self._initial_code = self._code = int(codes[0])
            self._held = ((self._code, 0),)
        cues = []
        for index in np.flatnonzero(np.diff(codes, prepend=self._code)).tolist():
            onset, code = self._n_samples + index, int(codes[index])
            if self._is_pending and not self._is_transition(code, onset):
                cues += self._accept_code()
            self._code, self._onset, self._is_pending = code, onset, True
        self._n_samples += len(codes)
        if self._n_samples - self._onset > self._max_transition:
            cues += self.finish()
        return cues

    def finish(self) -> list[Cue]:
        """Return the cue that still awaits confirmation, at the end of a recording."""
        return self._accept_code() if self._is_pending else []

    def _detect_integer_scale(self, values: FloatArray) -> BoolArray:
        """Return a mask of the samples from which the channel can't be in microvolts."""
        if self.has_integer_scale:
            return np.ones(len(values), bool)
        microvolts = np.rint(1e6 * values)
        n_changes = self._n_changes + np.cumsum(
            np.diff(microvolts, prepend=self._last_microvolts) != 0
        )
        n_samples = self._n_samples + np.arange(len(values))
        # Noise on an unused input would otherwise give every small code.
        is_noise = n_changes > _MAX_CHANGE_FRACTION * n_samples + _MAX_INITIAL_CHANGES
        mask = np.logical_or.accumulate(
            is_noise | (np.abs(values) >= _MAX_MICROVOLT_CODE)
        )
        self.has_integer_scale = bool(mask[-1])
        self._n_changes, self._last_microvolts = int(n_changes[-1]), microvolts[-1]
        return mask

    def _convert_to_codes(self, values: FloatArray) -> IntArray:
        is_valid = np.abs(values) < 2**32
        values = np.where(is_valid, values, 0).astype(float)
        scaled = np.where(self._detect_integer_scale(values), values, 1e6 * values)
        codes = np.append(self._code, np.rint(scaled).astype(np.int64) & _CODE_MASK)
        # A lost sample repeats the last code, so that a gap doesn't split a pulse.
        last_valid = np.maximum.accumulate(is_valid * np.arange(1, len(codes)))
        return codes[last_valid]

    def _is_transition(self, next_code: int, next_onset: int) -> bool:
        """Test whether the latest code is brief, with each bit as before or as after."""
        previous_code = self._held[-1][0]
        differing_bits = (self._code ^ previous_code) & (self._code ^ next_code)
        return next_onset - self._onset <= self._max_transition and not differing_bits

    def _accept_code(self) -> list[Cue]:
        code, onset = self._code, self._onset
        previous_code, previous_onset = self._held[-1]
        is_pulse = onset - previous_onset <= _MAX_PULSE_SECONDS * self._sfreq
        held_codes = [held_code for held_code, _ in self._held]
        # The codes whose bits all remain set.
        remaining = tuple(item for item in self._held if item[0] & ~code == 0)
        self._held = (*(item for item in remaining if item[0] != code), (code, onset))
        self._is_pending = False
        if code in (0, previous_code) or (code in held_codes and is_pulse):
            return []
        if is_pulse and any(previous_code ^ held == code for held in held_codes):
            # The code began while other bits were set, which have now been cleared.
            onset = previous_onset
        idle_bits = self._initial_code & ~_PORT_MASK
        has_idle_bits = idle_bits and code & ~_PORT_MASK == idle_bits
        alias = str(code & _PORT_MASK) if has_idle_bits else ""
        return [Cue(onset / self._sfreq, str(code), alias=alias)]


def find_trigger_cues(values: FloatArray, sfreq: float) -> list[Cue]:
    """Return the cues of a whole stimulus channel."""
    # Unlike a stream, a file shows its scale before the first cue is needed.
    probe = TriggerDetector(sfreq)
    probe._convert_to_codes(values)
    detector = TriggerDetector(sfreq, probe.has_integer_scale)
    return detector.push(values) + detector.finish()
