"""The phase as it is known afterwards, from the samples on both sides. Forecasts are judged against it."""

import numpy as np
from scipy.fft import next_fast_len
from scipy.signal import firwin, hilbert, oaconvolve

REACH_S = 0.5
"""How far the filter looks to either side."""
HALF_WIDTH_HZ = 2.0


def true_phase(signal: np.ndarray, sfreq: float, hz: float) -> np.ndarray:
    """Return the analytic signal of the rhythm at `hz`, for each sample. Its angle is 0 at a positive peak.

    This is a centred Hamming FIR of 1 s at `hz` ± 2 Hz, and then the Hilbert transform. It is only a guess within
    `REACH_S` of either end, and NaN within that of a sample that is not finite.
    """
    signal = np.asarray(signal, float)
    known = np.isfinite(signal)
    if not known.any():
        return np.full(len(signal), complex(np.nan, np.nan))
    reach = round(REACH_S * sfreq)
    length = 2 * reach + 1
    taps = firwin(length, [hz - HALF_WIDTH_HZ, hz + HALF_WIDTH_HZ], pass_zero=False, fs=sfreq)
    # An amplifier's offset can be a thousand times the rhythm, which is more than the stop band holds back.
    window = np.hamming(length)
    taps -= window * taps.sum() / window.sum()

    bridged = np.interp(np.arange(len(signal)), np.flatnonzero(known), signal[known])
    padded = np.pad(bridged, reach, mode="reflect", reflect_type="odd")
    rhythm = oaconvolve(padded, taps, mode="valid")
    analytic = hilbert(rhythm, next_fast_len(len(rhythm)))[: len(rhythm)]
    if not known.all():
        analytic[oaconvolve(~known, np.ones(length), mode="same") > 0.5] = complex(np.nan, np.nan)
    return analytic


def truth_weights(ages: np.ndarray, hz: float) -> np.ndarray:
    """Return the weight that `true_phase` gives to evenly spaced samples that came `ages` seconds before the moment.

    As a formula, it also holds for a moment that lies between two samples.
    """
    window = np.where(np.abs(ages) <= REACH_S, 0.54 + 0.46 * np.cos(np.pi * ages / REACH_S), 0)
    low_pass = window * np.sinc(2 * HALF_WIDTH_HZ * ages)
    weights = 2 * low_pass / low_pass.sum() * np.exp(2j * np.pi * hz * ages)
    return weights - window * weights.sum() / window.sum()
