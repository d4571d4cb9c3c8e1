"""BCI2000 files, with what MNE's reader ignores: channel names, gains and states."""

import re
from pathlib import Path
from urllib.parse import unquote

import mne
import numpy as np

from bttadg_sk._io.problems import TRUNCATION_PROBLEM
from bttadg_sk._io.runs import Recording
from bttadg_sk._utils.array_types import IntArray

SIGNATURES = (b"BCI2000V", b"HeaderLen")

# The cue of the stimulus presentation module, and that of the cursor task.
_CUE_STATES = ("StimulusCode", "TargetCode")
# A gain without a unit is in microvolts.
_GAIN = re.compile(r"([-+.\de]+)(muV|uV|mV|V|)")
_VOLTS = {"": 1e-6, "muV": 1e-6, "uV": 1e-6, "mV": 1e-3, "V": 1.0}
_SAMPLE_BYTES = {"int16": 2, "int32": 4, "float32": 4}


def read_bci2000(path: Path) -> Recording:
    """Read a ``.dat`` file. Each state becomes a channel."""
    with path.open("rb") as file:
        sizes = dict(re.findall(r"(\w+)=\s*(\S+)", file.readline().decode("latin1")))
        file.seek(0)
        header = file.read(int(sizes["HeaderLen"])).decode("latin1")
    # MNE would wait forever for the rest of a truncated header.
    if len(header) == path.stat().st_size:
        raise ValueError("it is truncated within its header, and has no samples")
    source = mne.io.read_raw_bci2k(path, preload=True).pick("eeg")
    n_channels = len(source.ch_names)
    names = _get_list_parameter(header, "ChannelNames")
    if len(names) != n_channels:
        names = source.ch_names
    signals = source.get_data()
    gains = list(map(_GAIN.fullmatch, _get_list_parameter(header, "SourceChGain")))
    if len(gains) == n_channels and all(gains):
        signals *= [[float(gain[1]) * _VOLTS[gain[2]]] for gain in gains if gain]

    signal_bytes = n_channels * _SAMPLE_BYTES[sizes.get("DataFormat", "int16")]
    shape = (source.n_times, signal_bytes + int(sizes["StatevectorLen"]))
    frames = np.memmap(path, np.uint8, "r", int(sizes["HeaderLen"]), shape)
    states = _decode_states(header, frames[:, signal_bytes:])
    cue_state = next((name for name in _CUE_STATES if np.any(states.get(name, 0))), None)
    # The prefix keeps states such as StimulusBegin from being taken for cues.
    names += [name if name == cue_state else f"state {name}" for name in states]
    ch_types = ["eeg"] * n_channels
    ch_types += ["stim" if name == cue_state else "misc" for name in states]
    info = mne.create_info(names, source.info["sfreq"], ch_types)
    raw = mne.io.RawArray(np.vstack([signals, *states.values()]), info)
    has_partial_sample = len(header) + frames.size < path.stat().st_size
    return Recording(raw, [], [TRUNCATION_PROBLEM] if has_partial_sample else [])


def _get_list_parameter(header: str, name: str) -> list[str]:
    match = re.search(rf"\s{name}=[ \t]*(\d+)(.*)", header)
    return list(map(unquote, match[2].split()[: int(match[1])])) if match else []


def _decode_states(header: str, state_vectors: IntArray) -> dict[str, IntArray]:
    """Decode each definition, which is a name, a length, a value, a byte and a bit."""
    bits = np.unpackbits(state_vectors.astype(np.uint8), axis=1, bitorder="little")
    states: dict[str, IntArray] = {}
    for name, length, byte, bit in re.findall(
        r"(?m)^(\w+) +(\d+) +\d+ +(\d+) +(\d+)\s*$", header
    ):
        start = 8 * int(byte) + int(bit)
        states[name] = bits[:, start : start + int(length)] @ 2 ** np.arange(int(length))
    return states
