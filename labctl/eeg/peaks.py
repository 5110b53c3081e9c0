"""Where a spectrum stands highest over its 1/f fit. Arrays in, numbers out."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from labctl.eeg.power import band_bins

WINDOW_S = 2.0
STEP_HZ = 0.05
CLEAR_DB = 3.0
"""How far the power round a peak must exceed the fit. A minute of 1/f noise hardly reaches a third of this."""
_HALF_WIDTH_HZ = 2.0
_SMOOTHING_HZ = 0.4
_FLANK = 2.3  # the fit reaches so many times lower and higher than the range
_LOWEST_HZ = 4.0  # under it, the high-pass bends the spectrum
_SURE = 5.0  # standard errors, which matters in a short rest
_ROUNDS = 3


class Spectrum(NamedTuple):
    """`density` is in µV²/Hz, from so many `seconds`."""

    freqs: np.ndarray
    density: np.ndarray
    seconds: float


class Summit(NamedTuple):
    hz: float
    height_db: float
    is_clear: bool


def spectrum_of(pieces: list[np.ndarray], sfreq: float) -> Spectrum | None:
    """Return Welch's estimate over unbroken pieces of a channel, or None if all are shorter than its window."""
    size = round(WINDOW_S * sfreq)
    pieces = [piece for piece in pieces if len(piece) >= size]
    if not pieces:
        return None
    options = {"nperseg": size, "noverlap": 3 * size // 4, "nfft": round(sfreq / STEP_HZ)}
    estimates = [signal.welch(piece, sfreq, **options) for piece in pieces]
    lengths = [len(piece) for piece in pieces]
    density = np.average([density for _, density in estimates], axis=0, weights=lengths)
    return Spectrum(estimates[0][0], density, sum(lengths) / sfreq)


def find_summit(spectrum: Spectrum, band: tuple[float, float], mains: tuple[float, ...]) -> Summit | None:
    """Return the highest local maximum in a range. The skirt of a peak that lies outside it is none."""
    span = max(band[0] / _FLANK, min(_LOWEST_HZ, band[0] - 1)), min(band[1] * _FLANK, 0.9 * spectrum.freqs[-1])
    bins = band_bins(spectrum.freqs, span, mains)
    freqs, density = spectrum.freqs[bins], spectrum.density[bins]
    fitted = _background(freqs, density, band)
    excess = ndimage.gaussian_filter1d(density / fitted, _SMOOTHING_HZ / STEP_HZ, mode="nearest")
    maxima = signal.argrelmax(excess, order=round(1 / STEP_HZ))[0]
    inside = [index for index in maxima if band[0] <= freqs[index] <= band[1]]
    if not inside:
        return None
    top = max(inside, key=excess.__getitem__)
    near = np.abs(freqs - freqs[top]) <= _HALF_WIDTH_HZ
    height_db = float(10 * np.log10(density[near].sum() / fitted[near].sum()))
    error_db = 10 / np.log(10) / np.sqrt(2 * _HALF_WIDTH_HZ * spectrum.seconds)
    is_highest_near = excess[top] >= excess[near].max()
    hz = float(np.clip(round(freqs[top], 2), *band))
    return Summit(hz, height_db, bool(is_highest_near and height_db >= max(CLEAR_DB, _SURE * error_db)))


def _background(freqs: np.ndarray, density: np.ndarray, band: tuple[float, float]) -> np.ndarray:
    """Fit a line in log-log to both sides of the range, and again without any other rhythm that stands out there."""
    x, y = np.log(freqs), np.log(density + 1e-30)
    flanks = (freqs < band[0]) | (freqs > band[1])
    weights = np.sqrt(1 / freqs)  # each octave counts alike
    used = flanks
    for _ in range(_ROUNDS):
        line = np.polyval(np.polyfit(x[used], y[used], 1, w=weights[used]), x)
        used = flanks & (y - line < 2 * np.std((y - line)[used]))
    return np.exp(line)
