"""The space that a participant reaches, and targets inside it."""

from typing import Self

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from labctl.errors import InputError

LEVELS = 10
_POOL = 4000
_FAR_PERCENTILE = 90


class Workspace:
    """The convex hull of the calibration movement and the home position."""

    def __init__(self, home: np.ndarray, corners: np.ndarray, *, min_distance: float, seed: int) -> None:
        self.home, self.corners, self._seed = home, corners, seed
        faces = ConvexHull(corners).equations
        # RandomState's streams never change, so that stored sessions replay under any NumPy.
        box = np.random.RandomState([seed, 0]).uniform(corners.min(axis=0), corners.max(axis=0), (_POOL, 3))
        self._reaches = box[(box @ faces[:, :3].T + faces[:, 3] <= 0).all(axis=1)] - home
        self._lengths = np.linalg.norm(self._reaches, axis=1)
        far = np.percentile(self._lengths, _FAR_PERCENTILE) if len(self._lengths) >= 100 else 0.0
        if far <= min_distance:
            raise InputError(f"The movement was too small or too flat for targets {min_distance * 100:g} cm from home.")
        self.distances = np.linspace(min_distance, far, LEVELS)

    @classmethod
    def from_movement(cls, home: np.ndarray, hand: np.ndarray, *, min_distance: float, seed: int) -> Self:
        """Fit to ``(n_times, 3)`` positions. A running median first removes the tracker's glitches."""
        groups = np.median(hand[: len(hand) // 15 * 15].reshape(-1, 15, 3), axis=1)
        points = np.vstack([groups, home])
        try:
            corners = points[np.sort(ConvexHull(points).vertices)]
        except QhullError:
            raise InputError("The hand was not seen to move in three dimensions.") from None
        return cls(home, corners, min_distance=min_distance, seed=seed)

    def target(self, place: int, rng: np.random.RandomState) -> np.ndarray:
        """Return a target for the trial at this `place` in its block.

        The distance depends on the place alone, so it is the same in every block, and each ten trials
        hold each distance once. Only the direction is drawn from `rng`.
        """
        cycle, position = divmod(place, LEVELS)
        order = np.random.RandomState([self._seed, 1, cycle]).permutation(LEVELS)
        distance = self.distances[order[position]]
        # The hull is convex and holds home, so the way to any point in it lies inside it too.
        pick = rng.choice(np.flatnonzero(self._lengths >= distance))
        return self.home + self._reaches[pick] * distance / self._lengths[pick]
