"""The copies of the register, as files of JSON lines."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from labctl.errors import InputError, command_line
from labctl.io.files import replace, write_durably
from labctl.io.reading import first_cause
from labctl.store.entries import AnyEntry, Entry
from labctl.store.register import Register


@dataclass(frozen=True)
class Contents:
    """`damage` names the first line that cannot be read."""

    entries: dict[str, Entry]
    damage: str = ""

    @cached_property
    def register(self) -> Register:
        return Register(self.entries.values())


@dataclass(frozen=True)
class Copy:
    path: Path

    def read(self) -> Contents:
        """A file that is missing is empty."""
        try:
            return _parse(self.path.read_bytes())
        except FileNotFoundError, NotADirectoryError:
            return Contents({})

    def whole(self) -> Contents:
        """Read the copy that lies in the study's own folder, and refuse it if it is damaged."""
        if (contents := self.read()).damage:
            repair = command_line("repair", self.path.parent, "--reason", "TEXT")
            raise InputError(f"{self.path}, {contents.damage} To mend it, run: {repair}")
        return contents

    def append(self, entries: Iterable[Entry]) -> None:
        write_durably(self.path, _lines(entries), mode="ab")

    def rewrite(self, entries: Iterable[Entry]) -> None:
        replace(self.path, _lines(entries))


def unite(*copies: Copy) -> list[Entry]:
    """Return every entry that any copy has, in the order of writing. Each copy has some of them in that order."""
    contents = [copy.read().entries for copy in copies]
    united = {id: entry for entries in contents for id, entry in entries.items()}
    earlier: dict[str, set[str]] = {id: set() for id in united}
    for entries in contents:
        for one, following in pairwise(entries):
            earlier[following].add(one)
    try:
        return [united[id] for id in TopologicalSorter(earlier).static_order()]
    except CycleError:  # someone has rearranged the lines
        return sorted(united.values(), key=lambda entry: entry.wall)


def _lines(entries: Iterable[Entry]) -> bytes:
    """Each line is opened first, so that a torn one never swallows the next."""
    return b"".join(b"\n" + entry.model_dump_json().encode() for entry in entries)


@cache
def _adapter() -> TypeAdapter[Entry]:
    return TypeAdapter(AnyEntry)


@lru_cache(maxsize=3)
def _parse(source: bytes) -> Contents:
    entries: dict[str, Entry] = {}
    damage = ""
    for number, line in enumerate(source.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        try:
            entry = _adapter().validate_json(line)
            entries.setdefault(entry.id, entry)
        except ValidationError as error:
            if not damage and not _is_torn(line, error):
                damage = f"line {number}, is damaged: {first_cause(error)}."
    return Contents(entries, damage)


def _is_torn(line: bytes, error: ValidationError) -> bool:
    """A torn line is left out: its writer never went on to act. A power cut may leave zeros in place of its end."""
    if line.endswith(b"\0"):
        return True
    return not line.strip() or "EOF while parsing" in first_cause(error)
