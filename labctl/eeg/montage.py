"""Electrode positions in the 10-5 system."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from labctl.eeg.names import find_channels


@cache
def _standard() -> tuple[list[str], np.ndarray]:
    import mne

    montage = mne.channels.make_standard_montage("spherical_1005")
    places = montage.get_positions()["ch_pos"]
    return list(places), np.array([place / np.linalg.norm(place) for place in places.values()])


def positions(labels: Sequence[str]) -> dict[str, np.ndarray]:
    """Return unit vectors (right, front, up) for those of `labels` that have a standard place."""
    names, places = _standard()
    return {label: places[index] for label, index in find_channels(labels, names).items()}


def flat_positions(labels: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the same seen from above, nose up, with the head's equator at radius 1."""
    return {
        label: np.arccos(np.clip(z, -1, 1)) / (np.pi / 2) * np.array([x, y]) / max(np.hypot(x, y), 1e-9)
        for label, (x, y, z) in positions(labels).items()
    }
