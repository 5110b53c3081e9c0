"""A rest: a fixation cross, a running gamma estimate, and the features at the end."""

import numpy as np

from labctl.config.steps import Rest
from labctl.predictor.features import Features
from labctl.predictor.rest import RUNNING_EPOCHS, RestData
from labctl.predictor.spec import FeatureSpec
from labctl.session import events
from labctl.session.context import LATE_S, Interrupted, Plan, Session
from labctl.streams.marks import Marks

_LAST_SAMPLES_S = 0.005
_GAMMA_EVERY = 2  # seconds


def rest(s: Session, step: Rest) -> Plan[None]:
    if problems := (yield from _record(s, step)).problems:
        text = f"This rest is not usable. {' '.join(problems)} Repeat it, or continue without."
        response = yield from s.ask(events.Prompt(topic="rest", text=text, actions=("repeat", "continue")))
        if response and response.action == "repeat":
            s.emit(events.Notice(topic="deviation", text=f"Step {s.step + 1}, an unusable rest, repeated."))
            raise Interrupted("repeat")


def _record(s: Session, step: Rest) -> Plan[Features]:
    spec, before = s.setup.spec_of_rest(s.step), s.eeg.count
    data, stop = yield from listen(s, events.Scene(kind="fixation"), step.duration, spec)
    s.countdown(stop)
    yield from s.wait(stop)
    yield from s.wait(stop + LATE_S, done=lambda: data.complete or s.eeg.stale, every=_LAST_SAMPLES_S)
    s.eeg.listener = None

    features = yield from s.measure(data, spec)
    start_s, stop_s = (time - (s.eeg.origin or 0) for time in data.span) if data.span else (None, None)
    s.emit(
        events.RestEnded(
            step=s.step, first_sample=before + data.skipped, start_s=start_s, stop_s=stop_s, features=features
        )
    )
    return features


def listen(s: Session, scene: events.Scene, duration: float, spec: FeatureSpec | None) -> Plan[tuple[RestData, float]]:
    """Show a scene and collect the EEG from its onset on. Returns the growing data, and when they will end."""
    early: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    s.eeg.listener = lambda times, samples: early.append((times, samples, s.eeg.stamps))
    start = (yield from s.show(scene)) + 0.5 / s.setup.required_eeg.sfreq  # so that its first sample follows the flip
    marks = Marks(not_reference=s.eeg.moved_channels())
    data = RestData(
        s.setup.required_eeg, s.setup.mains, start=start, stop=start + duration, marks=marks, unmixing=s.setup.unmixing
    )
    due = RUNNING_EPOCHS

    def extend(times: np.ndarray, samples: np.ndarray, stamps: np.ndarray) -> None:
        nonlocal due
        data.origin = s.eeg.origin or 0.0
        data.extend(times, s.setup.required_eeg.microvolts(samples), stamps)
        if spec and data.seconds >= due:
            due = data.seconds + _GAMMA_EVERY
            s.emit(events.Gamma(log_power=data.running(spec)))

    for batch in early:
        extend(*batch)
    s.eeg.listener = lambda times, samples: extend(times, samples, s.eeg.stamps)
    return data, start + duration
