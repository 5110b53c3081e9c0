"""The last seconds of every channel, filtered, and reduced to what a screen can show."""

from collections import deque

import numpy as np

from labctl.eeg.filters import LiveBandpass

SECONDS = 5.0
_BINS_A_SECOND = 250
_BANDS = (1.0, 40.0), (1.0, 100.0), (8.0, 13.0), (60.0, 160.0), (0.1, np.inf)
_HIGHEST = 0.45  # of the rate

Band = tuple[float, float]


def bands_at(sfreq: float) -> list[Band]:
    """Return the filters on offer. The second shows mains, and the last nearly all that is recorded."""
    top = float(np.floor(_HIGHEST * sfreq))
    return list(dict.fromkeys((low, min(high, top)) for low, high in _BANDS if 1.2 * low < top))


class Envelope:
    """Each bin keeps its lowest and its highest sample. Taking every n-th would turn fast activity into slow.

    `low` and `high` are ``(n_bins, n_channels)`` in µV, oldest first, and NaN where nothing has come yet.
    """

    def __init__(self, sfreq: float, n_channels: int, band: Band) -> None:
        self._sfreq, self._n_channels = sfreq, n_channels
        self._bin_size = max(round(sfreq / _BINS_A_SECOND), 1)
        self._n_times = round(SECONDS * sfreq)
        self._unfiltered: deque[np.ndarray] = deque()
        self.use_band(band)

    def use_band(self, band: Band) -> None:
        """What is on the screen is filtered anew."""
        self.band = band
        self._filter = LiveBandpass(self._sfreq, *band, order=2)
        self._begun = np.empty((0, self._n_channels))
        self.low = self.high = np.full((self._n_times // self._bin_size, self._n_channels), np.nan, np.float32)
        if self._unfiltered:
            self._add(np.concatenate(self._unfiltered))

    def clear(self) -> None:
        self._unfiltered.clear()
        self.use_band(self.band)

    def extend(self, data: np.ndarray) -> None:
        """Take ``(n_times, n_channels)`` in µV."""
        self._unfiltered.append(data[-self._n_times :])
        self._add(self._unfiltered[-1])
        while sum(map(len, self._unfiltered)) - len(self._unfiltered[0]) >= self._n_times:
            self._unfiltered.popleft()

    def _add(self, data: np.ndarray) -> None:
        filtered = np.concatenate([self._begun, self._filter(data.astype(float))])
        whole = len(filtered) - len(filtered) % self._bin_size
        bins = filtered[:whole].reshape(-1, self._bin_size, self._n_channels)
        self._begun = filtered[whole:]
        self.low = np.concatenate([self.low, bins.min(axis=1)], dtype=np.float32)[-len(self.low) :]
        self.high = np.concatenate([self.high, bins.max(axis=1)], dtype=np.float32)[-len(self.high) :]
