"""Artefacts of known timing, to add to real EEG. Each function returns ``(n_times, n_channels)`` in µV."""

import numpy as np
from scipy import signal

from labctl.eeg.montage import positions


def _falloff(labels, centre, width):
    """1 at an electrode, and less with the angle from it."""
    places, (middle,) = positions(labels), positions([centre]).values()
    angles = np.array([np.arccos(np.clip(places[label] @ middle, -1, 1)) for label in labels])
    return np.exp(-angles / width)


def _events(shape, rng, count, make):
    added = np.zeros(shape)
    for _ in range(count):
        event = make()
        first = rng.integers(shape[0] - len(event))
        added[first : first + len(event)] += event
    return added


def _log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _a_few(shape, sfreq, rng):
    """One to three a minute."""
    return max(round(rng.uniform(1, 3) * shape[0] / sfreq / 60), 1)


def blinks(shape, labels, sfreq, rng):
    """5 to 25 a minute, of 100 to 400 µV at the forehead. The lid closes faster than it opens."""
    size = rng.uniform(100, 400)

    def blink():
        closing, opening = (np.hanning(2 * round(rng.uniform(*span) * sfreq)) for span in ((0.07, 0.12), (0.15, 0.3)))
        wave = np.r_[closing[: len(closing) // 2], opening[len(opening) // 2 :]]
        return np.outer(wave * size * rng.uniform(0.7, 1.3), _falloff(labels, "Fpz", 0.6))

    return _events(shape, rng, round(rng.uniform(5, 25) * shape[0] / sfreq / 60), blink)


def movement(shape, labels, sfreq, rng):
    """Swings of 1 to 6 Hz for 1 to 3 s, of 30 to 1,000 µV, and of another size at each electrode."""

    def swing():
        time = np.arange(round(rng.uniform(1, 3) * sfreq)) / sfreq
        wave = np.hanning(len(time)) * np.sin(2 * np.pi * rng.uniform(1, 6) * time)
        return np.outer(wave, rng.normal(0, _log_uniform(rng, 30, 1000), len(labels)))

    return _events(shape, rng, _a_few(shape, sfreq, rng), swing)


def pops(shape, labels, sfreq, rng, watched=()):
    """One electrode jumps by 50 to 2,000 µV and settles. Half of them are at a `watched` channel."""

    def pop():
        settling = rng.uniform(0.03, 0.3)
        wave = np.exp(-np.arange(round(6 * settling * sfreq)) / sfreq / settling) * rng.choice([-1, 1])
        channel = rng.choice(watched) if len(watched) and rng.random() < 0.5 else rng.integers(len(labels))
        return np.outer(wave * _log_uniform(rng, 50, 2000), np.eye(len(labels))[channel])

    return _events(shape, rng, _a_few(shape, sfreq, rng), pop)


def muscle(shape, labels, sfreq, rng):
    """Bursts from 20 Hz up for 0.5 to 3 s, of 10 to 150 µV RMS at a temple or the neck."""
    sections = signal.butter(2, (20, min(200, 0.45 * sfreq)), "bandpass", fs=sfreq, output="sos")

    def burst():
        length = round(rng.uniform(0.5, 3) * sfreq)
        noise = signal.sosfilt(sections, rng.normal(size=(length, len(labels))), axis=0)
        pattern = _falloff(labels, rng.choice(["T7", "T8", "Iz"]), 0.8) * _log_uniform(rng, 10, 150)
        return noise / noise.std() * signal.windows.tukey(length, 0.3)[:, None] * pattern

    return _events(shape, rng, _a_few(shape, sfreq, rng), burst)
