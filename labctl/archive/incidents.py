"""What a session holds about harm to the participant. None of it depends on a block's condition."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from labctl.archive.sessions import RecordedSession
from labctl.archive.timeline import legs_of
from labctl.session import events
from labctl.session.inputs import Operator

ADVERSE = "adverse"
"""Begins the id of a question whose answer is an adverse event."""
_NOTHING = {"", "-", "0", "n/a", "no", "none", "nothing"}
_ALARMS_OF_CURRENT = "current", "stall", "mismatch"
_WITH_A_REASON = "pause", "end", "skip", "repeat"


class Incident(NamedTuple):
    """`blocks` has the labels of those that had been stimulated by then. `elapsed` is on the session's clock."""

    kind: Literal["adverse event", "note", "STOP", "reason", "alarm"]
    text: str
    step: int
    elapsed: float
    blocks: tuple[str, ...]

    @property
    def is_adverse(self) -> bool:
        return self.kind == "adverse event"


def incidents(session: RecordedSession) -> list[Incident]:
    """Return the adverse events, and all else in which one could hide: whatever the operator typed, and alarms."""
    found: list[Incident] = []
    asked: dict[tuple[int, str], Incident] = {}
    step, blocks = 0, tuple[str, ...]()
    for leg in legs_of(session.parts):
        for entry in leg.part.entries:
            here = Incident("note", "", step + 1, leg.elapsed(entry.time), blocks)
            found += _of_command(entry.input, here) if isinstance(entry.input, Operator) else ()
            for event in entry.outputs:
                match event:
                    case events.StepStarted():
                        step = event.step
                    case events.CurrentOn() if event.label not in blocks:
                        blocks = (*blocks, event.label)
                    case events.Alarm() if event.key in _ALARMS_OF_CURRENT:
                        found.append(here._replace(kind="alarm", text=event.text))
                    case events.Notice(topic="adverse"):
                        found.append(here._replace(kind="adverse event", text=event.text))
                    case events.Answered():
                        asked.setdefault((event.step, event.question), here._replace(step=event.step + 1))
    for index, question, answer in session.answered():
        if question.id.casefold().startswith(ADVERSE) and answer.casefold().rstrip(".") not in _NOTHING:
            # A question that was cut short can still have been answered since, by a correction.
            place = asked.get((index, question.id), here._replace(step=index + 1))
            text = f"{question.text} {answer}" if question.choices else answer
            found.append(place._replace(kind="adverse event", text=text))
    return sorted(found, key=lambda incident: incident.elapsed)


def _of_command(command: Operator, here: Incident) -> Iterator[Incident]:
    text = command.text.strip()
    if command.action == "stop":
        yield here._replace(kind="STOP", text=text)
    elif command.action == "note" and text:
        yield here._replace(text=text)
    elif command.action in _WITH_A_REASON and text and command.by == "operator":
        yield here._replace(kind="reason", text=f"{command.action}: {text}")


def blocks_text(blocks: tuple[str, ...], order: dict[str, str] | None) -> str:
    """Return labels with their conditions, if those may be known."""
    named = [f"{label} ({order[label]})" if order and label in order else label for label in blocks]
    return ", ".join(named) or "none"
