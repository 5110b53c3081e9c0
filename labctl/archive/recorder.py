"""Writes a part's recording and journal, so that the two always agree."""

import os
import threading
import zlib
from contextlib import suppress

import numpy as np

from labctl.archive.codec import Entry, JournalHeader
from labctl.config.roles import MARKERS
from labctl.io.files import replace
from labctl.messages import Message
from labctl.store.journal import PartFiles, Seen
from labctl.streams import xdf
from labctl.streams.header import Header

BOUNDARY_S = 10.0
SYNC_S = 1.0


class Recorder:
    """Samples wait in memory only until `flush`, which comes before every entry in the journal.

    So no XDF chunk spans an input, and the journal never counts a sample that is not in the file.
    With `sync`, a thread also makes the disk catch up every second, against a power cut.
    """

    def __init__(self, part: PartFiles, header: JournalHeader, streams: dict[str, Header], *, sync: bool) -> None:
        self._streams = streams
        self._index = {name: index for index, name in enumerate(streams)}
        self._pending: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {name: [] for name in streams}
        self._seen: Seen = dict.fromkeys(streams, (0, 0))
        self._next_boundary = 0.0
        self._xdf = xdf.Writer(part.recording, list(streams.values()))
        try:  # last, and whole: from here on the part exists
            replace(part.journal, header.model_dump_json().encode() + b"\n")
        except BaseException:
            self._xdf.close()
            raise
        self._journal = part.journal.open("ab")
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._sync, daemon=True) if sync else None
        if self._syncer:
            self._syncer.start()

    def samples(self, stream: str, times: np.ndarray, data: np.ndarray) -> None:
        self._pending[stream].append((times, data))

    def marker(self, time: float, text: str) -> None:
        self.samples(MARKERS, np.array([time]), np.array([[text]], dtype=object))

    def clock_offset(self, stream: str, now: float, offset: float) -> None:
        self._xdf.clock_offset(self._index[stream], now, offset)

    def flush(self) -> None:
        """Hand the waiting samples to the operating system, after which killing the process loses nothing."""
        for stream, pending in self._pending.items():
            if pending:
                times, data = pending[0] if len(pending) == 1 else map(np.concatenate, zip(*pending, strict=True))
                pending.clear()
                encoded = xdf.encode_samples(self._streams[stream], times, data)
                self._xdf.samples(self._index[stream], times, encoded)
                count, crc = self._seen[stream]
                self._seen[stream] = count + len(times), zlib.crc32(encoded, crc)

    def entry(self, now: float, message: Message, outputs: list[Message]) -> None:
        self.flush()
        self._journal.write(Entry(now, self._seen, message, outputs).line())
        self._journal.flush()
        if now >= self._next_boundary:
            self._next_boundary = now + BOUNDARY_S
            self._xdf.boundary()

    def close(self) -> None:
        self._closing.set()
        if self._syncer:
            self._syncer.join()
        with self._journal:
            try:
                self.flush()
            finally:
                self._xdf.close()
            os.fsync(self._journal.fileno())

    def _sync(self) -> None:
        while not self._closing.wait(SYNC_S):
            with suppress(OSError):  # the next write reports it
                os.fsync(self._xdf.fileno())
                os.fsync(self._journal.fileno())
