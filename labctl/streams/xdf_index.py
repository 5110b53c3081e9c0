"""Any samples of one stream in labctl's own recordings, without reading the rest.

labctl stamps every sample, so a chunk's samples are rows of one size, and can be found by arithmetic.
"""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from labctl.errors import InputError
from labctl.streams import xdf
from labctl.streams.header import Header

_WIDTHS = 1, 4
"""Of the numbers that labctl writes before a chunk, and before its samples."""


@dataclass(frozen=True)
class StreamIndex:
    """For each chunk: the byte at which its samples start, the index of its first, and its first and last timestamp.

    `firsts` ends with the number of samples.
    """

    path: Path
    row: np.dtype
    starts: np.ndarray
    firsts: np.ndarray
    stamps: np.ndarray

    @classmethod
    def read(cls, path: Path, number: int) -> Self:
        """Index the numeric stream with this number, from 1, as far as the file is whole."""
        row = xdf.stamped_sample(_header(path, number))
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        data = np.frombuffer(content, np.uint8)

        def values(places: np.ndarray, dtype: str) -> np.ndarray:
            size = np.dtype(dtype).itemsize
            return data.take(places[:, None] + np.arange(size), mode="clip").view(dtype)[:, 0]

        chunks = np.array(_chunk_places(content), np.int64)
        tags = chunks + 1 + data[chunks]
        own = tags[(values(tags, "<u2") == xdf.Tag.SAMPLES) & (values(tags + 2, "<u4") == number)]
        widths = data[own + 6]
        counts = np.where(widths == 1, data[own + 7], values(own + 7, "<u4")).astype(np.int64)
        starts = own + 7 + widths
        ends = starts + (counts - 1) * row.itemsize
        stamps = np.column_stack([values(starts + 1, "<f8"), values(ends + 1, "<f8")])
        return cls(path, row, starts, np.concatenate([[0], counts.cumsum()]), stamps)

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def samples(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the uncorrected timestamps, and ``(n_times, n_channels)``."""
        rows = np.empty(stop - start, self.row)
        with self.path.open("rb", buffering=0) as file:
            for chunk in range(self.firsts.searchsorted(start, "right") - 1, self.firsts.searchsorted(stop)):
                first, last = max(self.firsts[chunk], start), min(self.firsts[chunk + 1], stop)
                file.seek(self.starts[chunk] + (first - self.firsts[chunk]) * self.row.itemsize)
                wanted = rows[first - start : last - start].view(np.uint8)
                if file.readinto(wanted.data) < len(wanted):
                    raise InputError(f"{self.path} has become shorter since it was opened.")
        return rows["time"], rows["values"]


def _header(path: Path, number: int) -> Header:
    with xdf.Reader(path) as reader:
        next(reader.blocks(), None)  # all headers come before the first samples
        if number not in reader.headers:
            raise InputError(f"{path} is damaged: it lacks a stream's description.")
        return reader.headers[number]


def _chunk_places(content: mmap.mmap) -> list[int]:
    """`xdf.Reader` looks into each chunk, which takes several times as long. A long session has 300,000."""
    places = []
    place = len(xdf.MAGIC)
    size = len(content)
    while place < size and (width := content[place]) in _WIDTHS:
        body = place + 1 + width
        end = body + int.from_bytes(content[place + 1 : body], "little")
        if end > size:
            break
        places.append(place)
        place = end
    return places
