"""Neurofeedback: a bar that follows the participant's gamma power, once a second."""

import numpy as np

from labctl.config.steps import Feedback
from labctl.eeg.names import find_channels
from labctl.predictor.features import Features
from labctl.predictor.rest import RUNNING_EPOCHS, RestData
from labctl.session.context import Plan, Session
from labctl.session.events import Scene
from labctl.session.steps.rest import listen

SETTING_S = 10
RANGE = 1.0  # of log power, from the bar's bottom to its top


def feedback(s: Session, step: Feedback) -> Plan[None]:
    spec = s.setup.spec_of_rest(s.step)
    scene = Scene(kind="feedback", text=step.text, level=0.5, frozen=True)
    assert spec
    data, stop = yield from listen(s, scene, step.duration, spec)
    s.countdown(stop)
    due = SETTING_S
    start = None
    picks = list(find_channels(spec.channels, s.setup.required_eeg.labels).values())
    while (yield from s.wait(stop, done=lambda: data.seconds >= due)):  # noqa: B023
        due = data.seconds + 1
        if start is None:
            start = _setting(data, data.slide(SETTING_S).features(spec))
            continue
        window, (power, muscle) = data.slide(RUNNING_EPOCHS), start
        features = window.features(spec)
        # Muscle shares the band, so tensing would raise the bar. It stays frozen until the window is clean.
        if features.problems or any(_tense(epoch.muscle / muscle, picks) for epoch in window.epochs):
            scene = scene.model_copy(update={"frozen": True, "text": s.protocol.texts.frozen})
        else:
            level = 0.5 + (np.mean(list(features.log_power.values())) - power) / RANGE
            scene = Scene(kind="feedback", text=step.text, level=round(float(np.clip(level, 0, 1)), 2))
        s.request_scene(scene)


def _tense(rise: np.ndarray, picks: list[int]) -> bool:
    """Judge each channel's high-frequency power, as a multiple of its starting level.

    Gamma rises most at the chosen channels. Muscle rises as much everywhere, or far more somewhere else.
    """
    (typical, highest), chosen = np.percentile(rise, (50, 95)), rise[picks].mean()
    return bool(typical > max(1.5, 0.8 * chosen) or highest > 3 * max(chosen, 1))


def _setting(data: RestData, features: Features) -> tuple[float, np.ndarray] | None:
    """Return the starting gamma power and each channel's muscle power, or None until ten seconds are clean."""
    if features.problems:
        return None
    muscle = np.median([epoch.muscle for epoch in data.epochs], axis=0) + 1e-9
    return float(np.mean(list(features.log_power.values()))), muscle
