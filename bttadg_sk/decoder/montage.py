"""Mapping a recording's channels to a model's montage, by name or by position."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import mne
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from bttadg_sk._io.channels import ChannelInfo, has_standard_names
from bttadg_sk._utils.array_types import BoolArray, FloatArray, IntArray
from bttadg_sk._utils.channel_names import (
    STANDARD_MONTAGE,
    get_standard_labels,
    normalize_channel_names,
)
from bttadg_sk._utils.names import format_list

# The spherical head model, in meters in MNE's head coordinates.
_HEAD_CENTER = np.array([0, 0, 0.04])
_HEAD_RADIUS = 0.095
# An electrode can replace another within this distance in meters, which is that of
# neighbors in the 10-10 system.
_MAX_NEIGHBOR_DISTANCE = 0.04
# A spherical spline through fewer electrodes is unreliable.
_MIN_SPLINE_CHANNELS = 8
# The fraction of a model's channels that a recording may lack.
_MAX_MISSING_FRACTION = 0.34
# Prefixes of MNE's built-in montages whose channels are numbered.
_VENDOR_MONTAGE_PREFIXES = ("biosemi", "GSN-HydroCel")


@dataclass(frozen=True)
class Montage:
    """Channel names with their positions on the spherical head model."""

    ch_names: list[str]
    #: Shape (n_channels, 3); NaN where the position is unknown.
    positions: FloatArray

    def select_channels(self, mask: BoolArray) -> Montage:
        return Montage(np.array(self.ch_names)[mask].tolist(), self.positions[mask])

    def project_positions(self) -> FloatArray:
        """Return a top view, (n_channels, 2), with Cz at the origin and the nose at +y.

        The projection is azimuthal equidistant, with a radius of 1 at 90° from Cz.
        """
        cz = make_montage(["Cz"]).positions[0] - _HEAD_CENTER
        rotation, _ = Rotation.align_vectors([0, 0, 1], cz)
        offsets = (self.positions - _HEAD_CENTER) / _HEAD_RADIUS
        x, y, z = rotation.as_matrix() @ offsets.T
        radii = np.arccos(np.clip(z, -1, 1)) / (np.pi / 2)
        azimuths = np.arctan2(y, x)
        return radii[:, None] * np.column_stack([np.cos(azimuths), np.sin(azimuths)])


@dataclass(frozen=True)
class ChannelMap:
    """The linear map ``matrix @ samples[picks]`` from a recording to a montage."""

    picks: IntArray
    #: Shape (n_montage_channels, n_picks).
    matrix: FloatArray
    #: Masks over the montage's channels.
    is_interpolated: BoolArray
    is_missing: BoolArray
    is_marked_bad: BoolArray


def make_montage(
    ch_names: Sequence[str], channel_info: ChannelInfo | None = None
) -> Montage:
    """Locate channels by 10-05 label, else from ``channel_info``, else by vendor."""
    keys = normalize_channel_names(ch_names)
    labels = get_standard_labels(ch_names)
    standard = _load_builtin_positions(STANDARD_MONTAGE)
    recorded = channel_info.positions if channel_info else {}
    vendor = {} if recorded or any(labels) else _find_vendor_positions(keys)
    positions = np.full((len(ch_names), 3), np.nan)
    for index, (name, key, label) in enumerate(zip(ch_names, keys, labels)):
        if label in standard:
            positions[index] = standard[label]
        elif name in recorded:
            positions[index] = recorded[name]
        elif key in vendor:
            positions[index] = vendor[key]
    offsets = positions - _HEAD_CENTER
    offsets *= _HEAD_RADIUS / np.linalg.norm(offsets, axis=1, keepdims=True)
    return Montage(list(ch_names), _HEAD_CENTER + offsets)


@cache
def _load_builtin_positions(kind: str) -> dict[str, FloatArray]:
    """Return the head coordinates of an MNE montage, by lower-case channel name."""
    montage = mne.channels.make_standard_montage(kind)
    info = mne.create_info(montage.ch_names, 1.0, "eeg")
    info.set_montage(montage, verbose="error")
    return {channel["ch_name"].casefold(): channel["loc"][:3] for channel in info["chs"]}


def _find_vendor_positions(keys: Sequence[str]) -> dict[str, FloatArray]:
    for kind in mne.channels.get_builtin_montages():
        if kind.startswith(_VENDOR_MONTAGE_PREFIXES):
            positions = _load_builtin_positions(kind)
            # A vendor's montages reuse names at other positions, so all must match.
            if set(keys) - {"cz"} == set(positions) - {"cz"}:
                return positions
    return {}


def map_channels(montage: Montage, channel_info: ChannelInfo) -> ChannelMap:
    """Match the montage's channels by name, and interpolate the others if possible."""
    indices = _match_by_name(montage.ch_names, channel_info.ch_names)
    is_matched = indices >= 0
    matrix = np.zeros((len(indices), len(channel_info.ch_names)))
    matrix[is_matched, indices[is_matched]] = 1

    is_interpolated = np.zeros(len(indices), bool)
    if not is_matched.all():
        recorded = make_montage(channel_info.data_channels, channel_info)
        has_position = np.isfinite(recorded.positions[:, 0])
        is_bad = np.isin(recorded.ch_names, channel_info.bads)
        recorded = recorded.select_channels(has_position & ~is_bad)
        columns = np.array(
            [channel_info.ch_names.index(name) for name in recorded.ch_names], int
        )
        if len(columns) >= _MIN_SPLINE_CHANNELS:
            unused = recorded.select_channels(~np.isin(columns, indices))
            is_interpolated = _assign_neighbors(montage, ~is_matched, unused)
        if is_interpolated.any():
            matrix[np.ix_(is_interpolated, columns)] = _compute_spline_matrix(
                recorded.positions, montage.positions[is_interpolated]
            )

    picks = np.flatnonzero(matrix.any(axis=0))
    is_marked_bad = np.isin(channel_info.ch_names, channel_info.bads)[indices]
    return ChannelMap(
        picks,
        matrix[:, picks],
        is_interpolated,
        is_missing=~is_matched & ~is_interpolated,
        is_marked_bad=is_matched & is_marked_bad,
    )


