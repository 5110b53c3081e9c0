"""Noise as real experiments have it. No column of it causes another, so whatever a method finds in it is false."""

import numpy as np
from scipy import signal

KINDS = ("plain", "autocorrelation", "drift", "wandering", "heavy tails", "pooled", "order", "all")
MEMORY = 0.6
SHARED = 0.15  # of the variance, for each of drift, wandering and order


def noise(rng, kind, people, rows, columns):
    """Return ``(people, rows, columns)``, with rows in the order of time."""
    shape = people, rows, columns

    def has(nuisance):
        return kind in (nuisance, "all")

    data = rng.standard_t(3, shape) / np.sqrt(3) if has("heavy tails") else rng.normal(size=shape)
    if has("autocorrelation"):
        data = signal.lfilter([np.sqrt(1 - MEMORY**2)], [1, -MEMORY], data, axis=1)
    for nuisance, course in (("drift", _drift), ("wandering", _wandering), ("order", _order)):
        if has(nuisance):
            courses = np.array([course(rng, rows) for _ in range(people)])
            courses = (courses - courses.mean(axis=1, keepdims=True)) / courses.std(axis=1, keepdims=True)
            loadings = rng.choice([-1, 1], columns) * np.sqrt(SHARED / (1 - SHARED))
            data += courses[:, :, None] * loadings
    if has("pooled"):  # someone who is high in one column tends to be high in the others, and to vary more
        levels = rng.normal(size=(people, 1, 1)) + 0.5 * rng.normal(size=(people, 1, columns))
        data = data * rng.lognormal(0, 0.3, (people, 1, 1)) + levels
    return data


def _drift(rng, rows):
    """Fatigue, learning and a slow swing, which no cubic follows exactly."""
    time = np.linspace(0, 1, rows)
    learning = np.exp(-time / rng.uniform(0.1, 0.4))
    swing = np.sin(2 * np.pi * (rng.uniform(0.5, 2) * time + rng.random()))
    return time + rng.uniform(-1, 1) * learning + rng.uniform(0, 0.4) * swing


def _wandering(rng, rows):
    return rng.normal(size=rows).cumsum()


def _order(rng, rows):
    """Everyone's second block differs from their first in the same way."""
    return (np.arange(rows) >= rows / 2).astype(float)
