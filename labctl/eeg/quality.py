"""Which channels hold usable EEG, judged from epochs of one second."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft

from labctl.eeg.power import HIGHPASS_HZ, band_bins

FLAT_UV = 0.5  # peak to peak
NOISY_UV = 80.0  # RMS, which is about 500 µV peak to peak
NOISY_RATIO = 5.0  # of a channel's RMS to the usual channel's
CLIPPED_SHARE = 0.05  # of an epoch's samples, at its two extremes
MUSCLE_BAND = (55.0, 95.0)
MUSCLE_UV = 1.5  # µV/√Hz in that band; relaxed scalp EEG has 0.1 to 0.6
TENSE_UV, TENSE_RATIO = 0.3, 4.0  # in that band too: its amplitude, and that to the usual channel's
BRAIN_FALL = 1.5  # of the density at 4-12 Hz to that at 28-40 Hz; resting EEG has 10 and more
MAINS_UV = 25.0  # RMS
SILENT_UV = 0.09  # µV/√Hz at 20 Hz, as recorded: no more than an amplifier gives alone
UNSTEADY_SHARE = 0.1  # of the epochs
MANY_CHANNELS = 0.25
UNUSABLE = ("marked", "flat", "clipped", "noisy", "muscle")
TENTHS = 10


class Epoch(NamedTuple):
    """Measures of one epoch, as ``(n_channels,)``. `stack` makes each ``(n_epochs, n_channels)``."""

    flat: np.ndarray
    """Also set if a value was not a number."""
    clipped: np.ndarray
    recorded: np.ndarray
    """µV²/Hz at 15-25 Hz, as recorded."""
    fall: np.ndarray
    """Of `slow` to `fast`, as recorded. The densities that follow are against the common average."""
    slow: np.ndarray
    beta: np.ndarray
    fast: np.ndarray
    muscle: np.ndarray
    mains: np.ndarray
    """In µV², as is `variance`, which has all from 3 Hz up but mains."""
    variance: np.ndarray
    tenths: np.ndarray
    """``(10, n_channels)``: the mean of each tenth. That shows blinks and movement, and cancels alpha and mains."""


def stack(epochs: Sequence[Epoch]) -> Epoch:
    return Epoch(*(np.array(column) for column in zip(*epochs, strict=True)))


def clear_of_mains(freqs: np.ndarray, mains: tuple[float, ...]) -> np.ndarray:
    """Mark the bins of a Hann window's spectrum to which mains does not spread."""
    step, everything = freqs[1], (-np.inf, np.inf)
    return np.all([band_bins(freqs + shift, everything, mains) for shift in (-step, 0, step)], axis=0)


class Meter:
    """Measures epochs of one recording."""

    def __init__(self, sfreq: float, mains: tuple[float, ...], seconds: float = 1.0) -> None:
        self.n_times = round(seconds * sfreq)
        freqs = self.freqs = fft.rfftfreq(self.n_times, 1 / sfreq)
        window = np.hanning(self.n_times)
        self._window = (window * np.sqrt(2 / (sfreq * (window @ window)))).astype(np.float32)[:, None]
        self._tenths = np.linspace(0, self.n_times, TENTHS + 1).round().astype(int)
        clear, top = clear_of_mains(freqs, mains), min(MUSCLE_BAND[1], 0.4 * sfreq)

        def mean_over(low: float, high: float) -> np.ndarray:
            bins = band_bins(freqs, (low, high), ()) & clear
            return bins / max(bins.sum(), 1)

        rows = {
            "slow": mean_over(4, 13),
            "beta": mean_over(15, 26),
            "fast": mean_over(28, 41),
            "muscle": mean_over(min(MUSCLE_BAND[0], 0.6 * top), top),
            "mains": (band_bins(freqs, (45, 65), ()) & ~band_bins(freqs, (45, 65), mains)) * freqs[1],
            "variance": (band_bins(freqs, (HIGHPASS_HZ, np.inf), ()) & clear) * freqs[1],
        }
        self._names, self._sums = list(rows), np.array(list(rows.values()), np.float32)
        self._bins = {name: np.flatnonzero(row) for name, row in rows.items()}

    def power(self, data: np.ndarray) -> np.ndarray:
        """Return the spectrum of ``(n_times, n_channels)`` µV against the common average, in µV²/Hz."""
        return _referenced_power(self._transform(data), np.ptp(data, axis=0))

    def measure(self, data: np.ndarray) -> tuple[Epoch, np.ndarray]:
        """Return an epoch's measures, and its `power`."""
        low, high = data.min(axis=0), data.max(axis=0)
        span = high - low
        at_extremes = ((data == low) | (data == high)).sum(axis=0)
        spectrum = self._transform(data)
        slow, beta, fast = (np.abs(spectrum[self._bins[name]]) ** 2 for name in ("slow", "beta", "fast"))
        power = _referenced_power(spectrum, span)
        tenths = [data[first:last].mean(axis=0) for first, last in pairwise(self._tenths)]
        epoch = Epoch(
            flat=span < FLAT_UV,
            clipped=(at_extremes >= max(8, CLIPPED_SHARE * len(data))) & (span >= 20 * FLAT_UV),
            recorded=beta.mean(axis=0),
            fall=(np.median(slow, axis=0) + 1e-20) / (np.median(fast, axis=0) + 1e-20),  # which one line does not move
            tenths=np.array(tenths),
            **dict(zip(self._names, self._sums @ power, strict=True)),
        )
        return epoch, power

    def _transform(self, data: np.ndarray) -> np.ndarray:
        tapered = data - data.mean(axis=0)
        tapered *= self._window
        return fft.rfft(tapered.T).T  # quicker than along axis 0, since each spectrum is written in one run


