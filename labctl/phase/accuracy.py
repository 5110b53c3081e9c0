"""Score forecasts against the true phase."""

import math
from typing import NamedTuple

import numpy as np

from labctl.phase.truth import REACH_S, true_phase

_CONFIDENT_SHARE = 0.25


class Accuracy(NamedTuple):
    """Mean absolute errors, of which chance is 90°. All are NaN if no forecast could be scored."""

    error_deg: float
    confident_error_deg: float
    """Over the most confident quarter."""
    bias_deg: float
    """The circular mean of the errors. It is positive if the forecasts run ahead."""


def errors_of(forecasts: np.ndarray, signal: np.ndarray, sfreq: float, hz: float, horizon: float) -> np.ndarray:
    """Return in radians how far the forecast at each sample of an unbroken signal is ahead of the truth.

    It is NaN where either is unknown, as the truth is near both ends.
    """
    truth = true_phase(signal, sfreq, hz)
    reach = round(REACH_S * sfreq)
    truth[:reach] = truth[-reach:] = np.nan
    # The horizon may end between two samples. For that fraction, the rhythm is taken to turn steadily.
    ahead = round(horizon * sfreq)
    later = np.append(truth, np.full(ahead, np.nan))[ahead:]
    later *= np.exp(2j * np.pi * hz * (horizon - ahead / sfreq))
    return np.angle(forecasts * later.conj())


def accuracy_of(errors: np.ndarray, confidence: np.ndarray) -> Accuracy:
    known = np.isfinite(errors)
    if not known.any():
        return Accuracy(math.nan, math.nan, math.nan)
    errors, confidence = errors[known], confidence[known]
    confident = confidence >= np.quantile(confidence, 1 - _CONFIDENT_SHARE)
    return Accuracy(
        error_deg=math.degrees(np.abs(errors).mean()),
        confident_error_deg=math.degrees(np.abs(errors[confident]).mean()),
        bias_deg=math.degrees(np.angle(np.exp(1j * errors).mean())),
    )
