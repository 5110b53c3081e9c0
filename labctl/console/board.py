"""What the operator needs to know, kept up to date from the events. It draws nothing."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from labctl.config.protocol import Protocol
from labctl.config.quantities import clock_text
from labctl.console.messages import PartBegins
from labctl.messages import Message
from labctl.session import events
from labctl.tasks.reach.records import HomeFound, TrialEnded, WorkspaceFound
from labctl.tasks.reach.settings import Reach

Tone = Literal["step", "plain", "good", "warning", "alarm"]
_SETTLING_S = 0.25  # a mask that holds from a part's start is told a moment after that start
_END_OF_ARMING = events.CurrentOn | events.StepEnded | PartBegins
_CAUSES = {
    "finished": "at the block's end",
    "halted": "as asked",  # by the operator, or by a block that has had its trials
    "stop": "by STOP",
    "opened": "by a new guard, as the last one was lost",
    "silence": "as labctl did not answer the guard",
    "monitor": "by the monitor",
    "controller": "as the controller was lost",
    "fault": "after a fault",
}
"""Why current went off, by the guard's name for it."""


@dataclass
class Board:
    protocol: Protocol
    part: int = 1
    earlier_s: float = 0.0
    """How long the earlier parts were."""
    began: float | None = None
    """Of this part, on its own clock."""
    step: int | None = None
    until: float | None = None
    outcomes: dict[int, str] = field(default_factory=dict)
    prompt: events.Prompt | None = None
    alarms: dict[str, events.Alarm] = field(default_factory=dict)
    mask: events.Masked | None = None
    armed: events.Armed | None = None
    current: events.CurrentOn | None = None
    delivered: float = 0.0
    """Seconds of current, at most. That is the figure by which the rest of a block is offered."""
    trains: list[events.Train] = field(default_factory=list)
    """Those of the present stretch."""
    rhythm: events.RhythmFitted | None = None
    scene: events.Scene = field(default_factory=lambda: events.Scene(kind="text"))
    home: HomeFound | None = None
    workspace: WorkspaceFound | None = None
    trials: list[TrialEnded] = field(default_factory=list)
    gamma: deque[tuple[float, events.Gamma]] = field(default_factory=lambda: deque(maxlen=3600))
    """Each with its `elapsed` time."""
    bad_channels: frozenset[str] = frozenset()
    _attempt: int = 1
    _doubted_s: float = 0.0
    _unconfirmed: events.CurrentOff | None = None

    @property
    def masked(self) -> bool:
        return bool(self.mask and self.mask.on)

    @property
    def eeg_shown_from(self) -> float:
        """Earlier samples are never drawn, however late they come."""
        if self.masked or self.began is None:
            return math.inf
        return self.mask.time if self.mask else self.began + _SETTLING_S

    def elapsed(self, time: float) -> float:
        """Return for how long the session had been recorded by a time of this part."""
        return self.earlier_s + (0.0 if self.began is None else time - self.began)

    def apply(self, event: Message) -> None:
        if isinstance(event, _END_OF_ARMING) or (isinstance(event, events.Prompt) and event.topic != "started"):
            self.armed = None
        match event:
            case PartBegins():
                self._begin(event)
            case events.ChannelMarked(bad=True):
                self.bad_channels |= {event.label}
            case events.ChannelMarked():
                self.bad_channels -= {event.label}
            case events.SessionStarted():
                self.began = event.time
            case events.StepStarted():
                self.step, self._attempt, self.until = event.step, event.attempt, None
            case events.StepEnded():
                self.outcomes[event.step], self.until = event.outcome, None
            case events.Countdown():
                self.until = event.until
            case events.Prompt():
                self.prompt = event
            case events.PromptClosed():
                self.prompt = None
            case events.Alarm():
                self.alarms[event.key] = event
            case events.AlarmCleared():
                self.alarms.pop(event.key, None)
            case events.Masked():
                self.mask = event
            case events.Armed():
                self.armed = event
            case events.CurrentOn():
                self.current = event
                self.trains = []
            case events.Train():
                self.trains.append(event)
            case events.CurrentOff():
                self.current = None
                self._count(event, 1)
                if self._unconfirmed:  # which this one corrects
                    self._count(self._unconfirmed, -1)
                self._unconfirmed = None if event.confirmed else event
            case events.Onset():
                self.scene = event.scene
            case HomeFound():
                self.home = event
            case WorkspaceFound():
                self.workspace = event
            case TrialEnded():
                self.trials.append(event)
            case events.RhythmFitted():
                self.rhythm = event
            case events.Gamma():
                self.gamma.append((self.elapsed(event.time), event))

    def _begin(self, part: PartBegins) -> None:
        """Whatever was open when the last part broke off is over. A part begins only with the current off."""
        at_least, self.delivered = part.delivered
        self._doubted_s = self.delivered - at_least
        self.protocol, self.part, self.earlier_s = part.protocol, part.number, part.elapsed
        self.began = self.until = self.prompt = self.mask = self.current = self._unconfirmed = None
        self.alarms = {}
        self.scene = events.Scene(kind="text")

    def _count(self, off: events.CurrentOff, sign: int) -> None:
        at_most = max(off.at_most, off.delivered)
        self.delivered += sign * at_most
        self._doubted_s += sign * (at_most - off.delivered)

    def stimulation_text(self, now: float) -> str:
        planned = sum(seconds for _, seconds in self.protocol.stimulated_blocks.values())
        if not planned:
            return "No stimulation in this session"
        state = "UNCONFIRMED" if self._unconfirmed else f"ON, block {_block(self.current)}" if self.current else "off"
        if self.armed and not self._unconfirmed:
            when = f"in {math.ceil(left)} s" if (left := (self.scene.until or now) - now) > 0 else "now"
            return f"Stimulation ARMED: block {self.armed.label} starts {when}"
        if any(map(self.protocol.hides_dose_of, self.protocol.stimulated_blocks)):
            return f"Stimulation {state} · at most {clock_text(planned)} in this session"
        if self.current and self.current.in_trains:
            state += f", {len(self.trains)} trains"
        so_far = clock_text(self.delivered + self._flowing(now))
        if self._doubted_s >= 1:
            so_far = f"at most {so_far}"
        return f"Stimulation {state} · {so_far} of {clock_text(planned)} delivered"

    def _flowing(self, now: float) -> float:
        """Return the seconds of current in the stretch that is under way."""
        pieces = [] if not self.current else self.trains if self.current.in_trains else [self.current]
        return sum(min(max(now - piece.time, 0), piece.seconds) for piece in pieces)

    def trial_text(self) -> str:
        """Return how far a block that goes by its count of trials has come."""
        step = None if self.step is None else self.protocol.steps[self.step]
        if not (isinstance(step, Reach) and step.trials) or self.outcomes.get(self.step or 0) in ("done", "skip"):
            return ""
        done = sum(
            (one.step, one.attempt) == (self.step, self._attempt) and one.outcome != "void" for one in self.trials
        )
        return f"Trial {min(done + 1, step.trials)} of {step.trials}"

    def describe(self, event: Message) -> tuple[Tone, str] | None:
        """Return an event as a line for the operator, or None if it needs none."""
        match event:
            case events.SessionStarted() if self.part > 1:
                return "step", f"Resumed, as part {self.part}."
            case events.Armed():
                return "warning", f"Block {event.label} is armed. Its current is about to start."
            case events.Answered(by_participant=True) if self.protocol.blinded and "guess" in event.question:
                return "good", f"The participant answered '{event.question}'. It is not shown, as it could sway you."
            case events.Answered():
                who = "The participant answered" if event.by_participant else "Answered"
                return "good", f"{who} '{event.question}': {event.answer or '(nothing)'}"
            case events.ChannelMarked():
                return "warning", str(event)
            case events.Notice(topic="adverse"):
                return "warning", f"Adverse event: {event.text}"
            case events.StepStarted():
                step = self.protocol.steps[event.step]
                seconds = step.seconds(self.protocol.task)
                details = ", ".join(filter(None, [clock_text(seconds) if seconds else "", step.details]))
                again = f", attempt {event.attempt}" * (event.attempt > 1)
                return ("step", f"Step {event.step + 1} of {len(self.protocol.steps)}: {event.title}{again}  {details}")
            case TrialEnded(kinematics=reach) if reach:
                step = self.protocol.steps[event.step]
                assert isinstance(step, Reach)
                scored = getattr(reach, step.own_task(self.protocol.task).score_by)
                measures = f"{reach.mean_speed_m_s:.2f} m/s, NARJ {scored:.1f}, score {event.score}"
                if event.target_angle_deg is not None and event.direction_error_deg is not None:
                    measures += f", {event.direction_error_deg:+.0f}° off"
                return "plain", f"Trial {event.trial}: reached, {measures}"
            case TrialEnded():
                return "plain", f"Trial {event.trial}: {event.outcome}" + f" ({event.reason})" * bool(event.reason)
            case events.RestEnded(features=features) if not features.problems:
                used = features.seconds if features.used_seconds is None else features.used_seconds
                bad = [f"Check {features.list_bad_channels()}."] if features.bad_channels else []
                return "good", " ".join([f"The rest is usable: {used:.0f} s.", *features.remarks(), *bad])
            case events.Look(result=look):
                return "plain", f"Look: {look.reason or format(look.probability, '.3f')}"
            case events.Predicted():
                return "good" if event.result.prediction else "warning", f"Prediction: {event}"
            case events.CurrentOn(in_trains=True):
                return "warning", f"Stimulation ON, in trains: block {_block(event)}."
            case events.TrainMissed():
                return "warning", f"A train was withheld: {event.why}."
            case events.FrequencyChosen():
                return "good" if event.source in ("peak", "kept") else "warning", str(event)
            case events.CurrentOn():
                return "warning", f"Stimulation ON: block {_block(event)}, {clock_text(event.seconds)}."
            case events.RhythmFitted():
                return "good" if event.found.model else "warning", str(event)
            case events.CurrentOff(confirmed=True) if self.protocol.hides_dose_of(event.step):
                return "good", f"{_off(event)}."
            case events.CurrentOff(confirmed=True):
                return "good", f"{_off(event)}, after {clock_text(event.delivered)}."
            case events.Alarm():
                return "alarm", f"ALARM: {event.text} {event.remedy}"
            case events.AlarmCleared():
                return "good", f"The {event.key} alarm is over."
            case events.Notice():
                return ("plain", f"Note: {event.text}") if event.topic == "note" else ("warning", event.text)
            case events.SessionEnded():
                return "step", f"Session {event.outcome}. {event.reason}".strip()
        return None


def _off(off: events.CurrentOff) -> str:
    return f"Stimulation off {_CAUSES.get(off.cause, f'({off.cause})')}"


def _block(on: events.CurrentOn) -> str:
    return f"{on.label} ({on.condition:.24})" if on.condition else on.label
