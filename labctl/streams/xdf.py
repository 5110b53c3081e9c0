"""Write XDF 1.0, and read it a chunk at a time in constant memory."""

import gzip
import io
import mmap
import os
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np

from labctl import progress
from labctl.errors import InputError
from labctl.streams.gaps import GapWatch
from labctl.streams.header import FORMATS, Header

MAGIC = b"XDF:"
BOUNDARY = bytes.fromhex("43A546DCCBF5410FB30ED5467383CBE4")
MAX_HEADER_BYTES = 10_000_000
_STAMPED = 8
_TAG_AND_STREAM = struct.Struct("<HI")
_LONGEST_HEAD = 24  # a chunk's length, tag, stream and count of samples
_PACKED = (".xdfz", ".xdf.gz")
# Without this flag pyxdf smooths gaps of up to a second away. It takes any letter case. MATLAB's importer takes only
# "true", and then searches for dropped video frames, in a time that grows with the square of the samples.
_MAY_HAVE_GAPS = b"<can_drop_samples>True</can_drop_samples> "
_HAS_NO_GAPS = b"<can_drop_samples>false</can_drop_samples>"


_UNREADABLE = Header("unreadable", "", 0.0, "", "", 0, (), "<info/>")


class Tag(IntEnum):
    FILE_HEADER = 1
    STREAM_HEADER = 2
    SAMPLES = 3
    CLOCK_OFFSET = 4
    BOUNDARY = 5
    FOOTER = 6


def is_xdf(path: Path) -> bool:
    return path.name.lower().endswith((".xdf", *_PACKED))


def stamped_sample(header: Header) -> np.dtype:
    """Return the layout of one numeric sample that has its timestamp."""
    return _stamped_sample(header.format, len(header.channels))


@cache
def _stamped_sample(format: str, n_channels: int) -> np.dtype:
    return np.dtype([("flag", "u1"), ("time", "<f8"), ("values", FORMATS[format], (n_channels,))])


def _varlen(number: int) -> bytes:
    return struct.pack("<BB", 1, number) if number < 256 else struct.pack("<BI", 4, number)


def _varlen_at(source: bytes, at: int) -> tuple[int, int]:
    """Return the number that stands there, and where it ends."""
    width = source[at] if at < len(source) else 0
    if width not in (1, 4, 8) or (end := at + 1 + width) > len(source):
        raise EOFError
    return int.from_bytes(source[at + 1 : end], "little"), end


def _read_varlen(file: IO[bytes]) -> int:
    width = file.read(1)
    return _varlen_at(width + file.read(width[0] if width else 0), 0)[0]


def encode_samples(header: Header, times: Sequence[float] | np.ndarray, data: np.ndarray) -> bytes:
    """Return ``(n_times, n_channels)`` as XDF stores it, with every timestamp."""
    if header.format == "string":
        rows = ([text.encode() for text in row] for row in data)
        return b"".join(
            struct.pack("<Bd", _STAMPED, time) + b"".join(_varlen(len(text)) + text for text in row)
            for time, row in zip(times, rows, strict=True)
        )
    samples = np.empty(len(times), stamped_sample(header))
    samples["flag"], samples["time"], samples["values"] = _STAMPED, times, data
    return samples.tobytes()


@dataclass
class _Tally:
    flag_at: int
    watch: GapWatch | None
    """Until a regular stream's first gap."""
    count: int = 0
    first: float = 0.0
    last: float = 0.0


