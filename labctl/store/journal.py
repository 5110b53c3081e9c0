"""The journal as plain JSON: a header line, then one line for each of the engine's inputs, with what came of it.

Whatever format a journal was written in, it is read in today's. ``schema.json`` lists every field.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from labctl.errors import InputError
from labctl.messages import Record
from labctl.store import upgrades

FORMAT = 5
MAX_LINE = 20_000_000
POWER_CUT_S = 3.0
"""How much of a journal's or a recording's end a power cut can take."""

_IDLE_TICK = b'"input":{"kind":"Tick"}}\n'
_OPENING_BYTES = 4096

Json = dict[str, Any]
Seen = dict[str, tuple[int, int]]
"""For each stream, the samples recorded so far and the CRC-32 of their bytes in the XDF file."""


SCHEDULE = "schedule"
"""The name of the check whose warning means that a session was late."""


class Check(Record):
    """One line of preflight."""

    name: str
    status: Literal["ok", "warn", "fail"]
    message: str
    remedy: str = ""

    @property
    def is_deviation(self) -> bool:
        return (self.name, self.status) == (SCHEDULE, "warn")


class Line(NamedTuple):
    """`number` is the line's in the file."""

    number: int
    time: float
    seen: Seen
    input: Json
    outputs: list[Json]


@dataclass(frozen=True)
class PartFiles:
    """The files of one run of a session. Resuming adds a part."""

    folder: Path
    number: int

    def file(self, name: str) -> Path:
        """Return ``recording.xdf`` for part 1, ``recording-2.xdf`` for part 2, and so on."""
        path = self.folder / name
        return path if self.number == 1 else path.with_stem(f"{path.stem}-{self.number}")

    @property
    def recording(self) -> Path:
        return self.file("recording.xdf")

    @property
    def journal(self) -> Path:
        return self.file("journal.jsonl")

    @property
    def begun(self) -> bool:
        """Whether the journal has its whole first line. A run that died before that has recorded nothing."""
        try:
            with self.journal.open("rb") as file:
                line = file.readline(MAX_LINE)
        except FileNotFoundError, NotADirectoryError:
            return False
        return line.endswith(b"\n") or len(line) == MAX_LINE

    @property
    def is_stray(self) -> bool:
        """Whether it is of another session than the folder's first part, as after a backup was copied over that."""
        return self.number > 1 and _stated_key(_opening(self)) not in (None, session_key(self.folder))


def count_parts(folder: Path) -> int:
    count = 0
    while PartFiles(folder, count + 1).begun:
        count += 1
    return count


def session_key(folder: Path) -> str | None:
    """Return what tells the session in a folder from every other, wherever it lies. It reads only a few bytes."""
    try:
        opening = _opening(PartFiles(folder, 1))
    except FileNotFoundError, NotADirectoryError:
        return None
    return _stated_key(opening) or hashlib.sha256(opening).hexdigest()[:16]  # format 1 states none


def _opening(part: PartFiles) -> bytes:
    with part.journal.open("rb") as file:
        return file.readline(_OPENING_BYTES)


def _stated_key(opening: bytes) -> str | None:
    stated = re.match(rb'\{"format":\d+,"session":"(\w+)"', opening)
    return stated[1].decode() if stated else None


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_header(part: PartFiles) -> Json:
    with part.journal.open("rb") as file:
        line = file.readline(MAX_LINE)
    written_in = _format_of(line, part.journal)
    try:
        return upgrades.header(json.loads(line), written_in, session=session_key(part.folder))
    except _DAMAGE as error:
        raise InputError(f"{part.journal}:1: The journal's header is damaged: {error}") from None


def read_lines(path: Path, *, skip_idle: bool = False) -> Iterator[Line]:
    """Yield the lines after the header, less a last one that a crash tore. `skip_idle` leaves out bare ticks."""
    with path.open("rb") as file:
        written_in = _format_of(file.readline(MAX_LINE), path)
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE), b""), 2):
            if skip_idle and text.endswith(_IDLE_TICK):
                continue
            try:
                line = _parse(number, json.loads(text), written_in)
            except _DAMAGE:
                if not text.endswith(b"\n") and len(text) < MAX_LINE:
                    return
                raise InputError(f"{path}:{number}: This line of the journal is damaged.") from None
            yield line


def format_line(time: float, seen: Seen, input: Json, outputs: list[Json]) -> bytes:
    data = {"time": time, "seen": seen, "input": input} | ({"outputs": outputs} if outputs else {})
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)


def _format_of(header: bytes, path: Path) -> int:
    stated = re.match(rb'\{"format": ?(\d{1,9}),', header)
    if not stated:
        raise InputError(f"{path}:1: The journal's header is damaged: it does not begin with its format.")
    if not 1 <= int(stated[1]) <= FORMAT:
        raise InputError(f"{path} is in format {int(stated[1])}. It may be from a later labctl: upgrade.")
    return int(stated[1])


def _parse(number: int, data: Json, written_in: int) -> Line:
    seen = {name: (int(count), int(crc)) for name, (count, crc) in data["seen"].items()}
    input, *outputs = (upgrades.message(one, written_in) for one in (data["input"], *data.get("outputs", ())))
    return Line(number, float(data["time"]), seen, input, outputs)
