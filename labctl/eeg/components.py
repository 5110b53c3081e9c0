"""Propose which independent components are cortical, from their topographies and spectra.

The criteria are the usual ones for judging by eye: the cortex gives smooth patterns that one dipole
explains; eyes, muscles, mains and single electrodes do not, or show in their spectra.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from labctl.eeg.head import lead_field
from labctl.eeg.montage import positions
from labctl.eeg.power import band_bins

ONE_CHANNEL = 0.75  # of a pattern's energy
MAINS_SHARE = 0.3
UNEXPLAINED = 0.2  # of a pattern's energy, by the best dipole
_GRID = 0.1  # head radii
_BRAIN = 0.85


def propose(
    labels: Sequence[str], mixing: np.ndarray, freqs: np.ndarray, spectra: np.ndarray, mains: tuple[float, ...]
) -> list[tuple[bool, str]]:
    """Return whether each column of `mixing` looks cortical, and why. `spectra` is ``(n_components, n_freqs)``."""
    places = positions(labels)
    patterns = mixing[[labels.index(label) for label in places]]
    patterns = patterns - patterns.mean(axis=0)
    energy = patterns**2 / (patterns**2).sum(axis=0)
    explained = ((_dipole_bases(tuple(places)) @ patterns) ** 2).sum(axis=1).max(axis=0) / (patterns**2).sum(axis=0)
    verdicts = []
    for share, spectrum, fit in zip(energy.T, spectra, explained, strict=True):
        peak = list(places)[share.argmax()]
        _, front, up = places[peak]

        def level(fmin: float, fmax: float, spectrum: np.ndarray = spectrum) -> float:
            return float(spectrum[band_bins(freqs, (fmin, fmax), mains)].mean())

        hum = 1 - spectrum[band_bins(freqs, (0, np.inf), mains)].sum() / spectrum.sum()
        if front > 0.75 and up < 0.5 and level(3, 7) > 3 * level(8, 25):
            verdicts.append((False, f"eyes: slow, and strongest at {peak}"))
        elif hum > MAINS_SHARE:
            verdicts.append((False, f"mains: {hum:.0%} of its power"))
        elif share.max() > ONE_CHANNEL:
            verdicts.append((False, f"one electrode: {share.max():.0%} of it is at {peak}"))
        elif up < 0.45 and level(30, min(95, 0.8 * freqs[-1])) > 0.7 * level(5, 25):
            verdicts.append((False, f"muscle: no fall with frequency, and at the rim, at {peak}"))
        elif fit < 1 - UNEXPLAINED:
            verdicts.append((False, f"unclear: one dipole explains only {fit:.0%}"))
        else:
            verdicts.append((True, f"cortical: one dipole explains {fit:.0%}, strongest at {peak}"))
    return verdicts


@lru_cache(maxsize=4)
def _dipole_bases(labels: tuple[str, ...]) -> np.ndarray:
    """Return ``(n_places, 3, n_channels)``: at each place in the brain, a basis of the patterns it can give."""
    axis = np.arange(-_BRAIN, _BRAIN + 1e-9, _GRID)
    grid = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    field = lead_field(labels, grid[(np.linalg.norm(grid, axis=1) < _BRAIN) & (grid[:, 2] > -0.3)])
    return np.linalg.qr(field - field.mean(axis=1, keepdims=True))[0].transpose(0, 2, 1)
