"""Whether there is anything to measure: a brain's signal at all, and something in the band."""

import numpy as np

from labctl.eeg.power import HIGHPASS_HZ
from labctl.eeg.quality import BRAIN_FALL, Epoch, clear_of_mains

# All in µV/√Hz. At 20 Hz, real amplifiers with no head gave under 0.08, and real EEG over 0.35.
AMPLIFIER_UV = 0.08
BRAIN_UV = 0.17
QUIETEST_UV = 0.02
"""No amplifier is this quiet, so only a filter makes it."""
WRONG_UNIT_UV = 0.004
SHARED = 0.001  # of the recorded power, left after the common average
FLAT_FALL = 1.15
STANDS_OUT = 1.5
_NARROWEST_HZ = 30.0
_HIGHEST_HZ = 300.0
_SURE_S = 8


def size_problem(epochs: Epoch) -> str:
    """Return why the values are too small to be in the stated unit, if they are."""
    level = float(np.sqrt(np.median(epochs.recorded)))
    rounding = 1e-8 * float(np.median(np.abs(epochs.tenths)))
    if not rounding < level < WRONG_UNIT_UV:  # channels that keep one value are flat in any unit
        return ""
    likely = "volts" if level < WRONG_UNIT_UV / 300 else "millivolts"
    return f"The signal is far too small for EEG, {level:.1g} µV/√Hz at 20 Hz. Its values may be in {likely}."


def brain_problem(epochs: Epoch, usable: np.ndarray) -> str:
    """Return why the usable channels hold no brain signal, if they do not."""
    recorded, slow, beta, fast = (
        float(np.median(level[:, usable])) for level in (epochs.recorded, epochs.slow, epochs.beta, epochs.fast)
    )
    advice = "Check that the cap is on a head, and plugged in."
    if beta < SHARED * recorded or (beta < BRAIN_UV**2 < recorded and beta < 0.05 * recorded):
        return "All channels carry the same signal. Check the reference, and that this is no test signal."
    if beta < BRAIN_UV**2:
        found = f"it has {np.sqrt(beta):.2f} µV/√Hz at 20 Hz, like amplifier noise"
        return f"This is not EEG: {found}. {advice} If so, check the unit."
    if slow < BRAIN_FALL * fast:
        return f"This is not EEG: its spectrum does not fall with frequency, as a brain's does. {advice}"
    return ""


def mains_problem(freqs: np.ndarray, density: np.ndarray, mains: tuple[float, ...]) -> str:
    """Return whether the usual channel's `density` is mostly hum of the other mains frequency."""
    for line in (line for line in (50, 60) if min(abs(line - stated) for stated in mains) > 2):
        if density[np.abs(freqs - line) < 2].sum() > density[freqs >= HIGHPASS_HZ].sum() / 3:
            return f"The EEG hums at {line} Hz, but mains is given as {mains[0]:g} Hz. Correct that."
    return ""


def filter_problem(
    freqs: np.ndarray, density: np.ndarray, band: tuple[float, float], mains: tuple[float, ...], lowpass: float
) -> str:
    """Return how a band was filtered away, if it was. `density` is in µV²/Hz, and `lowpass` what the recording says."""
    inside = _within(freqs, density, band, mains)
    if sum(band) / 2 > lowpass:
        return f"{_empty(band)}: the recording says that it was low-passed at {lowpass:g} Hz. Choose a lower band."
    if len(inside) and (inside < QUIETEST_UV**2).mean() > 0.25:
        return f"{_empty(band)}: it was filtered away. Choose another band, or record without that filter."
    return ""


def floor_problem(
    freqs: np.ndarray, density: np.ndarray, band: tuple[float, float], mains: tuple[float, ...], seconds: int
) -> str:
    """Return whether a band holds only the amplifier's noise. `density` is the mean of so many `seconds`.

    EEG falls with frequency, and so does muscle. An amplifier's own noise does not.
    """
    widening = max(_NARROWEST_HZ - (band[1] - band[0]), 0) / 2
    low, high = max(band[0] - widening, 1), band[1] + widening
    around = _within(freqs, density, (low, high), mains)
    if len(around) < 9:
        return ""
    lower, _, upper = np.array_split(around, 3)
    level = np.median(around)
    above = _within(freqs, density, (high, min(0.8 * freqs[-1], _HIGHEST_HZ)), mains)
    is_flat = np.median(lower) < FLAT_FALL * np.median(upper)
    # A louder floor must go on to where neither brain nor muscle has much left. A plateau of gamma ends before that.
    stays_flat = seconds >= _SURE_S and len(above) >= 12
    for part in np.array_split(above, 3) if stays_flat else ():
        stays_flat &= bool(1 / FLAT_FALL < level / np.median(part) < FLAT_FALL)
    if is_flat and (level < AMPLIFIER_UV**2 or stays_flat):
        return f"{_empty(band)}: it lies at the noise floor, {np.sqrt(level):.2f} µV/√Hz. Choose a lower band."
    return ""


def _within(freqs: np.ndarray, density: np.ndarray, band: tuple[float, float], mains: tuple[float, ...]) -> np.ndarray:
    return density[clear_of_mains(freqs, mains) & (freqs >= band[0]) & (freqs <= band[1])]


def _empty(band: tuple[float, float]) -> str:
    return f"The band {band[0]:g}-{band[1]:g} Hz is empty"
