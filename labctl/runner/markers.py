"""Which events leave the runner as markers. Notes, answers and hidden predictions never do."""

import json
from typing import get_args

from labctl.archive.codec import NAMES
from labctl.messages import Message
from labctl.session import events

_FIELDS: dict[type[Message], set[str] | None] = {
    events.SessionStarted: None,
    events.SessionEnded: {"time", "outcome"},
    events.StepStarted: None,
    events.StepEnded: None,
    events.Onset: None,
    events.TrialEnded: {"time", "step", "trial", "outcome", "reason", "score"},
    events.CurrentOn: None,
    events.CurrentOff: None,
    events.Alarm: {"time", "key"},
    events.AlarmCleared: None,
    events.Predicted: {"time", "step"},
    events.Logged: None,
}

CODES: dict[str, int] = {
    kind: code for code, kind in enumerate(get_args(events.Scene.model_fields["kind"].annotation), 1)
}
"""Trigger-box codes of scene onsets. They fit in five lines, which leaves three for starting a stimulator."""


def marker_text(event: Message) -> str | None:
    """Return an event as the JSON of the LSL marker stream, or None if it is not published."""
    if type(event) not in _FIELDS:
        return None
    return json.dumps({"kind": NAMES[type(event)]} | event.model_dump(mode="json", include=_FIELDS[type(event)]))
