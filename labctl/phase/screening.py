"""Tell whether a window of signal holds an artefact, by the standards of a rest. It needs only NumPy.

A window is cut into blocks of 20 ms, counting back from its newest sample, and gives three measures:

- *swing*, from the lowest mean of a block to the highest. Blinks, steps and decaying offsets show here, and mains
  hum does not, since a block averages it out.
- *roughness*, the mean change from one sample to the next in the roughest block. Pops and stimulation show here.
- *stillness*, the same in the calmest block. A channel that is flat or at its rail has none.
"""

from typing import NamedTuple

import numpy as np

BLOCK_S = 0.02
WILD = 4.0
"""A window with so many times the rest's usual swing or roughness holds an artefact."""


class Measures(NamedTuple):
    """Each has a value for each signal, and for many windows a row for each window."""

    swing: np.ndarray
    roughness: np.ndarray
    stillness: np.ndarray


class Screen:
    """Measures windows of `memory` samples, one as it comes or all of a recording at once."""

    def __init__(self, memory: int, sfreq: float) -> None:
        self._memory = memory
        self._block = max(round(BLOCK_S * sfreq), 1)
        self._mean = np.full(self._block, 1 / self._block)
        # The oldest block may overlap the next, so that no sample is left out.
        self._starts = np.maximum(np.arange(memory - self._block, -self._block, -self._block), 0)
        self._change_starts = np.maximum(self._starts - 1, 0)

    def measure(self, window: np.ndarray) -> Measures:
        """Measure ``(memory, n_signals)``."""
        changes = window[1:] - window[:-1]
        np.abs(changes, out=changes)
        # Levels and changes go side by side, since the number of NumPy's calls is what costs time here.
        means = np.empty((2, len(self._starts), window.shape[1]))
        self._block_means(window, means[0])
        self._block_means(changes, means[1])
        means.sort(axis=1)  # NaN goes last
        return Measures(means[0, -1] - means[0, 0], means[1, -1], means[1, 0])

    def measure_all(self, signals: np.ndarray, every: int = 1) -> Measures:
        """Measure the windows in ``(n_times, n_signals)``, which start at 0, `every`, and so on."""
        count = len(signals) - self._memory + 1
        lowest, highest = self._extremes(signals, self._starts, count, every)
        calmest, roughest = self._extremes(np.abs(np.diff(signals, axis=0)), self._change_starts, count, every)
        return Measures(highest - lowest, roughest, calmest)

    def _block_means(self, values: np.ndarray, means: np.ndarray) -> None:
        newer = values[len(values) - (len(means) - 1) * self._block :]
        np.matmul(self._mean, newer.reshape(-1, self._block, values.shape[1]), out=means[1:])
        self._mean.dot(values[: self._block], means[0])

    def _extremes(self, values: np.ndarray, starts: np.ndarray, count: int, every: int) -> list[np.ndarray]:
        """Return the least and the greatest mean of the blocks in each window."""
        means = running_mean(values, self._block)
        least = means[:count:every].copy()
        greatest = least.copy()
        for start in starts:
            np.minimum(least, means[start : start + count : every], out=least)
            np.maximum(greatest, means[start : start + count : every], out=greatest)
        return [least, greatest]


def running_mean(values: np.ndarray, length: int) -> np.ndarray:
    """Return the mean of each `length` rows in a row. Unlike with a cumulative sum, a NaN spoils only its own."""
    mean = np.full(length, 1 / length)
    return np.column_stack([np.convolve(column, mean, "valid") for column in values.T])


def are_within(measures: Measures, limits: Measures) -> np.ndarray:
    """Return whether all signals of a window keep their limits. Every comparison with NaN fails, as it should."""
    kept = (measures.swing <= limits.swing) & (measures.roughness <= limits.roughness)
    # A coarse tracker stands still now and then even in the rest, but never for a whole window.
    alive = (measures.stillness >= limits.stillness) & (measures.roughness > 0)
    return (kept & alive).all(axis=-1)
