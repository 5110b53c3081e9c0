"""Between the journal's JSON and the engine's classes. The names on the left are the stored ones, and never change."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError
from pydantic.json_schema import models_json_schema

from labctl.config.base import STORED
from labctl.config.simulation import Simulation
from labctl.config.step_kinds import BUILT_IN
from labctl.errors import InputError
from labctl.io.reading import first_cause
from labctl.messages import Message, Record
from labctl.session import events, inputs
from labctl.session.setup import Setup
from labctl.stimulation import requests
from labctl.store import journal
from labctl.store.journal import Check, Json, PartFiles, Seen
from labctl.tasks.reach.records import HomeFound, TrialEnded, WorkspaceFound

KINDS: dict[str, type[Message]] = {
    "Alarm": events.Alarm,
    "AlarmCleared": events.AlarmCleared,
    "Answered": events.Answered,
    "Arm": requests.Arm,
    "Armed": events.Armed,
    "ChannelMarked": events.ChannelMarked,
    "ClockOffset": inputs.ClockOffset,
    "Confirm": requests.Confirm,
    "ConfirmStart": requests.ConfirmStart,
    "Countdown": events.Countdown,
    "CurrentOff": events.CurrentOff,
    "CurrentOn": events.CurrentOn,
    "DisplayLost": inputs.DisplayLost,
    "Flip": inputs.Flip,
    "Frames": inputs.Frames,
    "FrequencyChosen": events.FrequencyChosen,
    "Gamma": events.Gamma,
    "GuardLost": requests.GuardLost,
    "Halt": requests.Halt,
    "HomeFound": HomeFound,
    "Logged": events.Logged,
    "Look": events.Look,
    "Masked": events.Masked,
    "Measured": inputs.Measured,
    "Notice": events.Notice,
    "Mismatch": requests.Mismatch,
    "Onset": events.Onset,
    "Operator": inputs.Operator,
    "Predicted": events.Predicted,
    "Prepare": requests.Prepare,
    "Prepared": requests.Prepared,
    "Prompt": events.Prompt,
    "PromptClosed": events.PromptClosed,
    "Release": requests.Release,
    "Released": requests.Released,
    "Remark": inputs.Remark,
    "RestEnded": events.RestEnded,
    "RhythmFitted": events.RhythmFitted,
    "SessionEnded": events.SessionEnded,
    "SessionStarted": events.SessionStarted,
    "Show": events.Show,
    "Start": requests.Start,
    "Started": requests.Started,
    "StepEnded": events.StepEnded,
    "StepStarted": events.StepStarted,
    "Stopped": requests.Stopped,
    "Tick": inputs.Tick,
    "Train": events.Train,
    "TrainMissed": events.TrainMissed,
    "TrialEnded": TrialEnded,
    "Withheld": requests.Withheld,
    "WorkspaceFound": WorkspaceFound,
}
NAMES = {kind: name for name, kind in KINDS.items()}

DEFINITIONS = {"trial": 1, "rest": 2, "prediction": 1}
"""Raise one when the same samples would give another result. Older results are then no longer derived again."""


class JournalHeader(Record):
    """`session`, `person` and `study` are their keys in the register. `participant` is the ID at the time."""

    format: Literal[5] = 5
    session: str  # `journal.session_key` looks for it right here
    person: str
    study: str
    labctl: str
    engine: int
    definitions: dict[str, int]
    participant: str
    stratum: str = "all"
    started: str
    simulated: bool
    simulation: Simulation | None = None
    """How to start the simulator again, if labctl started it."""
    rig_path: str | None = None
    protocol_path: str | None = None
    """Where the two files were read, relative to the study if they lie in it."""
    amendments: tuple[str, ...] = ()
    """How this part's protocol differs from the last part's."""
    mouse: bool = False
    """Whether the mouse stood in for the tracker."""
    streams: tuple[str, ...]
    """In the order of the recording's streams."""
    preflight: tuple[Check, ...] = ()
    setup: Setup


class Entry(NamedTuple):
    time: float
    seen: Seen
    input: Message
    outputs: list[Message]

    def line(self) -> bytes:
        return journal.format_line(self.time, self.seen, encode(self.input), [*map(encode, self.outputs)])


def encode(message: Message) -> Json:
    fields = message.model_dump(mode="json")
    if type(message) not in NAMES:  # a lab's own event, which must stay readable without the lab's package
        return {"kind": "Logged", "time": fields.pop("time", 0.0), "name": type(message).__name__, "values": fields}
    return {"kind": NAMES[type(message)], **fields}


def decode(data: Json) -> Message:
    """A field that the class does not know is an error, and never silently dropped."""
    fields = dict(data)
    return KINDS[fields.pop("kind")].model_validate(fields, extra="forbid")


def read_header(part: PartFiles) -> JournalHeader:
    try:
        return JournalHeader.model_validate(journal.read_header(part), extra="forbid", context=STORED)
    except ValidationError as error:
        raise InputError(f"{part.journal}:1: The journal's header is damaged: {first_cause(error)}") from None


def read_entries(path: Path, *, skip_idle: bool = False) -> Iterator[Entry]:
    for line in journal.read_lines(path, skip_idle=skip_idle):
        try:
            entry = Entry(line.time, line.seen, decode(line.input), [*map(decode, line.outputs)])
        except ValueError, KeyError, TypeError:
            raise InputError(f"{path}:{line.number}: This line of the journal is damaged.") from None
        yield entry


def journal_schema() -> dict[str, Any]:
    """Return the JSON Schema of the header, of each kind of message, and of each built-in step."""
    groups: dict[str, dict[str, Any]] = {"header": {"header": JournalHeader}, "messages": KINDS, "steps": BUILT_IN}
    models = [model for group in groups.values() for model in group.values()]
    references, definitions = models_json_schema([(model, "validation") for model in models])
    schema = {
        title: {name: references[model, "validation"] for name, model in group.items()}
        for title, group in groups.items()
    }
    return _drop_prose(schema | definitions)


def _drop_prose(value: Any) -> Any:
    if isinstance(value, dict):
        prose = [key for key in ("title", "description") if isinstance(value.get(key), str)]
        return {key: _drop_prose(inner) for key, inner in value.items() if key not in prose}
    return value
