"""One hand position from several markers."""

import numpy as np


def marker_offsets(markers: np.ndarray) -> np.ndarray:
    """Return each marker's usual place relative to their centre, from whole ``(n_times, n_markers, 3)``."""
    return np.median(markers - markers.mean(axis=1, keepdims=True), axis=0)


def locate(markers: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return ``(n_times, 3)``: the mean of what each visible marker says. NaN if none is visible."""
    estimates = markers - offsets
    hidden = np.isnan(estimates)
    estimates[hidden] = 0
    with np.errstate(invalid="ignore"):
        return np.einsum("tmk->tk", estimates) / np.einsum("tmk->tk", 1.0 - hidden)


class Trace:
    """The recent past of the hand's markers, in the order of their timestamps.

    A marker that repeats its last position exactly counts as hidden: real measurements are never so still.
    But a `planar` tracker's are, since a tablet or a mouse counts in whole steps.
    """

    def __init__(self, n_markers: int, *, planar: bool = False) -> None:
        self._may_stick = not planar
        self.times = np.empty(0)
        self.hand = np.empty((0, 3))
        self.horizon = -np.inf
        """The newest timestamp, whether or not the hand was visible then."""
        self._previous = np.full((1, n_markers, 3), np.nan)

    def clean(self, times: np.ndarray, markers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take the next samples: drop those out of order, and hide markers that are stuck."""
        newest = np.maximum.accumulate(np.concatenate([[self.horizon], times]))
        same = markers == np.concatenate([self._previous, markers[:-1]])
        stuck = same[:, :, :1] & same[:, :, 1:2] & same[:, :, 2:] & self._may_stick
        in_order = times > newest[:-1]
        self.horizon, self._previous = float(newest[-1]), markers[-1:]
        if in_order.all() and not stuck.any():
            return times, markers
        return times[in_order], np.where(stuck, np.nan, markers)[in_order]

    def extend(self, times: np.ndarray, hand: np.ndarray) -> None:
        """Keep the samples in which the hand was seen."""
        seen = ~np.isnan(hand[:, 0])
        self.times = np.concatenate([self.times, times[seen]])
        self.hand = np.concatenate([self.hand, hand[seen]])

    def between(self, start: float, stop: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples with ``start <= time < stop``."""
        window = slice(self.times.searchsorted(start), self.times.searchsorted(stop))
        return self.times[window], self.hand[window]

    def first_gap(self, start: float, stop: float, max_gap: float) -> float | None:
        """Return when the hand first vanished for more than `max_gap` between `start` and `stop`."""
        seen = np.concatenate([[start], self.between(start, stop)[0], [min(self.horizon, stop)]])
        too_long = np.diff(seen) > max_gap
        return float(seen[too_long.argmax()]) if too_long.any() else None

    def forget(self, before: float) -> None:
        self.times, self.hand = self.between(before)
