"""Finding copies of a recording by their content.

A copy may have been converted, cropped, joined, epoched, filtered, resampled,
re-referenced or spatially transformed. So the signal after each marker gets a
fingerprint that none of these changes, and runs are compared marker by marker.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from bttadg_sk._io.breaks import is_break
from bttadg_sk._io.runs import Run
from bttadg_sk._utils.array_types import FloatArray

_WINDOW_SECONDS = 2.0
# The Fourier bins from 8 to 28 Hz, which every copy for motor imagery retains.
_BINS = slice(16, 58)
# The distances between the bins that are compared.
_LAGS = (1, 2, 3)
# A marker that follows another this closely gets no window, which bounds their number.
_MIN_MARKER_DELAY_SECONDS = 0.25
# Spatial components below this fraction of the largest variance are rounding noise.
_MIN_VARIANCE_FRACTION = 1e-6
# Unrelated windows correlate with a standard deviation of about 0.07.
_MIN_CORRELATION = 0.5
# Fingerprints are hashed by the signs of this many values, for a search in linear time.
_HASH_BITS = 16


def compute_fingerprints(run: Run) -> FloatArray:
    """Return a unit vector for each marker that is followed by a signal.

    Its values are the phases of the inner products between neighboring Fourier bins,
    after spatial whitening. Whitening removes any linear map of the channels, and
    neighboring bins have nearly the same response to any filter.
    """
    spectra = _compute_spectra(run)
    spectra = spectra[np.isfinite(spectra).all(axis=(1, 2)) & spectra.any(axis=(1, 2))]
    if not len(spectra) or spectra.shape[2] < _BINS.stop - _BINS.start:
        return np.empty((0, 0), np.float32)
    # Equal weights keep artifacts and spectral peaks from dominating the covariance.
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + np.finfo(float).tiny
    bins = np.hstack(list(spectra))
    variances, axes = np.linalg.eigh((bins @ bins.conj().T).real)
    is_signal = variances > _MIN_VARIANCE_FRACTION * variances[-1]
    whitened = (axes[:, is_signal] / np.sqrt(variances[is_signal])).T @ spectra
    parts = []
    for lag in _LAGS:
        products = (whitened[..., :-lag].conj() * whitened[..., lag:]).sum(axis=1)
        phases = np.exp(1j * np.angle(products))
        # A transient has the same phase at all frequencies, in any recording.
        phases -= phases.mean(axis=1, keepdims=True)
        parts += [phases.real, phases.imag]
    vectors = np.hstack(parts)
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.maximum(norms, 1)).astype(np.float32)


def _compute_spectra(run: Run) -> np.ndarray:
    """Return the spectra after the markers, of shape (n_windows, n_channels, n_bins)."""
    info = run.channel_info
    picks = [info.ch_names.index(name) for name in info.data_channels]
    n_times = round(_WINDOW_SECONDS * info.sfreq)
    times = np.array(
        [cue.time for cue in run.cues if run.is_epoched or not is_break(cue.name)]
    )
    times = times[np.diff(times, prepend=-np.inf) > _MIN_MARKER_DELAY_SECONDS]
    starts = np.rint(times * info.sfreq).astype(int)
    starts = starts[(starts >= 0) & (starts + n_times < run.raw.n_times)]
    spectra = []
    block_indices = starts // run.block_size
    for block_index in np.unique(block_indices):
        block_starts = starts[block_indices == block_index]
        first, stop = block_starts[0], block_starts[-1] + n_times + 1
        # Differencing keeps drift from leaking into the band.
        block = np.diff(run.raw.get_data(picks, first, stop, verbose="error"))
        spectra += [
            np.fft.rfft(block[:, start : start + n_times])[:, _BINS].copy()
            for start in block_starts - first
        ]
    return np.array(spectra) if spectra else np.empty((0, 0, 0), complex)


class FingerprintIndex[Key: Hashable]:
    """The fingerprints of distinct runs, with locality-sensitive hashing."""

    def __init__(self) -> None:
        self._fingerprints: dict[Key, FloatArray] = {}
        self._buckets: defaultdict[int, list[tuple[Key, int]]] = defaultdict(list)

    def add_run(self, key: Key, fingerprints: FloatArray) -> None:
        self._fingerprints[key] = fingerprints
        for row, hashes in enumerate(_compute_hashes(fingerprints)):
            for value in hashes:
                self._buckets[value].append((key, row))

    def find_originals(self, fingerprints: FloatArray) -> list[Key]:
        """Return the runs that together contain most of these windows, or else none."""
        candidates: dict[Key, None] = {}
        for vector, hashes in zip(fingerprints, _compute_hashes(fingerprints)):
            for key, row in (item for h in hashes for item in self._buckets.get(h, ())):
                if self._fingerprints[key][row] @ vector > _MIN_CORRELATION:
                    candidates[key] = None
        is_contained = np.zeros(len(fingerprints), bool)
        for key in candidates:
            correlations = fingerprints @ self._fingerprints[key].T
            is_contained |= correlations.max(axis=1) > _MIN_CORRELATION
        return list(candidates) if 2 * is_contained.sum() > len(fingerprints) else []


def _compute_hashes(fingerprints: FloatArray) -> list[list[int]]:
    """Return, for each fingerprint, one hash for each group of its values."""
    n_windows, n_values = fingerprints.shape
    n_hashes = n_values // _HASH_BITS
    signs = fingerprints[:, : n_hashes * _HASH_BITS] > 0
    values = signs.reshape(n_windows, n_hashes, _HASH_BITS) @ 2 ** np.arange(_HASH_BITS)
    return (values + (np.arange(n_hashes) << _HASH_BITS)).tolist()
