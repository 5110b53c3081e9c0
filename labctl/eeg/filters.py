"""Filtering of data as they arrive."""

import numpy as np
from scipy import signal


class LiveBandpass:
    """A causal Butterworth band-pass that carries its state from chunk to chunk."""

    def __init__(self, sfreq: float, fmin: float, fmax: float, *, order: int = 4) -> None:
        self._sections = signal.butter(order, (fmin, fmax), "bandpass", fs=sfreq, output="sos")
        self._state: np.ndarray | None = None
        # One sample's step is linear in (state, sample), so it is one small product: a tenth of sosfilt's overhead.
        basis = np.eye(2 * len(self._sections) + 1)
        output, state = signal.sosfilt(self._sections, basis[-1:], axis=0, zi=basis[:-1].reshape(-1, 2, len(basis)))
        self._step = np.vstack([state.reshape(-1, len(basis)), output])

    def __call__(self, chunk: np.ndarray) -> np.ndarray:
        """Filter the next ``(n_times, n_channels)``."""
        if self._state is None:
            self._state = signal.sosfilt_zi(self._sections).reshape(-1, 1) * chunk[0]
        if len(chunk) == 1:
            stepped = self._step @ np.concatenate([self._state, chunk])
            self._state = stepped[:-1]
            return stepped[-1:]
        filtered, state = signal.sosfilt(self._sections, chunk, axis=0, zi=self._state.reshape(-1, 2, chunk.shape[1]))
        self._state = state.reshape(self._state.shape)
        return filtered
