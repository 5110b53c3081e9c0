"""Whether a rest is like those that a model was trained on. A line through twenty people says nothing far from them.

The features alone cannot tell: a filter moves a responder's to where a non-responder's would be. It also bends the
spectrum, so the spectrum's shape is compared too, as far up as the features read it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import fdtri, stdtrit

from labctl.predictor.discriminant import shrunk_covariance
from labctl.predictor.familiar import Familiar
from labctl.predictor.features import Observation
from labctl.predictor.spec import FeatureSpec

_EDGES_HZ = (3, 5, 8, 13, 20, 30, 45, 65, 90, 125, 160, 200)
_MOST_POWER_HZ = 30
"""The total, which the features are relative to, lies nearly all below this."""
_FALSE_ALARMS = 0.003
"""For the levels, and again for all the steps together. Real people have wider tails than this assumes."""
_LEAST_SD = 0.04
"""Caps and days differ by this much, however alike the training people were."""
_LEAST_RHYTHM_HZ = 4.0
_DB = 20 / np.log(10)


def describe(rests: Sequence[Observation], spec: FeatureSpec) -> Familiar:
    top = max(spec.band[1], _MOST_POWER_HZ)
    wanted = _EDGES_HZ[: np.searchsorted(_EDGES_HZ, top) + 1]
    edges = tuple(edge for edge in wanted if all(edge <= len(rest.spectrum) for rest in rests))
    levels = np.array([rest.log_powers for rest in rests])
    steps = np.array([_steps(rest.spectrum, edges) for rest in rests])
    covariance = shrunk_covariance(levels - levels.mean(axis=0), freedom=len(rests) - 1)
    return Familiar(
        people=len(rests),
        seconds=float(np.median([rest.seconds for rest in rests])),
        levels=levels.mean(axis=0).tolist(),
        level_covariance=covariance.tolist(),
        edges=edges,
        steps=steps.mean(axis=0).tolist(),
        step_variances=steps.var(axis=0, ddof=1).tolist(),
    )


def strangeness(rest: Observation, familiar: Familiar, spec: FeatureSpec) -> str:
    """Return how this rest is unlike the training rests, or nothing if it is like them."""
    how = _strange_shape(rest, familiar) or _strange_level(rest, familiar, spec)
    return how and f"This EEG is unlike that of the {familiar.people} people whom the model was trained on: {how}"


def _strange_shape(rest: Observation, familiar: Familiar) -> str:
    edges = [edge for edge in familiar.edges if edge <= len(rest.spectrum)]
    steps = _steps(rest.spectrum, edges)
    if not len(steps):
        return ""
    usual, widths = np.array(familiar.steps[: len(steps)]), np.diff(edges)
    between_people = np.array(familiar.step_variances[: len(steps)]) * (1 + 1 / familiar.people)
    spreads = np.sqrt(between_people + _LEAST_SD**2 + _from_brevity(rest, familiar, widths[:-1], widths[1:]))
    distances = np.abs(steps - usual) / spreads
    worst = int(distances.argmax())
    if distances[worst] <= stdtrit(familiar.people - 1, 1 - _FALSE_ALARMS / 2 / len(steps)):
        return ""
    low, middle, high = edges[worst : worst + 3]
    return (
        f"from {low}-{middle} Hz to {middle}-{high} Hz its spectrum changes by {steps[worst] * _DB:+.1f} dB, and "
        f"theirs by {usual[worst] * _DB:+.1f} ± {spreads[worst] * _DB:.1f} dB. "
        "Use the amplifier, filters and reference that they had."
    )


def _strange_level(rest: Observation, familiar: Familiar, spec: FeatureSpec) -> str:
    people, count = familiar.people, len(familiar.levels)
    noise = _LEAST_SD**2 + _from_brevity(rest, familiar, spec.band[1] - spec.band[0], _LEAST_RHYTHM_HZ)
    covariance = np.array(familiar.level_covariance) * (1 + 1 / people) + noise * np.eye(count)
    offsets = np.array(rest.log_powers) - familiar.levels
    distance = np.sqrt(offsets @ np.linalg.solve(covariance, offsets))
    if distance**2 <= count * fdtri(count, people - 1, 1 - _FALSE_ALARMS):
        return ""
    worst = int((np.abs(offsets) / np.sqrt(np.diag(covariance))).argmax())
    return (
        f"its relative power lies {distance:.0f} standard deviations from theirs, and is "
        f"{rest.log_powers[worst]:.2f} at {spec.channels[worst]}, against their {familiar.levels[worst]:.2f}. "
        "Check the electrodes, and that the participant is relaxed and the cap is the same."
    )


def _steps(spectrum: Sequence[float], edges: Sequence[int]) -> np.ndarray:
    """Each band's level is its median, which neither mains nor a notch moves."""
    log_amplitude = np.array(spectrum) * np.log(10) / 2
    return np.diff([np.median(log_amplitude[low:high]) for low, high in pairwise(edges)])


def _from_brevity(
    rest: Observation, familiar: Familiar, one_hz: float | np.ndarray, other_hz: float | np.ndarray
) -> float | np.ndarray:
    """Return the variance that a rest shorter than the training ones adds to the ratio of two bands of these widths."""
    shortfall = max(1 / rest.seconds - 1 / familiar.seconds, 0.0)
    return shortfall * (1 / one_hz + 1 / other_hz) / 2
