"""One reader for each file format, and the choice among them."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import mne

from bttadg_sk._io.problems import TRUNCATION_PROBLEM, NotARecordingError
from bttadg_sk._io.protocol import parse_protocol
from bttadg_sk._io.readers import bci2000, bids, edf, openbci, trials, xdf
from bttadg_sk._io.runs import Recording, get_annotation_markers

#: The suffixes that only recordings have.
RECORDING_SUFFIXES = (
    ".ahdr", ".bdf", ".cdt", ".cnt", ".con", ".data", ".ds", ".edf", ".fif", ".fif.gz",
    ".gdf", ".lay", ".mefd", ".mff", ".nedf", ".ns3", ".nxe", ".set", ".sqd", ".vhdr",
    *xdf.SUFFIXES,
)  # fmt: skip
#: The suffixes of files that are read through another, which has the header.
COMPANION_SUFFIXES = (".amrk", ".dat", ".eeg", ".event", ".fdt", ".vmrk")

_HEADER_SUFFIXES = (".ahdr", ".lay", ".set", ".vhdr")
_DERIVED_FIF_NAME = re.compile(
    r"-(annot|ave|cov|eve|fwd|ica|inv|proj|trans)\.fif(\.gz)?$"
)
_NIHON_KOHDEN_SIGNATURES = (b"EEG-1", b"EEG-2", b"QI-403A", b"DAE-2100")
_ANT_SIGNATURES = (b"RIFF", b"RF64")
_SIGNATURE_BYTES = 4096
# MNE only warns of these signs of a truncated file.
_TRUNCATION_WARNING = re.compile(r"Invalid tag|Omitted \d+ annotation")


def is_recording(path: Path) -> bool:
    """Test whether there is a reader for ``path``, by its name and its first bytes."""
    name = path.name.lower()
    if _DERIVED_FIF_NAME.search(name):
        return False
    if name.endswith(RECORDING_SUFFIXES) or trials.is_trial_file(path):
        return True
    if name.endswith(openbci.SUFFIXES):
        return openbci.has_signature(_read_signature(path))
    if name.endswith(".dat"):
        is_curry = path.with_suffix(".dap").exists()
        return is_curry or _read_signature(path).startswith(bci2000.SIGNATURES)
    if name.endswith(".eeg"):
        return _read_signature(path).startswith(_NIHON_KOHDEN_SIGNATURES)
    return False


def describe_other_file(path: Path) -> str | None:
    """Say why a file that `is_recording` rejects is not read, if that is known."""
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return (
            "a MATLAB file has no standard layout, so it is not read as a recording. "
            "Export it as .set or .edf, or attach it as labels if it holds them"
        )
    if suffix in openbci.SUFFIXES and openbci.is_brainflow_csv(_read_signature(path)):
        return (
            "BrainFlow's CSV has no sampling rate or column names. Use the OpenBCI "
            "GUI's text file of the same session, or convert it with MNE"
        )
    if _DERIVED_FIF_NAME.search(path.name.lower()):
        return "its name marks it as one of MNE's results, not as a recording"
    if suffix == ".npz":
        return "it is a saved model, not a file of trials"
    if suffix in COMPANION_SUFFIXES and not is_companion(path):
        return "it has no known header, and no header file such as .vhdr or .set"
    return None


def is_companion(path: Path) -> bool:
    """Test whether ``path`` is read through a header file beside it."""
    return path.suffix.lower() in COMPANION_SUFFIXES and any(
        path.with_suffix(spelling).exists()
        for suffix in _HEADER_SUFFIXES
        for spelling in (suffix, suffix.upper())
    )


def read_recordings(path: Path, stim_channel: str | None) -> list[Recording]:
    """Open a file, without loading its samples if the format allows that.

    A trial file gives a recording for each session. Every failure is a ValueError that
    names its cause.
    """
    try:
        if not path.exists():
            raise ValueError("there is no such file")
        if path.is_file() and not path.stat().st_size:
            raise ValueError("the file is empty")
        if not is_recording(path) and (cause := describe_other_file(path)):
            raise NotARecordingError(cause)
        if trials.is_trial_file(path):
            return trials.make_epoched_recordings(trials.read_trial_file(path))
        with warnings.catch_warnings(record=True, action="always") as caught:
            recording = _read_continuous(path, stim_channel)
    except ValueError, ImportError:
        raise
    except OSError as error:
        raise ValueError(error.strerror if error.filename == path else error) from error
    except Exception as error:  # Each of the readers raises its own types.
        raise _make_damage_error(path, error) from error
    if any(_TRUNCATION_WARNING.match(str(warning.message)) for warning in caught):
        recording = replace(
            recording, problems=recording.problems or [TRUNCATION_PROBLEM]
        )
    return [recording]


def _read_continuous(path: Path, stim_channel: str | None) -> Recording:
    name = path.name.lower()
    with mne.use_log_level("warning"):
        if name.endswith((".edf", ".bdf")):
            recording = edf.read_edf(path, stim_channel)
        elif name.endswith(xdf.SUFFIXES):
            recording = xdf.read_xdf(path)
        elif name.endswith(openbci.SUFFIXES) and is_recording(path):
            recording = openbci.read_openbci(path)
        elif name.endswith(".dat") and not path.with_suffix(".dap").exists():
            recording = bci2000.read_bci2000(path)
        else:
            recording = _read_with_mne(path)
        return (
            bids.apply_sidecars(path, recording) if bids.is_bids_file(path) else recording
        )


def _read_with_mne(path: Path) -> Recording:
    read_raw: Callable[[Path], mne.io.BaseRaw] = mne.io.read_raw
    if path.suffix.lower() == ".cnt":
        # Two formats share the suffix, and read_raw would hide both readers' errors.
        is_ant = _read_signature(path).startswith(_ANT_SIGNATURES)
        read_raw = mne.io.read_raw_ant if is_ant else mne.io.read_raw_cnt
    elif path.suffix.lower() == ".dat":
        read_raw = mne.io.read_raw_curry
    try:
        raw = read_raw(path)
        # A header that promises more samples than the file has fails only here.
        raw.get_data(start=raw.n_times - 1)
    except FileNotFoundError as error:
        raise ValueError(f"a file that it refers to is missing: {error}") from error
    except Exception as error:  # Each of MNE's readers raises its own types.
        raise _make_damage_error(path, error) from error
    protocol = parse_protocol(raw.info["description"])
    session = protocol.date if protocol else ""
    return Recording(raw, get_annotation_markers(raw), session=session)


def _make_damage_error(path: Path, error: Exception) -> ValueError:
    text = " ".join(str(error).split())
    if "data_format" in text:
        return ValueError(
            "its header doesn't show whether a sample has 16 or 32 bits. Read it with "
            "mne.io.read_raw_cnt and its data_format parameter, and save it as FIF"
        )
    if isinstance(error, ImportError) or re.search(
        r"pip install|Unsupported|Split", text
    ):
        return ValueError(text)
    # Other types come from a reader's internals, and would only confuse.
    is_explained = isinstance(error, ValueError | OSError | RuntimeError | TypeError)
    cause = f"it is truncated, or is not a valid {path.suffix} recording"
    return ValueError(f"{cause} ({text})" if is_explained else cause)


def _read_signature(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_SIGNATURE_BYTES)
