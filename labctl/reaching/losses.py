"""Where a recorded marker was hidden or frozen, as opposed to a hand that rests.

A session takes every position at the origin, and every repeated one, for a lost marker. Tables are rounded or
synthetic, so a resting hand gives both. Here the session's rules name the suspects, and the path beside them decides.
"""

import math

import numpy as np

from labctl.eeg.artefacts import runs
from labctl.reaching.hand import Trace
from labctl.streams.layouts import unseen

_MOVING_M_S = 0.05
_MOVING_SHARE = 0.25  # of the peak speed, in a movement so slow that this is less
_RESTING_M_S = 0.01  # however slow the movement
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 0.03, 0.25
_BLURS_PER_WINDOW, _WINDOWS_PER_MOVEMENT = 8, 6  # both at peak speed
_COARSEST_M = 0.02  # no tracker rounds or jitters by more, however few positions a table has
_DIAGONAL = 1.74  # of a cube, rounded up

BEFORE, AFTER = -1, 1


class Track:
    """Two or more positions in metres, at rising times in seconds."""

    def __init__(self, times: np.ndarray, positions: np.ndarray) -> None:
        self.times, self.positions = times, positions
        self.rounding, noise = _rounding_and_noise(positions)
        self.blur = max(self.rounding, noise)
        """How far rounding and noise alone can move a position."""
        peak = _length(self.at(times + _SHORTEST_WINDOW_S) - positions).max() / _SHORTEST_WINDOW_S
        # A slow hand, or a coarse table, takes longer to show motion above the blur.
        # Yet the window must stay short beside the movement.
        extent = _length(np.ptp(positions, axis=0))
        distance = min(_BLURS_PER_WINDOW * self.blur, extent / _WINDOWS_PER_MOVEMENT)
        seconds = np.clip(distance / max(peak, _RESTING_M_S), _SHORTEST_WINDOW_S, _LONGEST_WINDOW_S)
        interval = float(np.median(np.diff(times)))
        self.window = interval * max(1, math.ceil(round(seconds / interval, 3)))
        """The time over which motion is judged: a whole number of samples."""
        self.moving_speed = float(np.clip(_MOVING_SHARE * peak, _RESTING_M_S, _MOVING_M_S))
        """The speed above which the hand is not at rest."""

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.stack([np.interp(times, self.times, axis) for axis in self.positions.T], axis=-1)

    def speed(self, rows: np.ndarray, side: int, window: np.ndarray | float) -> np.ndarray:
        """Return the hand's speed at `rows`, as the path on one side of them shows it. A jump counts as speed."""
        near = self.at(self.times[rows] + side * window)
        far = self.at(self.times[rows] + side * 2 * window)
        # The blur is counted in favour of rest.
        near_speed = (_length(near - self.positions[rows]) - self.blur) / window
        far_speed = (_length(far - near) + self.blur) / window
        # Carry the trend on to the row itself: a hand that brakes hard is fast nearby, yet arrives at rest.
        return near_speed + (near_speed - far_speed) / 2

    def is_moving(self, row: int, side: int) -> bool:
        return bool(self.speed(np.array([row]), side, self.window)[0] > self.moving_speed)


def hidden_rows(times: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Mark the rows that `unseen` does, except where the hand's own path leads to the origin."""
    hidden = unseen(positions)
    if (~hidden).sum() < 2:
        return hidden
    track = Track(times[~hidden], positions[~hidden])
    at_origin = (positions == 0).all(axis=1)
    firsts, lasts = _runs(at_origin)
    reached = _leads_to_origin(track, times[firsts], BEFORE) & _leads_to_origin(track, times[lasts], AFTER)
    return hidden & ~_within(firsts[reached], lasts[reached], len(times))


def frozen_rows(times: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Mark the repeats of a position that the hand moves into at speed, or jumps out of. No row may be hidden."""
    track = Track(times, positions)
    _, cleaned = Trace(1).clean(times, positions[:, np.newaxis])
    repeated = np.isnan(cleaned[:, 0, 0])
    first_repeats, lasts = _runs(repeated)
    firsts = first_repeats - 1

    fresh = np.flatnonzero(~repeated)
    previous_rows = fresh[np.maximum(fresh.searchsorted(firsts) - 1, 0)]
    next_rows = np.minimum(lasts + 1, len(times) - 1)
    speed_in = _speed_across(track, firsts, previous_rows, BEFORE)
    speed_out = _speed_across(track, lasts, next_rows, AFTER)
    speed = np.maximum(speed_in, speed_out)

    # A moving hand also repeats a rounded position, until it has covered the next step of the rounding.
    beyond_rounding = speed * (times[lasts] - times[firsts]) > track.blur
    frozen = (speed > track.moving_speed) & beyond_rounding
    return _within(first_repeats[frozen], lasts[frozen], len(times))


def _speed_across(track: Track, rows: np.ndarray, neighbours: np.ndarray, side: int) -> np.ndarray:
    """Return the speed at `rows`, whose nearest other positions on that side were measured at `neighbours`."""
    intervals = np.abs(track.times[neighbours] - track.times[rows])
    # In a longer gap the hand had time to stop or set off, so it says nothing against a rest.
    telling = (intervals > 0) & (intervals <= 2 * track.window)
    path_speed = track.speed(rows, side, np.maximum(intervals, track.window))
    # A hand that lands on a table stops within milliseconds, which only its very last step shows.
    steps = _length(track.positions[neighbours] - track.positions[rows]) - track.rounding
    step_speed = np.divide(steps, intervals, out=np.zeros_like(steps), where=telling)
    return np.minimum(path_speed, step_speed)


def _leads_to_origin(track: Track, times: np.ndarray, side: int) -> np.ndarray:
    """Mark the `times` at which the path on one side, if carried on, would be at the origin."""
    rows = track.times.searchsorted(times) - (side == BEFORE)
    no_path = (rows < 0) | (rows == len(track.times))
    rows = rows.clip(0, len(track.times) - 1)
    nearest = track.positions[rows]
    velocity = (nearest - track.at(track.times[rows] + side * track.window)) / track.window
    step = velocity * np.abs(times - track.times[rows])[:, np.newaxis]
    # The hand may take anything from none of that step to twice as much.
    return no_path | (_length(nearest + step) <= _length(step) + 2 * track.blur)


def _rounding_and_noise(positions: np.ndarray) -> tuple[float, float]:
    """Return how far each can move a position."""
    steps = np.diff(positions, axis=0)
    steps = steps[steps.any(axis=1)]
    if len(steps) < 2:
        return 0.0, 0.0
    # The smallest step is the rounding along one axis, and all three can tip over at once.
    rounding = _DIAGONAL * _length(steps).min()
    # A hand's steps change slowly, so what differs from one to the next is noise.
    noise = np.median(_length(np.diff(steps, axis=0)))
    return min(float(rounding), _COARSEST_M), min(float(noise), _COARSEST_M)


def _runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the last index of each run of True."""
    firsts, ends = np.array(runs(mask), int).reshape(-1, 2).T
    return firsts, ends - 1


def _within(firsts: np.ndarray, lasts: np.ndarray, length: int) -> np.ndarray:
    """Return the mask that has these runs."""
    mask = np.zeros(length, bool)
    for first, last in zip(firsts, lasts, strict=True):
        mask[first : last + 1] = True
    return mask


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=-1)
