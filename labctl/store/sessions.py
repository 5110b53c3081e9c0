"""A session's folder, and reading back what happened in it."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from labctl.errors import InputError
from labctl.messages import Message
from labctl.session import events
from labctl.session.progress import Progress
from labctl.store.journal import Entry, JournalHeader, read_entries, read_header

M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class Part:
    """The files of one run of a session. Resuming adds a part."""

    folder: Path
    number: int

    def file(self, name: str) -> Path:
        """Return ``recording.xdf`` for part 1, ``recording-2.xdf`` for part 2, and so on."""
        path = self.folder / name
        return path if self.number == 1 else path.with_stem(f"{path.stem}-{self.number}")

    @cached_property
    def recording(self) -> Path:
        return self.file("recording.xdf")

    @property
    def journal(self) -> Path:
        return self.file("journal.jsonl")

    @cached_property
    def header(self) -> JournalHeader:
        return read_header(self.journal)

    @cached_property
    def entries(self) -> list[Entry]:
        """All but the idle ticks."""
        return list(read_entries(self.journal, skip_idle=True))

    def messages(self, kind: type[M]) -> list[M]:
        """Return the inputs and outputs of one kind, in order."""
        return [item for entry in self.entries for item in (entry.input, *entry.outputs) if isinstance(item, kind)]

    def masked_spans(self) -> list[tuple[float, float]]:
        """Return when the EEG could betray the condition."""
        changes = self.messages(events.Masked)
        return [
            (change.time, next((later.time for later in changes[index:] if not later.on), math.inf))
            for index, change in enumerate(changes)
            if change.on
        ]


@dataclass(frozen=True)
class RecordedSession:
    """``STUDY/sub-ID/ses-NAME``. Each journal is read once, when it is first needed."""

    folder: Path
    parts: tuple[Part, ...]

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open a session by its folder, or by any file in it."""
        folder = path.parent if path.is_file() else path
        candidates = (Part(folder, number) for number in itertools.count(1))
        parts = tuple(itertools.takewhile(lambda part: part.journal.exists(), candidates))
        if not parts:
            raise InputError(f"{path} is not a session: it has no journal.jsonl. Give STUDY/sub-ID/ses-NAME.")
        return cls(folder, parts)

    @property
    def header(self) -> JournalHeader:
        return self.parts[0].header

    @property
    def study_folder(self) -> Path:
        return self.folder.resolve().parent.parent

    @property
    def ending(self) -> events.SessionEnded | None:
        """How the last part ended, or None if it crashed or is still running."""
        return next(iter(self.parts[-1].messages(events.SessionEnded)), None)

    @property
    def outcome(self) -> str:
        return self.ending.outcome if self.ending else "interrupted"

    def messages(self, kind: type[M]) -> list[M]:
        return [item for part in self.parts for item in part.messages(kind)]

    def history(self, n_parts: int | None = None) -> Iterator[events.Event]:
        return (event for part in self.parts[:n_parts] for event in part.messages(events.Event))

    def progress(self, n_parts: int | None = None) -> Progress:
        """Return how far the session had come after its first `n_parts`, or all."""
        return Progress.after(self.history(n_parts))
