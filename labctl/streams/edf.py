"""What MNE does not pass on from an EDF or BDF file: each signal's own unit, and when each record began."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from labctl.errors import InputError

SUFFIXES = (".edf", ".bdf")
_BLOCK = 256


class Signal(NamedTuple):
    label: str
    unit: str
    samples: int
    """In each record."""

    @property
    def is_annotations(self) -> bool:
        return self.label in ("EDF Annotations", "BDF Annotations")


class EdfHeader(NamedTuple):
    signals: list[Signal]
    has_pauses: bool
    records: int
    record_s: float


def read_header(path: Path) -> EdfHeader:
    """Call it once MNE has accepted the file."""
    with path.open("rb") as file:
        fixed = file.read(_BLOCK).decode("latin-1")
        count = int(fixed[252:].strip("\0"))
        listing = file.read(_BLOCK * count).decode("latin-1")

    def column(before: int, width: int) -> list[str]:
        starts = (before * count + number * width for number in range(count))
        return [listing[start : start + width].strip(" \0") for start in starts]

    signals = map(Signal, column(0, 16), column(96, 8), map(int, column(216, 8)), strict=False)
    records, record_s = (fixed[start : start + 8].strip("\0") for start in (236, 244))
    return EdfHeader(list(signals), fixed[195:197] == "+D", int(records), float(record_s))


def record_onsets(path: Path, header: EdfHeader, count: int) -> np.ndarray:
    """Return when each of `count` records began, in seconds from the first. Each one's first annotation says it."""
    width = 3 if path.suffix.lower() == ".bdf" else 2
    edges = np.cumsum([0, *(width * signal.samples for signal in header.signals)])
    try:
        index = [signal.is_annotations for signal in header.signals].index(True)
        records = np.memmap(path, "u1", "r", _BLOCK * (len(header.signals) + 1), (count, edges[-1]))
        texts = (record.tobytes() for record in records[:, edges[index] : edges[index + 1]])
        onsets = np.array([float(text.partition(b"\x14")[0]) for text in texts])
    except ValueError:
        raise InputError(f"{path} says that it has pauses, but not when each of its records began.") from None
    return onsets - onsets[0]
