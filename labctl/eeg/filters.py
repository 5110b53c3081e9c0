"""Filtering of data as they arrive."""

import numpy as np
from scipy import signal


class LiveBandpass:
    """A causal Butterworth band-pass that carries its state from chunk to chunk."""

    def __init__(self, sfreq: float, fmin: float, fmax: float, *, order: int = 4) -> None:
        self._sections = signal.butter(order, (fmin, fmax), "bandpass", fs=sfreq, output="sos")
        self._state: np.ndarray | None = None

    def __call__(self, chunk: np.ndarray) -> np.ndarray:
        """Filter the next ``(n_times, n_channels)``."""
        if self._state is None:
            self._state = signal.sosfilt_zi(self._sections)[:, :, None] * chunk[0]
        filtered, self._state = signal.sosfilt(self._sections, chunk, axis=0, zi=self._state)
        return filtered
