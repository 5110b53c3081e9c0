"""The base of everything that passes between engine, guard, windows and journal."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable data that survives a trip through JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Message(Record):
    """A record that one part of labctl sends to another. `labctl.archive.codec` names those that are journalled."""
