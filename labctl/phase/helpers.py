"""Sum up the other channels in a few traces that help to forecast the rhythm."""

import numpy as np

from labctl.phase.screening import BLOCK_S, WILD

_MOST = 12
_SEGMENT_S = 0.5
_SPOILT_SHARE = 0.04
"""The most of a rest that artefacts in helpers may spoil. Live, the loop must wait each of them out."""
_NEAR_HZ = 12.0
_ALIKE = 100.0
"""A channel that is so many times stronger or weaker than the rhythm's own measures something else, such as time."""
_NEGLIGIBLE = 1e-6


def find_helpers(runs: list[np.ndarray], weights: np.ndarray, rate: float, hz: float) -> np.ndarray:
    """Return ``(n_helpers, n_channels)`` weights, from runs of ``(n_bins, n_channels)`` in which the rhythm is clean.

    They are the principal components, near the rhythm's frequency, of what the channels do not share with the rhythm.
    Each is as strong there as the rhythm. A channel that cannot be trusted has a weight of zero in all.
    """
    length = round(_SEGMENT_S * rate)
    segments = np.concatenate([run[: len(run) // length * length].reshape(-1, length, len(weights)) for run in runs])
    steady, calm = _steady(segments, rate)
    waves = _near(segments[calm], rate, hz)
    own = weights != 0
    strengths = np.linalg.norm(waves, axis=0)
    relative = strengths / strengths[own].mean()
    chosen = steady & (relative > 1 / _ALIKE) & (relative < _ALIKE)

    rhythm = waves[:, own] @ weights[own]
    shared = rhythm @ waves[:, chosen] / (rhythm @ rhythm)
    # Each channel counts alike, so that a noisy one cannot claim a component for itself.
    unshared = (waves[:, chosen] - np.outer(rhythm, shared)) / strengths[chosen]
    components = _components(unshared) / strengths[chosen] * np.linalg.norm(rhythm)
    helpers = np.zeros((len(components), len(weights)))
    helpers[:, chosen] = components
    helpers -= np.outer(components @ shared, weights)

    # A component may gather blinks that were too faint to notice in any one channel.
    used = chosen | own
    kept, _ = _steady(segments[:, :, used] @ helpers[:, used].T, rate)
    return helpers[kept]


def _components(columns: np.ndarray) -> np.ndarray:
    """Return the weights of the first principal components, each scaled to a norm of 1 over the rows."""
    powers, directions = np.linalg.eigh(columns.T @ columns)
    best = np.flatnonzero(powers > _NEGLIGIBLE)[::-1][:_MOST]
    directions = directions[:, best].T
    # An eigenvector's sign is arbitrary. Its greatest entry cannot settle that, since two may tie.
    signs = np.sign(directions @ np.sqrt(2 + np.arange(len(powers))))
    return directions * (signs / np.sqrt(powers[best]))[:, None]


def _steady(segments: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Mark the signals that seldom hold an artefact, and the segments in which none of those does."""
    n_segments, length, n_signals = segments.shape
    block = max(round(BLOCK_S * rate), 1)
    n_blocks = length // block
    levels = segments[:, : n_blocks * block].reshape(n_segments, n_blocks, block, n_signals).mean(axis=2)
    swings = np.ptp(levels, axis=1)
    odd = ~((swings > 0) & (swings <= WILD * np.median(swings, axis=0)))
    steady = np.isfinite(segments).all(axis=(0, 1))
    for worst in np.argsort(-odd.sum(axis=0), kind="stable"):
        if odd[:, steady].any(axis=1).mean() <= _SPOILT_SHARE:
            break
        steady[worst] = False
    return steady, ~odd[:, steady].any(axis=1)


def _near(segments: np.ndarray, rate: float, hz: float) -> np.ndarray:
    """Return the segments' Fourier coefficients near `hz`, as real ``(n_coefficients, n_channels)``."""
    changes = np.diff(segments, axis=1)
    changes -= changes.mean(axis=1, keepdims=True)  # drift
    times = np.arange(changes.shape[1]) / rate
    freqs = hz + np.arange(-_NEAR_HZ, _NEAR_HZ + 1, 1 / _SEGMENT_S)
    freqs = freqs[(freqs > 2) & (freqs < rate / 2)]
    turns = 2 * np.pi * np.outer(freqs, times)
    waves = np.vstack([np.cos(turns), np.sin(turns)]) * np.hanning(len(times))
    return (waves @ changes).reshape(-1, segments.shape[2])