def _referenced_power(spectrum: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Which channels are usable is not known yet, so the average is of those that look ordinary in this epoch."""
    ordinary = (span >= FLAT_UV) & (span <= 5 * np.median(span))
    if ordinary.sum() > 1:
        spectrum -= (spectrum @ (ordinary / ordinary.sum()).astype(spectrum.dtype))[:, None]
    return spectrum.real**2 + spectrum.imag**2


def judge_channels(epochs: Epoch) -> list[str]:
    """Return for each channel the fault that it has most of the time, or else 'unsteady', 'mains' or 'good'.

    An unsteady channel fails often on its own. It stays out of the average, where it would spoil the others' seconds.
    """
    variance, fall = np.median(epochs.variance, axis=0), np.median(epochs.fall, axis=0)
    is_loud = variance > min(NOISY_UV**2, NOISY_RATIO**2 * np.median(variance))
    is_white = (fall < BRAIN_FALL) & (fall < np.median(fall) / 4)
    # One in n of a channel reaches every other through the average. From here on it adds a tenth to their gamma.
    spreading = tense_channels(epochs, max(len(variance) / 3, TENSE_RATIO))
    is_tense = spreading | (np.median(epochs.muscle, axis=0) > MUSCLE_UV**2)
    lasting = {
        "flat": epochs.flat.mean(axis=0) > 0.5,
        "clipped": epochs.clipped.mean(axis=0) > 0.5,
        "noisy": is_loud | (is_white & ~is_tense),
        "muscle": is_tense,
    }
    failing = (epochs.flat | epochs.clipped | (epochs.variance > NOISY_UV**2)) & ~np.any([*lasting.values()], axis=0)
    alone = failing & ~hits_many(failing)[:, None]
    passing = {
        "unsteady": alone.sum(axis=0) > max(UNSTEADY_SHARE * len(alone), 1),
        "mains": np.median(epochs.mains, axis=0) > MAINS_UV**2,
    }
    faults = lasting | passing
    return np.select(list(faults.values()), list(faults), "good").tolist()


def tense_channels(epochs: Epoch, ratio: float = TENSE_RATIO) -> np.ndarray:
    """Mark the channels whose fast activity is most of the time so many times the usual channel's."""
    level = np.sqrt(np.median(epochs.muscle, axis=0))
    return level > max(TENSE_UV, ratio * np.median(level))


def hits_many(failing: np.ndarray) -> np.ndarray:
    """Mark the epochs of ``(n_epochs, n_channels)`` in which so many channels fail that the epoch is to blame."""
    return failing.sum(axis=1) > max(MANY_CHANNELS * failing.shape[1], 1)


def silent_channels(epochs: Epoch) -> list[int]:
    """Return the few channels that recorded no signal of their own: the reference, and dead leads."""
    recorded = np.sqrt(np.median(epochs.recorded, axis=0))
    return np.flatnonzero(recorded < min(SILENT_UV, np.median(recorded) / 4)).tolist()
