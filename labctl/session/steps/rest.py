"""A rest: a fixation cross or closed eyes, a running gamma estimate, and the features at the end."""

import numpy as np

from labctl.config.rhythm import Rhythm
from labctl.config.roles import EEG
from labctl.config.steps import READING_S, Rest
from labctl.phase.messages import FoundRhythm
from labctl.predictor.features import Features
from labctl.predictor.rest import RUNNING_EPOCHS, RestData
from labctl.predictor.spec import FeatureSpec
from labctl.session import events, frequencies
from labctl.session.context import LATE_S, Interrupted, Plan, Session
from labctl.session.locking import RhythmData
from labctl.session.trains import has_had_all_trains
from labctl.streams.marks import Marks

_LAST_SAMPLES_S = 0.005
_GAMMA_EVERY = 2  # seconds


def rest(s: Session, step: Rest) -> Plan[None]:
    if s.round or has_had_all_trains(s):
        yield from _sit_under_current(s, step)
        return
    features, rhythm = yield from _record(s, step)
    choices = [frequencies.choice(s.protocol.peaks[key], found) for key, found in features.peaks.items()]
    if doubt := _doubt(features, choices, rhythm):
        s.request_waiting()
        response = yield from s.ask(events.Prompt(topic="rest", text=doubt, actions=("repeat", "continue")))
        if response and response.action == "repeat":
            s.emit(events.Notice(topic="deviation", text=f"Step {s.step + 1}, an unusable rest, repeated."))
            raise Interrupted("repeat")
    for choice in choices:
        s.emit(choice)
    if rhythm:
        s.emit(events.RhythmFitted(found=rhythm))


def _doubt(features: Features, choices: list[events.FrequencyChosen], rhythm: FoundRhythm | None) -> str:
    """Return what to ask the operator, if the rest did not give all that it should."""
    lacks = [choice for choice in choices if choice.source != "peak"]
    going_on = "without"
    if lacks:
        fallbacks = [f"{choice.hz:g} Hz" for choice in lacks if choice.hz]
        going_on = f"with {' and '.join(fallbacks)}" if len(fallbacks) == len(lacks) else "with no stimulation"
    if rhythm and not rhythm.model:
        going_on = "with no locked trains"
    if features.problems:
        return f"This rest is not usable. {' '.join(features.problems)} Repeat it, or continue {going_on}."
    if rhythm and not rhythm.model:
        return f"This rest has no rhythm to lock to. {rhythm.reason} Repeat it, or continue {going_on}."
    reasons = " ".join(features.peaks[choice.peak].reason for choice in lacks)
    return f"This rest gives no own frequency. {reasons} Repeat it, or continue {going_on}." if lacks else ""


def _scene(step: Rest) -> events.Scene:
    closed = events.Scene(kind=events.EYES_CLOSED, text=step.closed_text)
    return closed if step.eyes == "closed" else events.Scene(kind="fixation")


def _sit_under_current(s: Session, step: Rest) -> Plan[None]:
    """Its EEG is recorded but not judged: even its quality would tell the condition."""
    stop = s.now + step.duration
    yield from s.show(_scene(step))
    s.countdown(stop)
    yield from s.wait(stop)


def _record(s: Session, step: Rest) -> Plan[tuple[Features, FoundRhythm | None]]:
    if step.has_lead_in:
        asked = yield from s.show(events.Scene(kind="text", text=step.instruction))
        yield from s.wait(asked + READING_S)
    spec, before = s.setup.spec_of_rest(s.step), s.eeg.count
    data, stop = yield from listen(s, _scene(step), step.duration, spec)
    rhythm_data = _collect_rhythm(s, step)
    s.countdown(stop)
    yield from s.wait(stop)
    yield from s.wait(stop + LATE_S, done=lambda: data.complete or s.eeg.stale, every=_LAST_SAMPLES_S)
    for feed in s.streams.values():
        feed.listener = None
    if step.eyes == "closed":
        s.request_waiting()  # which sounds the tone

    if rhythm_data:
        rhythm_data.bad_channels = frozenset(s.so_far.bad_channels)
    peaks = frequencies.wanted_from_rest(s, step.name)
    features = yield from s.measure(data, spec, peaks, rhythm_data.fit if rhythm_data else None)
    start_s, stop_s = (time - (s.eeg.origin or 0) for time in data.span) if data.span else (None, None)
    s.emit(
        events.RestEnded(
            step=s.step, first_sample=before + data.skipped, start_s=start_s, stop_s=stop_s, features=features
        )
    )
    return features, _found_rhythm(s, rhythm_data.rhythm, features) if rhythm_data else None


def _collect_rhythm(s: Session, step: Rest) -> RhythmData | None:
    """Begin to collect the rhythm's stream too, if this is the rest that its estimator is fitted on."""
    rhythm = s.protocol.rhythm
    if not rhythm or rhythm.rest != step.name:
        return None
    data, feed = RhythmData.of(s.setup, rhythm), s.streams[rhythm.stream]
    listeners = [listener for listener in (feed.listener, data.extend) if listener]

    def tell_all(times: np.ndarray, samples: np.ndarray) -> None:
        for listener in listeners:
            listener(times, samples)

    feed.listener = tell_all
    return data


def _found_rhythm(s: Session, rhythm: Rhythm, features: Features) -> FoundRhythm:
    """What is no usable EEG may still have a peak, such as a test signal's."""
    if features.problems and rhythm.stream == EEG:
        return FoundRhythm(reason="Its rest was not usable.")
    assert s.measured
    return s.measured.rhythm or FoundRhythm(reason="The estimator could not be fitted.")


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
        data.mark_bad(s.so_far.bad_channels)
        data.extend(times, s.setup.required_eeg.microvolts(samples), stamps)
        if spec and data.seconds >= due:
            due = data.seconds + _GAMMA_EVERY
            s.emit(events.Gamma(log_power=data.running(spec)))

    for batch in early:
        extend(*batch)
    s.eeg.listener = lambda times, samples: extend(times, samples, s.eeg.stamps)
    return data, start + duration
