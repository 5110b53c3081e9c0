"""Band power as the predictor defines it."""

from functools import cache

import numpy as np
from scipy import fft, signal

from labctl.errors import InputError

HIGHPASS_HZ = 3.0
MAINS_MARGIN_HZ = 1.0


@cache
def _highpass_sections(sfreq: float) -> np.ndarray:
    return signal.butter(4, HIGHPASS_HZ, "highpass", fs=sfreq, output="sos")


def highpass(data: np.ndarray, sfreq: float) -> np.ndarray:
    """Filter ``(..., n_times)`` with a fourth-order zero-phase Butterworth high-pass at 3 Hz."""
    return signal.sosfiltfilt(_highpass_sections(sfreq), data)


def band_bins(freqs: np.ndarray, band: tuple[float, float], mains: tuple[float, ...]) -> np.ndarray:
    """Mark ``fmin <= f < fmax``, less 1 Hz either side of each harmonic of `mains`."""
    inside = (freqs >= band[0]) & (freqs < band[1])
    for line in mains:
        inside &= np.abs(freqs - line * np.maximum(np.round(freqs / line), 1)) > MAINS_MARGIN_HZ
    return inside


def log_band_power(
    data: np.ndarray, sfreq: float, bands: list[tuple[float, float]], *, mains: tuple[float, ...] = ()
) -> np.ndarray:
    """Return ``(n_bands, n_channels)`` for `data` of shape ``(n_channels, n_times)``.

    With x the z-scored channel and w one Hamming window over all of it (Mastakouri 2020, 6.3.3)::

        ln mean_f |DFT(w x)(f)| sqrt(2 / (sfreq sum w²))

    The root is not in the thesis. It makes the value independent of the recording's length.
    """
    n_times = data.shape[-1]
    window = np.hamming(n_times)
    centred = data - data.mean(axis=-1, keepdims=True)
    scale = np.sqrt(2 / (sfreq * (window @ window))) / centred.std(axis=-1)
    spectrum = fft.rfft(centred * window)
    freqs = np.arange(spectrum.shape[-1]) * sfreq / n_times
    powers = []
    for band in bands:
        bins = band_bins(freqs, band, mains)
        if not bins.any():
            raise InputError(f"{band[0]:g}-{band[1]:g} Hz holds no usable frequency. Widen the band.")
        powers.append(np.log(np.abs(spectrum[:, bins]).mean(axis=-1) * scale))
    return np.array(powers)
