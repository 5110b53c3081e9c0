"""A list of arrays that may outgrow memory."""

import math
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

IN_MEMORY_BYTES = 80_000_000
"""Five minutes of 128 channels at 500 Hz fit, so a usual rest never touches the disk."""


class _Spilled(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Spool:
    """Once they are too many for memory, they all go into a temporary file, which vanishes even after a crash."""

    def __init__(self, in_memory_bytes: float | None = None) -> None:
        self._room = IN_MEMORY_BYTES if in_memory_bytes is None else in_memory_bytes
        self._items: list[np.ndarray | _Spilled] = []
        self._file: IO[bytes] | None = None

    def append(self, array: np.ndarray) -> None:
        self._room -= array.nbytes
        if self._room < 0 and not self._file:
            self._file = tempfile.TemporaryFile(prefix="labctl-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._items = [self._stored(one) for one in list(self)]
        self._items.append(self._stored(array))

    def _stored(self, array: np.ndarray) -> np.ndarray | _Spilled:
        if not self._file:
            return array
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(np.ascontiguousarray(array).data)
        return _Spilled(offset, array.shape, array.dtype)

    def last(self, count: int) -> Spool:
        """Return one that has only the last arrays, and keeps all in memory."""
        kept = Spool(math.inf)
        for index in range(len(self))[-count:]:
            kept.append(self[index])
        return kept

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> np.ndarray:
        if not isinstance(item := self._items[index], _Spilled):
            return item
        assert self._file
        self._file.seek(item.offset)
        return np.frombuffer(self._file.read(math.prod(item.shape) * item.dtype.itemsize), item.dtype).reshape(
            item.shape
        )

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))
