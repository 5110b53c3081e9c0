"""Tell lost samples, and a wrong rate, from jittery timestamps."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

LOOK_S = 1.0
RATE_TOLERANCE = 0.02
_FARTHEST_S = 10.0
_PAIRS = 2001
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and never fall in step with chunks


class Gap(NamedTuple):
    """About `seconds` of data are missing, or out of order, before the sample at `index`."""

    index: int  # type: ignore[assignment]
    seconds: float


def find_breaks(times: np.ndarray, sfreq: float) -> list[Gap]:
    """Return every place at which a regular stream lost samples, or had them out of order.

    Many amplifiers stamp samples as they arrive, so a long interval alone proves nothing: late stamps
    catch up. After a loss they never do. So a break is a step in the least lag, over a second either
    side, of the stamps behind a steady clock. The step must stand out from the jitter itself.
    """
    intervals = np.diff(times)
    odd = np.abs(intervals * sfreq - 1) > 0.5
    if not odd.any():
        return []
    lag = times - times[0] - np.arange(len(times)) / sfreq
    width = _width(sfreq)
    before = minimum_filter1d(lag, width, origin=width // 2, mode="nearest")
    after = minimum_filter1d(lag, width, origin=-(width // 2), mode="nearest")
    jitter = float(np.percentile(lag - np.maximum(before, after), 90))
    least = 0.5 / sfreq + 2 * jitter
    steps = after[1:] - before[:-1]
    found = np.flatnonzero((np.abs(steps) > least) & (np.abs(intervals - 1 / sfreq) > least))
    return [Gap(int(index) + 1, abs(float(steps[index]))) for index in found]


def find_gaps(times: np.ndarray, sfreq: float) -> list[Gap]:
    """Return the breaks, with those that follow another within a second counted as part of it."""
    gaps: list[Gap] = []
    for found in find_breaks(times, sfreq):
        if not gaps or found.index - gaps[-1].index >= _width(sfreq) - 1:
            gaps.append(found)
    return gaps


def _width(sfreq: float) -> int:
    return 2 * round(LOOK_S * sfreq / 2) + 1


class GapWatch:
    """Finds gaps as a stream goes on. One is certain only a second later, when late stamps would have caught up."""

    def __init__(self, sfreq: float) -> None:
        self._sfreq, self._margin = sfreq, max(round(LOOK_S * sfreq), 1)
        self._recent = np.empty(0)
        self._checked = 0

    def extend(self, times: np.ndarray) -> list[tuple[float, float]]:
        """Return the time and the seconds of each gap that has become certain."""
        recent = self._recent = np.concatenate([self._recent, times])
        if len(recent) < 3 * self._margin:
            return []
        settled = range(self._checked, len(recent) - self._margin)
        self._recent, self._checked = recent[-2 * self._margin :], self._margin
        gaps = find_gaps(recent, self._sfreq)
        return [(float(recent[gap.index - 1]), gap.seconds) for gap in gaps if gap.index in settled]

    def may_end_with_gap(self) -> bool:
        return any(gap.index >= self._checked for gap in find_breaks(self._recent, self._sfreq))


def true_rate(times: np.ndarray, stated: float) -> float:
    """Return the rate at which samples came, whatever a few gaps and the jitter of their stamps. It needs five.

    It is the median over pairs of samples that lie some seconds apart, at many distances so that chunks cannot bias it.
    """
    intervals = np.diff(times)
    breaks = find_breaks(times, stated) if stated else []
    # A wrong rate looks like a break at every sample or chunk. Fewer are losses.
    if breaks and len(breaks) <= max(0.75 * len(times) / stated, 3):
        intervals[[found.index - 1 for found in breaks]] = 1 / stated
    elapsed = np.concatenate([[0], intervals.cumsum()])
    farthest = min(len(times) / 3, _FARTHEST_S * stated or np.inf)
    apart = np.linspace(farthest / 2, farthest, _PAIRS).astype(int).clip(1)
    first = (np.arange(_PAIRS) * _GOLDEN % 1 * (len(times) - apart)).astype(int)
    interval = float(np.median((elapsed[first + apart] - elapsed[first]) / apart))
    return 1 / interval if interval > 0 else np.inf
