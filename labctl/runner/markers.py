"""Which events leave the runner as markers. Notes, answers and hidden predictions never do."""

import json

from labctl.archive.codec import NAMES
from labctl.messages import Message
from labctl.session import events
from labctl.tasks.reach import scenes
from labctl.tasks.reach.records import TrialEnded

_FIELDS: dict[type[Message], set[str] | None] = {
    events.SessionStarted: None,
    events.SessionEnded: {"time", "outcome"},
    events.StepStarted: None,
    events.StepEnded: None,
    events.Onset: None,
    TrialEnded: {"time", "step", "trial", "outcome", "reason", "score"},
    events.CurrentOn: None,
    events.Train: {"time", "step", "seconds"},
    events.CurrentOff: None,
    events.Alarm: {"time", "key"},
    events.AlarmCleared: None,
    events.ChannelMarked: None,
    events.Predicted: {"time", "step"},
    events.Logged: None,
}

CODES = {"text": 1, "fixation": 2} | scenes.CODES | {"feedback": 11, events.EYES_CLOSED: 12, scenes.READY: 13}
"""Trigger-box codes of scene onsets. They never change. A lab's own scenes have those from 16 to 31.

All fit in five lines, which leaves three for starting a stimulator.
"""


def trigger_code(scene: events.Scene) -> int | None:
    return scene.code or CODES.get(scene.kind)


def marker_text(event: Message) -> str | None:
    """Return an event as the JSON of the LSL marker stream, or None if it is not published."""
    if type(event) not in _FIELDS:
        return None
    return json.dumps({"kind": NAMES[type(event)]} | event.model_dump(mode="json", include=_FIELDS[type(event)]))
