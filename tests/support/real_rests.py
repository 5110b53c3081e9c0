"""Public rests, made fit for judging a forecast."""

import math
from typing import NamedTuple

import mne
import numpy as np
from scipy import signal

from labctl.streams.recordings import open_eeg

PADDING_S = 3


class Rest(NamedTuple):
    labels: tuple[str, ...]
    sfreq: float
    samples: np.ndarray


def read_rest(path, *, filtered=True, rate=250.0):
    file = open_eeg(path)
    sfreq = file.layout.sfreq
    samples = np.concatenate([data for _, data in file.chunks(0, math.inf)], dtype=float)
    samples = samples[: -round(PADDING_S * sfreq)]
    if sfreq > rate:
        samples, sfreq = signal.resample_poly(samples, round(rate), round(sfreq)), rate
    return Rest(file.layout.labels, sfreq, refilled(samples, sfreq) if filtered else samples)


def refilled(samples, sfreq):
    """An offline filter leaks the future into the past. Noise at the level of its pass band's edges hides that."""
    rng = np.random.default_rng(0)
    spectrum = np.fft.rfft(samples, axis=0)
    freqs = np.fft.rfftfreq(len(samples), 1 / sfreq)
    for stop, edge in ((freqs < 2, (freqs >= 2) & (freqs < 3)), (freqs > 30, (freqs > 27) & (freqs <= 30))):
        level = np.sqrt(np.mean(np.abs(spectrum[edge]) ** 2, axis=0) / 2)
        real, imaginary = rng.normal(size=(2, stop.sum(), samples.shape[1]))
        spectrum[stop] = level * (real + 1j * imaginary)
    return np.fft.irfft(spectrum, len(samples), axis=0)


def write_rest(rest, path):
    raw = mne.io.RawArray(rest.samples.T * 1e-6, mne.create_info(list(rest.labels), rest.sfreq, "eeg"), verbose=False)
    raw.save(path, verbose=False)
    return path
