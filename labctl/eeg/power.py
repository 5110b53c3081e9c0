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
    data: np.ndarray,
    sfreq: float,
    band: tuple[float, float],
    *,
    mains: tuple[float, ...] = (),
    fade: np.ndarray | None = None,
) -> np.ndarray:
    """Return ``(n_channels,)`` for `data` of shape ``(n_channels, n_times)``.

    With x the z-scored channel and w one Hamming window over all of it (Mastakouri 2020, 6.3.3)::

        ln mean_f |DFT(w x)(f)| sqrt(2 / (sfreq sum w²))

    Through the z-score, this is the band's amplitude relative to that of the whole channel. The root is not in
    the thesis. It makes the value independent of the recording's length.

    `fade`, from 0 to 1 for each value, multiplies w and weights the z-score. So what is left out leaves the other
    samples where they were, and the value changes no more than it must.
    """
    n_times = data.shape[-1]
    bins = band_bins(np.arange(n_times // 2 + 1) * sfreq / n_times, band, mains)
    if not bins.any():
        raise InputError(f"{band[0]:g}-{band[1]:g} Hz holds no usable frequency. Widen the band.")
    fade = np.ones_like(data) if fade is None else fade
    hamming = np.hamming(n_times)
    faded, variance = _centred(data, fade)
    scale = np.sqrt(2 / (sfreq * (fade**2 @ hamming**2) * variance))
    return np.log(np.abs(fft.rfft(faded * hamming)[:, bins]).mean(axis=-1) * scale)


def log_total_power(data: np.ndarray, fade: np.ndarray) -> np.ndarray:
    """Return what `log_band_power` is relative to: ln of each channel's SD. Their sum is the band's absolute level."""
    return np.log(_centred(data, fade)[1]) / 2


def _centred(data: np.ndarray, fade: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the data less their mean and then faded, and their variance."""
    mean = np.einsum("ct,ct->c", data, fade) / fade.sum(axis=-1)
    faded = (data - mean[:, None]) * fade
    return faded, np.einsum("ct,ct->c", faded, faded) / np.einsum("ct,ct->c", fade, fade)
