"""The journal: a header line, then one line for each of the engine's inputs, with what came of it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ValidationError

from labctl.config.simulation import Simulation
from labctl.errors import InputError
from labctl.files import first_cause
from labctl.messages import Message, Record, decode
from labctl.session import events, inputs  # noqa: F401  (importing a message makes its kind readable)
from labctl.session.setup import Setup
from labctl.stimulation import requests  # noqa: F401

FORMAT = 1
MAX_LINE = 20_000_000

Seen = dict[str, tuple[int, int]]
"""For each stream, the samples recorded so far and the CRC-32 of their bytes in the XDF file."""


class Check(Record):
    """One line of preflight."""

    name: str
    status: Literal["ok", "warn", "fail"]
    message: str
    remedy: str = ""


class JournalHeader(Record):
    format: Literal[1] = 1
    labctl: str
    participant: str
    started: str
    simulated: bool
    simulation: Simulation | None = None
    """How to start the simulator again, if labctl started it."""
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
        data = {"time": self.time, "seen": self.seen, "input": self.input.encode()}
        outputs = {"outputs": [output.encode() for output in self.outputs]} if self.outputs else {}
        return json.dumps(data | outputs, separators=(",", ":")).encode() + b"\n"


def read_header(path: Path) -> JournalHeader:
    with path.open("rb") as file:
        line = file.readline(MAX_LINE)
    try:
        return JournalHeader.model_validate_json(line)
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("format",):
            raise InputError(f"{path} is not in format {FORMAT}. It may be from a later labctl: upgrade.") from None
        raise InputError(f"{path}:1: The journal's header is damaged: {first_cause(error)}") from None


def read_entries(path: Path, *, skip_idle: bool = False) -> Iterator[Entry]:
    """Yield the entries, less a last line that a crash tore. `skip_idle` leaves out ticks with no outputs."""
    with path.open("rb") as file:
        file.readline(MAX_LINE)
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), b""), 2):
            if skip_idle and line.endswith(b'"input":{"kind":"Tick"}}\n'):
                continue
            try:
                data = json.loads(line)
                seen = {name: (int(count), int(crc)) for name, (count, crc) in data["seen"].items()}
                entry = Entry(float(data["time"]), seen, decode(data["input"]), [*map(decode, data.get("outputs", ()))])
            except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
                if not line.endswith(b"\n") and len(line) < MAX_LINE:
                    return
                raise InputError(f"{path}:{number}: This line of the journal is damaged.") from None
            yield entry
