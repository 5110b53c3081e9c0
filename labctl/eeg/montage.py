"""Electrode names and positions in the 10-5 system."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np


def find_channels(wanted: Sequence[str], labels: Sequence[str]) -> dict[str, int]:
    """Return the index in `labels` of each wanted channel that is there, ignoring letter case."""
    index = {label.casefold(): position for position, label in enumerate(labels)}
    return {name: index[name.casefold()] for name in wanted if name.casefold() in index}


def mirror(label: str) -> str:
    """Return the electrode at the same place over the other hemisphere: C3 and C4, CCP3h and CCP4h."""
    match = re.fullmatch(r"([A-Za-z]+)(10|[1-9])([hH]?)", label)
    if not match:
        return label
    number = int(match[2])
    return f"{match[1]}{number + 1 if number % 2 else number - 1}{match[3]}"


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
