"""Filtering of data as they arrive."""

import numpy as np
from scipy import signal

_LONGEST_STEP = 25
"""Samples. A step's work for each sample grows with its length, and its overhead falls."""


class LiveBandpass:
    """A causal Butterworth band-pass that carries its state from chunk to chunk.

    A step over some samples is linear in the state and those samples, so it is one product of matrices. That takes all
    channels at once, where `sosfilt` goes value by value.
    """

    def __init__(self, sfreq: float, fmin: float, fmax: float, *, order: int = 4) -> None:
        self._sections = signal.butter(order, (fmin, fmax), "bandpass", fs=sfreq, output="sos")
        self._n_states = 2 * len(self._sections)
        self._state: np.ndarray | None = None
        self._steps: dict[int, np.ndarray] = {}

    def __call__(self, chunk: np.ndarray) -> np.ndarray:
        """Filter the next ``(n_times, n_channels)``."""
        if self._state is None:
            self._state = signal.sosfilt_zi(self._sections).reshape(-1, 1) * chunk[0]
        filtered = np.empty(chunk.shape)
        for first in range(0, len(chunk), _LONGEST_STEP):
            samples = chunk[first : first + _LONGEST_STEP]
            stepped = self._step(len(samples)) @ np.concatenate([self._state, samples])
            self._state = stepped[: self._n_states]
            filtered[first : first + _LONGEST_STEP] = stepped[self._n_states :]
        return filtered

    def _step(self, n_times: int) -> np.ndarray:
        """Return the matrix from the state and so many samples to the next state and the filtered samples."""
        if n_times not in self._steps:
            basis = np.eye(self._n_states + n_times)
            states, samples = basis[: self._n_states].reshape(-1, 2, len(basis)), basis[self._n_states :]
            filtered, next_states = signal.sosfilt(self._sections, samples, axis=0, zi=states)
            self._steps[n_times] = np.vstack([next_states.reshape(-1, len(basis)), filtered])
        return self._steps[n_times]
