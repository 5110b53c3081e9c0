"""Where targets lie: on a circle round home, or anywhere in the space that a participant reaches."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from labctl.errors import InputError
from labctl.tasks.reach.geometry import LEVEL, turned
from labctl.tasks.reach.settings import Targets

LEVELS = 10
_POOL = 4000
_FAR_PERCENTILE = 90


class Target(NamedTuple):
    """Only a fixed one has an `angle`."""

    place: np.ndarray
    angle: float | None = None


class Circle:
    def __init__(self, home: np.ndarray, targets: Targets, *, seed: int, step: int) -> None:
        self.home, self._targets = home, targets
        self._key = [seed, 3, step]

    def target(self, place: int, rng: np.random.RandomState) -> Target:
        """Return the target of the trial at this `place` in its block."""
        directions = self._targets.directions
        angle = directions[_shuffled(place, len(directions), self._key)]
        on_the_right = self.home + np.array([self._targets.distance, 0, 0])
        return Target(turned(on_the_right, self.home, angle), angle)


class Workspace:
    """The convex hull of the calibration movement and the home position. A planar tracker's is flat."""

    def __init__(self, home: np.ndarray, corners: np.ndarray, *, min_distance: float, seed: int) -> None:
        self.home, self.corners, self._seed = home, corners, seed
        axes = _axes_of(corners)
        faces = ConvexHull(corners[:, axes]).equations
        # RandomState's streams never change, so that stored sessions replay under any NumPy.
        box = np.random.RandomState([seed, 0]).uniform(corners.min(axis=0), corners.max(axis=0), (_POOL, 3))
        inside = (box[:, axes] @ faces[:, :-1].T + faces[:, -1] <= 0).all(axis=1)
        self._reaches = box[inside] - home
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
            corners = points[np.sort(ConvexHull(points[:, _axes_of(points)]).vertices)]
        except QhullError:
            raise InputError("The hand was not seen to move in all directions.") from None
        return cls(home, corners, min_distance=min_distance, seed=seed)

    def target(self, place: int, rng: np.random.RandomState) -> Target:
        """Return a target for the trial at this `place` in its block.

        The distance depends on the place alone, so it is the same in every block, and each ten trials
        hold each distance once. Only the direction is drawn from `rng`.
        """
        distance = self.distances[_shuffled(place, LEVELS, [self._seed, 1])]
        # The hull is convex and holds home, so the way to any point in it lies inside it too.
        pick = rng.choice(np.flatnonzero(self._lengths >= distance))
        return Target(self.home + self._reaches[pick] * distance / self._lengths[pick])


def _axes_of(points: np.ndarray) -> list[int]:
    return [0, 1, 2] if points[:, 1].any() else LEVEL


def _shuffled(place: int, count: int, key: list[int]) -> int:
    """Return what comes at a place, if each round has each of `count` things once."""
    round, position = divmod(place, count)
    return int(np.random.RandomState([*key, round]).permutation(count)[position])
