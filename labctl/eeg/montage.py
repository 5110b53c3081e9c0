"""Electrode positions in the 10-5 system."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from labctl.eeg.names import identify

if TYPE_CHECKING:
    import mne

HEAD_RADIUS_M = 0.095


@cache
def _standard() -> dict[str, np.ndarray]:
    import mne

    montage = mne.channels.make_standard_montage("spherical_1005")
    places = montage.get_positions()["ch_pos"]
    return {name: place / np.linalg.norm(place) for name, place in places.items()}


def positions(labels: Sequence[str]) -> dict[str, np.ndarray]:
    """Return unit vectors (right, front, up) for those of `labels` that have a standard place."""
    places, sites = _standard(), zip(labels, identify(labels), strict=True)
    return {label: places[site.electrode] for label, site in sites if site.electrode and site.electrode in places}


def for_mne(labels: Sequence[str]) -> mne.channels.DigMontage | None:
    """Return the same on a head of usual size, or None if no label has a place."""
    import mne

    places = {label: HEAD_RADIUS_M * place for label, place in positions(labels).items()}
    return mne.channels.make_dig_montage(places, coord_frame="head") if places else None


def flat_positions(labels: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the same seen from above, nose up, with the head's equator at radius 1."""
    return {
        label: np.arccos(np.clip(z, -1, 1)) / (np.pi / 2) * np.array([x, y]) / max(np.hypot(x, y), 1e-9)
        for label, (x, y, z) in positions(labels).items()
    }
