"""Sum up the other channels in a few traces that help to forecast the rhythm."""

import numpy as np

_MOST = 8
_SEGMENT_S = 0.5
_WILD = 4.0
"""A segment that spans so many times a channel's usual range holds an artefact."""
_STEADY = 0.05
"""The greatest share of segments in which a helper may be wild or flat."""
_NEAR_HZ = 4.0
_NEGLIGIBLE = 1e-6


def find_helpers(runs: list[np.ndarray], weights: np.ndarray, rate: float, hz: float) -> np.ndarray:
    """Return ``(n_helpers, n_channels)`` weights, from runs of ``(n_bins, n_channels)`` in which the rhythm is clean.

    They are the principal components, near the rhythm's frequency, of what the channels do not share with the rhythm.
    Each is as strong there as the rhythm. A channel that cannot be trusted has a weight of zero in all.
    """
    length = round(_SEGMENT_S * rate)
    segments = np.concatenate([run[: len(run) // length * length].reshape(-1, length, len(weights)) for run in runs])
    steady, calm = _steady_channels(segments)
    if not steady.any():
        return np.zeros((0, len(weights)))

    used = steady | (weights != 0)
    waves = _near(segments[calm][:, :, used], rate, hz)
    rhythm = waves @ weights[used]
    waves = waves[:, steady[used]]
    shared = rhythm @ waves / (rhythm @ rhythm)
    # Each channel counts alike, so that a noisy one cannot claim a component for itself.
    strengths = np.linalg.norm(waves, axis=0)
    own = (waves - np.outer(rhythm, shared)) / strengths
    powers, directions = np.linalg.eigh(own.T @ own)
    best = [index for index in np.argsort(-powers)[:_MOST] if powers[index] > _NEGLIGIBLE]

    helpers = np.zeros((len(best), len(weights)))
    for helper, index in zip(helpers, best, strict=True):
        direction = directions[:, index]
        # An eigenvector's sign is arbitrary. Its greatest entry cannot settle that, since two may tie.
        direction = direction * np.sign(direction @ np.sqrt(np.arange(2, len(direction) + 2)))
        helper[steady] = direction / strengths * np.linalg.norm(rhythm) / np.sqrt(powers[index])
        helper -= weights * (helper[steady] @ shared)
    return helpers


def _steady_channels(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the channels that seldom hold an artefact, and the segments in which none of those does."""
    ranges = np.ptp(segments, axis=1)
    usual = np.median(ranges, axis=0)
    odd = ~((ranges > 0) & (ranges <= _WILD * usual))
    steady = np.isfinite(ranges).all(axis=0) & (odd.mean(axis=0) <= _STEADY)
    # Many channels that each fail now and then would together leave nothing clean.
    for channel in np.argsort(-odd.sum(axis=0), kind="stable"):
        if odd[:, steady].any(axis=1).mean() <= 2 * _STEADY:
            break
        steady[channel] = False
    return steady, ~odd[:, steady].any(axis=1)


def _near(segments: np.ndarray, rate: float, hz: float) -> np.ndarray:
    """Return the segments' Fourier coefficients near `hz`, as real ``(n_coefficients, n_channels)``."""
    changes = np.diff(segments, axis=1)
    changes -= changes.mean(axis=1, keepdims=True)  # drift
    times = np.arange(changes.shape[1]) / rate
    freqs = hz + np.arange(-_NEAR_HZ, _NEAR_HZ + 1, 2)
    freqs = freqs[(freqs > 2) & (freqs < rate / 2)]
    turns = 2 * np.pi * np.outer(freqs, times)
    waves = np.vstack([np.cos(turns), np.sin(turns)]) * np.hanning(len(times))
    return (waves @ changes).reshape(-1, segments.shape[2])
