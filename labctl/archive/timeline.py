"""One clock over a session's parts. It counts recorded time, so it stands still between them."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from labctl.archive.sessions import Part
from labctl.session import events

_OUTCOMES = {"done": "done", "skip": "skipped", "repeat": "repeated", "end": "ended"}


class Leg(NamedTuple):
    """A part, with its place on that clock. `began` is on the part's own."""

    part: Part
    start: float
    stop: float
    began: float

    def elapsed(self, time: float) -> float:
        return self.start + time - self.began

    def own_time(self, elapsed: float) -> float:
        return self.began + elapsed - self.start

    @property
    def started(self) -> datetime.datetime:
        return datetime.datetime.fromisoformat(self.part.header.started)

    def seconds_since(self, earlier: Leg) -> float:
        """Return for how long nothing was recorded after an earlier part, by the computer's date."""
        return max((self.started - earlier.started).total_seconds() - (earlier.stop - earlier.start), 0.0)


def legs_of(parts: Iterable[Part]) -> list[Leg]:
    """Lay the parts end to end. One that crashed before its first input has no place."""
    legs: list[Leg] = []
    for part in (part for part in parts if part.entries):
        start = legs[-1].stop if legs else 0.0
        began, ended = part.entries[0].time, part.entries[-1].time
        legs.append(Leg(part, start, start + ended - began, began))
    return legs


@dataclass
class StepSpan:
    """One attempt at a step, or as much of it as one part holds. `number` counts from 1."""

    part: int
    number: int
    kind: str
    title: str
    stimulation: str | None
    start: float
    stop: float
    outcome: str = "interrupted"

    @property
    def caption(self) -> str:
        return " ".join(filter(None, [str(self.number), self.title, self.stimulation]))


def step_spans(legs: Iterable[Leg]) -> list[StepSpan]:
    spans: list[StepSpan] = []
    for leg in legs:
        for event in leg.part.messages(events.Event):
            if isinstance(event, events.StepStarted):
                step = leg.part.header.setup.protocol.steps[event.step]
                start = leg.elapsed(event.time)
                spans.append(
                    StepSpan(leg.part.number, event.step + 1, step.kind, event.title, step.stimulation, start, leg.stop)
                )
            elif isinstance(event, events.StepEnded):
                spans[-1].stop, spans[-1].outcome = leg.elapsed(event.time), _OUTCOMES[event.outcome]
    return spans