def check_missing_channels(
    montage: Montage, channel_map: ChannelMap, channel_info: ChannelInfo
) -> None:
    """Raise ValueError if a recording lacks too many of the montage's channels."""
    if channel_map.is_missing.mean() > _MAX_MISSING_FRACTION:
        missing = montage.select_channels(channel_map.is_missing).ch_names
        advice = "Rename its channels, or train for its montage with --like."
        if not has_standard_names(channel_info.data_channels):
            advice = "Give the names of its EEG channels, in order, with --ch-names."
        raise ValueError(
            f"The recording lacks {len(missing)} of the model's {len(montage.ch_names)} "
            f"channels, and at most {_MAX_MISSING_FRACTION:.0%} may be missing: "
            f"{', '.join(missing)}. It has {format_list(channel_info.ch_names)}. {advice}"
        )


def _match_by_name(ch_names: list[str], recorded_names: list[str]) -> IntArray:
    """Return the index of each channel in ``recorded_names``, or -1."""

    def make_keys(names: list[str]) -> list[tuple[str, str | None]]:
        # The standard label distinguishes BioSemi's C3 from that of the 10-05 system.
        return list(zip(normalize_channel_names(names), get_standard_labels(names)))

    indices = {key: index for index, key in enumerate(make_keys(recorded_names))}
    return np.array([indices.get(key, -1) for key in make_keys(ch_names)])


def _assign_neighbors(
    montage: Montage, is_unmatched: BoolArray, unused: Montage
) -> BoolArray:
    """Return a mask of the unmatched channels that get an unused electrode nearby.

    The assignment is one-to-one, so that interpolation keeps the data at full rank.
    """
    distances = np.nan_to_num(cdist(montage.positions, unused.positions), nan=np.inf)
    scores = np.maximum(_MAX_NEIGHBOR_DISTANCE - distances, 0) * is_unmatched[:, None]
    rows, columns = linear_sum_assignment(scores, maximize=True)
    is_assigned = np.zeros(len(is_unmatched), bool)
    is_assigned[rows] = scores[rows, columns] > 0
    return is_assigned


def _compute_spline_matrix(
    source_positions: FloatArray, target_positions: FloatArray
) -> FloatArray:
    """Return MNE's spherical-spline interpolation, of shape (n_targets, n_sources)."""
    n_sources = len(source_positions)
    stacked = np.vstack([source_positions, target_positions])
    positions = {str(index): position for index, position in enumerate(stacked)}
    info = mne.create_info(list(positions), 1.0, "eeg")
    montage = mne.channels.make_dig_montage(positions, coord_frame="head")
    info.set_montage(montage, verbose="error")
    info["bads"] = info.ch_names[n_sources:]
    # The responses to a unit impulse on each source channel are the matrix's columns.
    impulses = mne.io.RawArray(np.eye(len(positions), n_sources), info, verbose="error")
    impulses.interpolate_bads(origin=_HEAD_CENTER, verbose="error")
    return impulses.get_data()[n_sources:]