class Writer:
    """Appends to a new file. Each chunk goes to the operating system before its call returns."""

    def __init__(self, path: Path, headers: Sequence[Header]) -> None:
        self._file = path.open("xb")
        self._tallies: list[_Tally] = []
        self._file.write(MAGIC)
        self._chunk(Tag.FILE_HEADER, b'<?xml version="1.0"?><info><version>1.0</version></info>')
        for stream, header in enumerate(headers):
            xml = header.with_notes({"synchronization/can_drop_samples": "True"}).xml.encode()
            xml = xml.replace(_MAY_HAVE_GAPS.strip(), _MAY_HAVE_GAPS)
            self._chunk(Tag.STREAM_HEADER, struct.pack("<I", stream + 1), xml)
            flag_at = self._file.tell() - len(xml) + xml.index(_MAY_HAVE_GAPS)
            self._tallies.append(_Tally(flag_at, GapWatch(header.rate) if header.rate else None))

    def samples(self, stream: int, times: Sequence[float] | np.ndarray, encoded: bytes) -> None:
        """Append the result of `encode_samples` to the stream at this index of the headers."""
        self._chunk(Tag.SAMPLES, struct.pack("<I", stream + 1) + _varlen(len(times)), encoded)
        tally = self._tallies[stream]
        tally.first = tally.first if tally.count else float(times[0])
        tally.count, tally.last = tally.count + len(times), float(times[-1])
        if tally.watch and tally.watch.extend(np.asarray(times)):
            tally.watch = None

    def clock_offset(self, stream: int, now: float, offset: float) -> None:
        """Note what must be added to the stream's timestamps to give this computer's time."""
        self._chunk(Tag.CLOCK_OFFSET, struct.pack("<Idd", stream + 1, now - offset, offset))

    def boundary(self) -> None:
        """Mark a place from which readers can go on after damage."""
        self._chunk(Tag.BOUNDARY, BOUNDARY)

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        with self._file:
            for stream, tally in enumerate(self._tallies):
                footer = (
                    f'<?xml version="1.0"?><info><first_timestamp>{tally.first!r}</first_timestamp>'
                    f"<last_timestamp>{tally.last!r}</last_timestamp>"
                    f"<sample_count>{tally.count}</sample_count></info>"
                )
                self._chunk(Tag.FOOTER, struct.pack("<I", stream + 1), footer.encode())
            # Only now is it known. Readers may then take the jitter out of the timestamps, as for any recording.
            for tally in self._tallies:
                if tally.watch and not tally.watch.may_end_with_gap():
                    self._file.seek(tally.flag_at)
                    self._file.write(_HAS_NO_GAPS)
            self._file.flush()
            os.fsync(self.fileno())

    def _chunk(self, tag: Tag, head: bytes, body: bytes = b"") -> None:
        self._file.write(_varlen(2 + len(head) + len(body)) + struct.pack("<H", tag) + head)
        self._file.write(body)
        self._file.flush()


class Block(NamedTuple):
    """Where one chunk's samples lie in the file."""

    stream: int
    n_samples: int
    start: int
    size: int


class DamagedChunk(InputError):
    pass


