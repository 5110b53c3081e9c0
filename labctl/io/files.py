"""Writing that survives a crash."""

import itertools
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from labctl.errors import HeldError, InputError
from labctl.io.reading import first_cause

_PAUSES_S = 0, 0.05, 0.15, 0.3


def write_durably(path: Path, data: bytes, *, mode: str = "xb") -> None:
    """Write `data` and wait for the disk. By default the file must not exist yet."""
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, data: bytes) -> None:
    """Swap in new contents whole, so that a crash leaves either the old file or the new."""
    replace_each([(path, data)])


def replace_each(files: Iterable[tuple[Path, bytes]]) -> None:
    """As `replace`. One that another program holds does not keep the others from being written.

    Raises `HeldError` at the end, unless the held ones have the right contents as they are.
    """
    held = []
    for path, data in files:
        draft = path.with_name(f".{path.name}.draft")
        write_durably(draft, data, mode="wb")
        if not _swap(draft, path) and not _has_contents(path, data):
            held.append(path)
    if held:
        raise HeldError.of(held)


def _swap(draft: Path, path: Path) -> bool:
    """Return whether it could be done. A virus scanner holds each new file for a moment."""
    for pause in _PAUSES_S:
        time.sleep(pause)
        with suppress(PermissionError):
            draft.replace(path)
            return True
    with suppress(OSError):
        draft.unlink()
    return False


def is_held(path: Path) -> bool:
    """Return whether `replace` would now fail on this file. Only Windows lets a program hold one."""
    if os.name != "nt" or not path.is_file():
        return False
    try:
        path.open("r+b").close()
        path.rename(path)  # which also fails if it is open only for reading
    except PermissionError:
        return True
    return False


def _has_contents(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False


def set_aside(path: Path) -> Path | None:
    """Make way for a new file or folder without losing the old one. Return its new path, if there was one."""
    if not path.exists():
        return None
    names = (path.with_name(f"{path.name}.aside-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def computer_folder() -> Path:
    """Return where labctl keeps what must outlast any one copy of a study or rig file."""
    from platformdirs import user_state_path

    return Path(os.environ.get("LABCTL_STATE") or user_state_path("labctl", appauthor=False))


def append_line(path: Path, record: BaseModel) -> None:
    """Add a record to a log. Its line is opened first, so that a torn line never swallows it."""
    write_durably(path, _as_line(record), mode="ab")


class LineLog:
    """As `append_line`, for one who cannot wait for the disk. What is appended survives a kill, but no power cut."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)

    def append(self, record: BaseModel) -> None:
        self._file.write(_as_line(record))

    def close(self) -> None:
        self._file.close()


def _as_line(record: BaseModel) -> bytes:
    return b"\n" + record.model_dump_json().encode()


def read_lines[M: BaseModel](path: Path, model: type[M]) -> list[M]:
    """Read a log of `append_line`. A torn line is left out: its writer never went on to act."""
    records = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            records.append(model.model_validate_json(line))
        except ValidationError as error:
            if line.strip(b"\0 ") and "EOF while parsing" not in first_cause(error):
                raise InputError(f"{path}, line {number}, is damaged: {first_cause(error)}") from None
    return records
