"""Which channels hold usable EEG, judged from epochs of one second."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from labctl.eeg.power import band_bins

FLAT_UV = 0.5  # peak to peak
NOISY_UV = 500.0  # peak to peak, in a typical epoch
CLIPPED_SHARE = 0.05  # of an epoch's samples, at its two extremes
MUSCLE_BAND = (55.0, 95.0)
MUSCLE_UV = 1.5  # µV/√Hz in that band; relaxed scalp EEG has 0.1 to 0.6
BURST_RATIO = 1.5  # of mean to median power in that band
MAINS_UV = 25.0  # RMS
SHARED_SIGNAL = 0.01  # of 4-40 Hz power, left after the common average
UNUSABLE = ("flat", "clipped", "noisy", "muscle")


class Epoch(NamedTuple):
    """Measures of one epoch; arrays are ``(n_channels,)``."""

    span: np.ndarray
    clipped: np.ndarray
    muscle: np.ndarray
    mains: np.ndarray
    distinct: float


class Meter:
    """Measures epochs of one recording."""

    def __init__(self, sfreq: float, mains: tuple[float, ...], seconds: float = 1.0) -> None:
        self.n_times = round(seconds * sfreq)
        self.freqs = fft.rfftfreq(self.n_times, 1 / sfreq)
        window = np.hanning(self.n_times)
        self._window = (window * np.sqrt(2 / (sfreq * (window @ window)))).astype(np.float32)[:, None]
        top = min(MUSCLE_BAND[1], 0.4 * sfreq)
        # Two bins either side of mains are left out, since the window spreads it that far.
        near_mains = [band_bins(self.freqs + shift, (0, np.inf), mains) for shift in (-1, 1)]
        self._muscle = band_bins(self.freqs, (min(MUSCLE_BAND[0], 0.6 * top), top), mains)
        self._muscle &= near_mains[0] & near_mains[1]
        self._mains = band_bins(self.freqs, (45, 65), ()) & ~band_bins(self.freqs, (45, 65), mains)
        self._low = band_bins(self.freqs, (4, 40), ())

    def measure(self, data: np.ndarray) -> tuple[Epoch, np.ndarray]:
        """Measure ``(n_times, n_channels)`` in µV.

        Also returns the spectrum against the common average, ``(n_freqs, n_channels)`` in µV²/Hz.
        """
        low, high = data.min(axis=0), data.max(axis=0)
        span = high - low
        at_extremes = ((data == low) | (data == high)).sum(axis=0)
        spectrum = fft.rfft((data - data.mean(axis=0)) * self._window, axis=0)
        recorded = (np.abs(spectrum[self._low]) ** 2).sum(axis=0)
        ordinary = (span >= FLAT_UV) & (span <= 5 * np.median(span))
        if ordinary.sum() > 1:
            spectrum -= (spectrum @ (ordinary / ordinary.sum()).astype(spectrum.dtype))[:, None]
        power = spectrum.real**2 + spectrum.imag**2
        epoch = Epoch(
            span=span,
            clipped=(at_extremes >= max(8, CLIPPED_SHARE * len(data))) & (span >= 20 * FLAT_UV),
            muscle=power[self._muscle].mean(axis=0),
            mains=power[self._mains].sum(axis=0),
            distinct=float(np.median(power[self._low].sum(axis=0) / (recorded + 1e-12))),
        )
        return epoch, power


def judge_channels(epochs: Sequence[Epoch]) -> list[str]:
    """Return for each channel 'good', 'mains' or the first of `UNUSABLE` that applies."""
    span, clipped, muscle, mains, _ = (np.array(column) for column in zip(*epochs, strict=True))
    mean_muscle = muscle.mean(axis=0)
    bursts = mean_muscle > BURST_RATIO * np.median(muscle, axis=0)
    faults = {
        "flat": (span < FLAT_UV).any(axis=0),
        "clipped": clipped.any(axis=0),
        "noisy": np.median(span, axis=0) > NOISY_UV,
        "muscle": (mean_muscle > MUSCLE_UV**2) | (bursts & (mean_muscle > (MUSCLE_UV / 15) ** 2)),
        "mains": mains.mean(axis=0) > MAINS_UV**2,
    }
    return np.select(list(faults.values()), list(faults), "good").tolist()


def one_shared_signal(epochs: Sequence[Epoch]) -> bool:
    """Return whether all channels carry the same thing: a test signal, or a loose reference."""
    return bool(np.median([epoch.distinct for epoch in epochs]) < SHARED_SIGNAL)
