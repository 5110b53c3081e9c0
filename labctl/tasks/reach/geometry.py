"""Directions in the level plane. Seen from above, 0 degrees is to the right and 90 is straight ahead."""

import numpy as np

LEVEL = [0, 2]
"""Of right, up and forward, the axes that lie in that plane."""


def apart(places: np.ndarray, other: np.ndarray, *, flat: bool) -> np.ndarray:
    """Return the distance of each of ``(n, 3)`` places from another. If `flat`, height plays no part."""
    offset = (places - other)[:, LEVEL] if flat else places - other
    return np.sqrt(np.einsum("ij,ij->i", offset, offset))


def turned(place: np.ndarray, home: np.ndarray, degrees: float) -> np.ndarray:
    """Return a place turned anticlockwise round home."""
    if not degrees:
        return place
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    right, up, forward = place - home
    return home + np.array([cos * right - sin * forward, up, sin * right + cos * forward])


def angle_between(step: np.ndarray, reference: np.ndarray) -> float:
    """Return by how much a step points anticlockwise of another, from -180 to 180."""
    return float(np.angle(complex(*step[LEVEL]) * complex(*reference[LEVEL]).conjugate(), deg=True))