@dataclass
class Reader:
    """Reads any XDF file up to its last whole chunk. After damage, it goes on at the next boundary chunk.

    `headers` fills, by stream ID, as `blocks` passes them. Afterwards `whole_bytes` is where reading ended, and
    `holes` has the bytes before that which were passed over.
    """

    path: Path
    headers: dict[int, Header] = field(default_factory=dict)
    whole_bytes: int = len(MAGIC)
    holes: list[range] = field(default_factory=list)
    _unsupported: dict[int, str] = field(default_factory=dict)
    _last_time: dict[int, float] = field(default_factory=dict)

    def __enter__(self) -> Self:
        self._file = _unpacked(self.path) if self.path.name.lower().endswith(_PACKED) else self.path.open("rb")
        self.size = os.fstat(self._file.fileno()).st_size
        if not MAGIC.startswith(self._file.read(len(MAGIC))) or not self.size:
            self._file.close()
            raise InputError(f"{self.path} is not an XDF file: it does not begin with 'XDF:'.")
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def blocks(self) -> Iterator[Block]:
        """Walk the file without reading the samples."""
        with progress.stage("Reading the recording", self.size) as stage:
            self.whole_bytes, self.holes = min(len(MAGIC), self.size), []
            while True:
                for block in self._walk():
                    stage.done = block.start
                    yield block
                if not (after := self._after_next_boundary()):
                    break
                self.holes.append(range(self.whole_bytes, after))
                self.whole_bytes = after
        if self.headers and self.headers.keys() == self._unsupported.keys():
            raise InputError(f"{self.path}: {next(iter(self._unsupported.values()))}")

    def _after_next_boundary(self) -> int | None:
        if self.whole_bytes == self.size:
            return None
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = content.find(BOUNDARY, self.whole_bytes, self.size)
        return found + len(BOUNDARY) if found >= 0 else None

    def _walk(self) -> Iterator[Block]:
        """Go on from `whole_bytes`, for as long as the chunks make sense."""
        file = self._file
        while True:
            file.seek(self.whole_bytes)
            head = file.read(_LONGEST_HEAD)
            try:
                length, at_tag = _varlen_at(head, 0)
                end = self.whole_bytes + at_tag + length
                if length < 2 or end > self.size:
                    return
                tag, stream = _TAG_AND_STREAM.unpack_from(head.ljust(_LONGEST_HEAD, b"\0"), at_tag)
                at_body = at_tag + _TAG_AND_STREAM.size
                n_samples, at_body = _varlen_at(head, at_body) if tag == Tag.SAMPLES else (0, at_body)
            except EOFError:
                return
            start = self.whole_bytes + at_body
            size = end - start
            if not tag or (tag in (Tag.STREAM_HEADER, Tag.SAMPLES) and n_samples > size):
                return
            if tag == Tag.STREAM_HEADER:
                file.seek(start)
                self._read_header(stream, size)
            elif tag == Tag.SAMPLES and stream not in self.headers:
                return
            self.whole_bytes = end
            if n_samples:
                yield Block(stream, n_samples, start, size)

    def _read_header(self, stream: int, size: int) -> None:
        """A stream that cannot be read must not keep the others from being read."""
        self.headers[stream] = _UNREADABLE
        try:
            if size > MAX_HEADER_BYTES:
                raise InputError(f"A stream has a description of over {MAX_HEADER_BYTES // 10**6} MB.")
            self.headers[stream] = Header.parse(self._file.read(size).decode(errors="replace"))
            self.headers[stream].require_supported()
        except InputError as error:
            self._unsupported[stream] = str(error)

    def raw(self, block: Block) -> bytes:
        """Return a block's samples as they are stored."""
        self._file.seek(block.start)
        return self._file.read(block.size)

    def decode(self, block: Block, raw: bytes | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's uncorrected timestamps and its ``(n_times, n_channels)`` values."""
        header, raw = self.headers[block.stream], raw or self.raw(block)
        header.require_supported()
        if header.format != "string":
            stamped = stamped_sample(header)
            if len(raw) == block.n_samples * stamped.itemsize:
                samples = np.frombuffer(raw, stamped)
                if (samples["flag"] == _STAMPED).all():
                    self._last_time[block.stream] = samples["time"][-1]
                    return samples["time"], samples["values"]
        try:
            return self._decode_each(block, header, io.BytesIO(raw))
        except EOFError, IndexError, ValueError, OverflowError, struct.error:
            raise DamagedChunk(f"{self.path} is damaged near byte {block.start:,}.") from None

    def _decode_each(self, block: Block, header: Header, source: io.BytesIO) -> tuple[np.ndarray, np.ndarray]:
        """Decode text, or samples of which some leave their timestamp to be deduced."""
        dtype, n_channels = np.dtype(FORMATS[header.format]), len(header.channels)
        time = self._last_time.get(block.stream, 0.0)
        step = 1 / header.rate if header.rate else 0.0
        times = []
        texts = []
        numbers = []
        for _ in range(block.n_samples):
            flag = source.read(1)[0]
            if flag not in (0, _STAMPED):
                raise ValueError
            time = struct.unpack("<d", source.read(8))[0] if flag else time + step
            times.append(time)
            if header.format == "string":
                texts += [source.read(_read_varlen(source)).decode(errors="replace") for _ in header.channels]
            else:
                numbers.append(source.read(dtype.itemsize * n_channels))
        if source.read(1):
            raise ValueError
        self._last_time[block.stream] = time
        values = np.array(texts, dtype) if texts else np.frombuffer(b"".join(numbers), dtype)
        return np.array(times), values.reshape(len(times), n_channels)


def _unpacked(path: Path) -> IO[bytes]:
    """Return a temporary copy, since reading seeks. A file that was cut short gives what it has."""
    with gzip.open(path) as packed:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        with suppress(EOFError, zlib.error, gzip.BadGzipFile):
            shutil.copyfileobj(packed, copy)
    copy.seek(0)
    return copy


def repair(path: Path) -> Path | None:
    """Copy a torn file up to its last whole chunk, as ``NAME.repaired.xdf``. Return None if it is whole."""
    with Reader(path) as reader:
        for _ in reader.blocks():
            pass
        if reader.whole_bytes == reader.size:
            return None
    target, draft = path.with_suffix(".repaired.xdf"), path.with_suffix(".draft")
    if not target.exists():
        shutil.copyfile(path, draft)
        os.truncate(draft, reader.whole_bytes)
        draft.rename(target)
    return target
