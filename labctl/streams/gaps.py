"""Tell lost samples from jittery timestamps."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

LOOK_S = 1.0


class Gap(NamedTuple):
    """About `seconds` of data are missing, or out of order, before the sample at `index`."""

    index: int  # type: ignore[assignment]
    seconds: float


def find_gaps(times: np.ndarray, sfreq: float) -> list[Gap]:
    """Return where a regular stream lost samples.

    Many amplifiers stamp samples as they arrive, so a long interval alone proves nothing: late stamps
    catch up. After a loss they never do. So a gap is a step in the least lag, over a second either
    side, of the stamps behind a steady clock. The step must stand out from the jitter itself.
    """
    intervals = np.diff(times)
    odd = np.abs(intervals * sfreq - 1) > 0.5
    if not odd.any():
        return []
    lag = times - times[0] - np.arange(len(times)) / sfreq
    width = 2 * round(LOOK_S * sfreq / 2) + 1
    before = minimum_filter1d(lag, width, origin=width // 2, mode="nearest")
    after = minimum_filter1d(lag, width, origin=-(width // 2), mode="nearest")
    jitter = float(np.percentile(lag - np.maximum(before, after), 90))
    least = 0.5 / sfreq + 2 * jitter
    steps = after[1:] - before[:-1]
    found = np.flatnonzero((np.abs(steps) > least) & (np.abs(intervals - 1 / sfreq) > least))
    gaps: list[Gap] = []
    for index in found:
        if not gaps or index - gaps[-1].index >= width:
            gaps.append(Gap(int(index) + 1, abs(float(steps[index]))))
    return gaps
