"""The quality and the spectrum of each channel, over the last few seconds."""

from collections import deque

import numpy as np

from labctl.eeg.quality import Epoch, Meter, judge_channels, stack

_JUDGED_EPOCHS = 4


class RunningQuality:
    """`status` is empty until a second has come."""

    def __init__(self, sfreq: float, mains: float) -> None:
        self._meter = Meter(sfreq, (mains,))
        self.freqs = self._meter.freqs
        self.status: list[str] = []
        self._pending: list[np.ndarray] = []
        self._epochs: deque[Epoch] = deque(maxlen=_JUDGED_EPOCHS)
        self._power: deque[np.ndarray] = deque(maxlen=_JUDGED_EPOCHS)

    def extend(self, data: np.ndarray) -> bool:
        """Take ``(n_times, n_channels)`` in µV. Returns whether they completed a second, and so were judged."""
        self._pending.append(data)
        if sum(map(len, self._pending)) < self._meter.n_times:
            return False
        epoch, power = self._meter.measure(np.concatenate(self._pending)[-self._meter.n_times :])
        self._pending = []
        self._epochs.append(epoch)
        self._power.append(power)
        self.status = ["noisy" if fault == "unsteady" else fault for fault in judge_channels(stack(self._epochs))]
        return True

    def spectrum(self, channel: int | None) -> np.ndarray:
        """Return log10 µV²/Hz of one channel, or with None the median of all."""
        power = np.mean(self._power, axis=0)
        return np.log10((np.median(power, axis=1) if channel is None else power[:, channel]) + 1e-12)
