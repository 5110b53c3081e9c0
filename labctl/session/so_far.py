"""How far a session has come. It follows from the events alone, which is how a session resumes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from labctl.messages import Message
from labctl.phase.messages import FoundRhythm
from labctl.predictor.features import Features
from labctl.predictor.model import Prediction
from labctl.session import events


@dataclass
class TrialCount:
    """The trials of a block's present attempt. Void ones are `tried` but not `counted`."""

    tried: int = 0
    counted: int = 0
    seconds: float = 0.0


@dataclass
class SoFar:
    finished: set[int] = field(default_factory=set)
    repeats: Counter[int] = field(default_factory=Counter)
    blocks: dict[int, TrialCount] = field(default_factory=dict)
    rests: dict[int, Features] = field(default_factory=dict)
    predictions: dict[int, Prediction] = field(default_factory=dict)
    answers: dict[tuple[int, str], str] = field(default_factory=dict)
    frequencies: dict[str, float | None] = field(default_factory=dict)
    """The person's own, by the keys of their peaks."""
    bad_channels: set[str] = field(default_factory=set)
    """Those that the operator has marked."""
    trains: Counter[int] = field(default_factory=Counter)
    armed_seconds: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    """For how long each block of trains has run."""
    _armed_until: float | None = None
    _latest: dict[type[Message], Any] = field(default_factory=dict)

    @classmethod
    def after(cls, history: Iterable[Message]) -> Self:
        so_far = cls()
        for event in history:
            so_far.apply(event)
        return so_far

    def block(self, step: int) -> TrialCount:
        return self.blocks.setdefault(step, TrialCount())

    def seconds_spent(self, step: int) -> float:
        """Return for how long a timed step is known to have run, by its trials or by its trains."""
        return max(self.block(step).seconds, self.armed_seconds[step])

    def latest[M: Message](self, kind: type[M]) -> M | None:
        """Return the last event of a kind, such as a task's calibration."""
        return self._latest.get(kind)

    @property
    def rhythm(self) -> FoundRhythm | None:
        fitted = self.latest(events.RhythmFitted)
        return fitted.found if fitted else None

    def apply(self, event: Message) -> None:
        self._latest[type(event)] = event
        match event:
            case events.StepStarted(step=step):
                self.rests.pop(step, None)
            case events.StepEnded(step=step, outcome="done" | "skip"):
                self.finished.add(step)
            case events.StepEnded(step=step, outcome="repeat"):
                self.repeats[step] += 1
                self.blocks.pop(step, None)
                self.answers = {key: answer for key, answer in self.answers.items() if key[0] != step}
            case events.Trial(step=step):
                block = self.block(step)
                block.tried, block.seconds = event.trial, event.block_time
                block.counted += event.outcome != "void"
            case events.RestEnded(step=step):
                self.rests[step] = event.features
            case events.Predicted(step=step):
                self.predictions[step] = event.result
            case events.Answered(step=step):
                self.answers[step, event.question] = event.answer
            case events.ChannelMarked(bad=True):
                self.bad_channels.add(event.label)
            case events.ChannelMarked():
                self.bad_channels.discard(event.label)
            case events.FrequencyChosen():
                self.frequencies[event.peak] = event.hz
            case events.SessionStarted() | events.CurrentOn() | events.Train() | events.CurrentOff():
                self._time_trains(event)

    def _time_trains(self, event: events.Event) -> None:
        """After a crash, a block is known to have run until its last train."""
        if isinstance(event, events.Train | events.CurrentOff) and self._armed_until is not None:
            self.armed_seconds[event.step] += event.time - self._armed_until
        if isinstance(event, events.Train):
            self.trains[event.step] += 1
        goes_on = isinstance(event, events.Train) or (isinstance(event, events.CurrentOn) and event.in_trains)
        self._armed_until = event.time if goes_on else None
