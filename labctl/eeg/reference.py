"""Tell the reference's channel from a dead lead. Both record nothing."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import legval
from scipy import signal

from labctl.eeg.montage import positions

LEAST_SHARE = 0.45  # of the usual channel's amplitude, against the average
MOST_MISFIT = 2.5  # times the usual channel's
_FEWEST_CHANNELS = 8
_BAND = (4.0, 30.0)


def is_reference(index: int, data: np.ndarray, labels: Sequence[str], sfreq: float) -> bool:
    """Judge a silent channel in ``(n_epochs, n_times, n_channels)``, of which all other channels are sound.

    Against the average, the reference has as much EEG as any channel, and it fits between its neighbours. A dead lead
    shows what happened at the reference, wherever that was.
    """
    sections = signal.butter(2, _BAND, "bandpass", fs=sfreq, output="sos")
    samples = signal.sosfiltfilt(sections, data, axis=1).reshape(-1, len(labels))
    amplitudes = (samples - samples.mean(axis=1, keepdims=True)).std(axis=0)
    if amplitudes[index] < LEAST_SHARE * np.median(amplitudes):
        return False
    places = positions(labels)
    if labels[index] not in places or len(places) < _FEWEST_CHANNELS:
        return True
    misfits = _misfits(samples[:, [labels.index(label) for label in places]], np.array([*places.values()]))
    return bool(misfits[list(places).index(labels[index])] < MOST_MISFIT * np.median(misfits))


def _misfits(samples: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return how badly a spherical spline through the other channels foretells each, for how far away they are."""
    degrees = np.arange(1, 30)
    kernel = legval(places @ places.T, [0, *((2 * degrees + 1) / (degrees * (degrees + 1)) ** 3)])
    ones = np.ones((len(places), 1))
    system = np.block([[kernel + 1e-3 * np.eye(len(places)), ones], [ones.T, np.zeros((1, 1))]])
    inverse = np.linalg.inv(system)[:-1, :-1]
    return (samples @ inverse).var(axis=0) / np.diag(inverse)
