"""What an `Estimator` would say after each sample of a recording, computed at once."""

from typing import NamedTuple

import numpy as np

from labctl.phase.estimator import Filter, share_of
from labctl.phase.model import PhaseModel
from labctl.phase.screening import are_within, running_mean

_SAMPLES_AT_ONCE = 50_000


class Estimates(NamedTuple):
    """Each has a value for each sample."""

    forecast: np.ndarray
    rank: np.ndarray
    is_clean: np.ndarray


def estimate_all(model: PhaseModel, samples: np.ndarray, horizon: float) -> Estimates:
    """Return the estimates for one unbroken run of ``(n_times, n_channels)``."""
    prepared = Filter(model)
    forecast = np.full(len(samples), complex(np.nan, np.nan))
    is_clean = np.zeros(len(samples), bool)
    first = prepared.memory - 1
    for start in range(first, len(samples), _SAMPLES_AT_ONCE):
        stop = start + _SAMPLES_AT_ONCE
        used = samples[start - first : stop, list(model.channels)]
        signals = np.where(np.isfinite(used), used, np.nan) @ prepared.mixing
        is_clean[start:stop] = are_within(prepared.screen.measure_all(signals), prepared.limits)

        # Bins are counted back from the newest sample, so there are `step` ways to cut a recording into them.
        means = running_mean(signals[:, : 1 + prepared.n_helpers], model.step)
        for shift in range(min(model.step, len(signals) - first)):
            parts = polynomials(means[shift :: model.step], prepared.own_taps, prepared.helper_taps)
            forecast[start + shift : stop : model.step] = evaluate(parts, horizon, model.hz)

    sizes = prepared.sizes_at(horizon)
    rank = np.interp(np.abs(forecast), sizes, np.linspace(0, 1, len(sizes)))
    return Estimates(forecast, np.nan_to_num(rank), is_clean)


def polynomials(bins: np.ndarray, own_taps: np.ndarray, helper_taps: np.ndarray) -> np.ndarray:
    """Apply a `Filter`'s taps to each window in ``(n_bins, n_traces)``, and return ``(n_rows, n_windows)``.

    The sums are direct. Through an FFT, a later sample would reach an earlier window by rounding, and a NaN all.
    """
    rhythm, *helpers = np.ascontiguousarray(bins.T)
    parts = np.array([np.correlate(rhythm, taps) for taps in own_taps])
    unread = own_taps.shape[1] - helper_taps.shape[1]
    for index, helper in enumerate(helpers):
        parts += [np.correlate(helper[unread:], taps) for taps in helper_taps[:, :, index]]
    return parts


def evaluate(parts: np.ndarray, horizon: float, hz: float) -> np.ndarray:
    """Return the forecasts at a horizon, from their `polynomials`."""
    real, imaginary = (np.polynomial.polynomial.polyval(share_of(horizon), parts[row::2]) for row in (0, 1))
    return (real + 1j * imaginary) * np.exp(2j * np.pi * hz * horizon)
