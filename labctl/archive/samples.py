"""A session's samples, read back and checked against the journal's checksums."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from labctl.archive.codec import Entry, read_entries
from labctl.config.roles import EEG, MARKERS
from labctl.config.steps import Rest
from labctl.errors import InputError
from labctl.predictor.rest import RestData
from labctl.predictor.unmixing import Unmixing
from labctl.session.events import RestEnded, SessionEnded
from labctl.session.feeds import feeds_for, is_dead
from labctl.session.inputs import ClockOffset
from labctl.store.journal import POWER_CUT_S
from labctl.streams import xdf

if TYPE_CHECKING:
    from labctl.archive.sessions import Part

Chunk = tuple[str, np.ndarray, np.ndarray]
_VALUES_AT_ONCE = 250_000


@dataclass
class Inspection:
    """`damage` is empty if the recording holds the very samples that the session saw."""

    damage: str = ""
    dead: list[range] = field(default_factory=list)
    """The EEG samples, by index, that are all zero or NaN. A chunk is judged by its last."""


class _CutShort(InputError):
    pass


def _may_be_lost(part: Part, entry: Entry) -> bool:
    """Return whether a power cut could have kept this entry, but not the samples before it."""
    return entry.time > part.entries[-1].time - POWER_CUT_S and not part.messages(SessionEnded)


class SampleReader:
    """Reads a recording in step with its journal. Entries may be skipped, but not taken out of order."""

    def __init__(self, part: Part, reader: xdf.Reader) -> None:
        self._part = part
        self._reader = reader
        self._blocks = reader.blocks()
        self._seen = dict.fromkeys(part.header.streams, (0, 0))

    def samples_before(self, entry: Entry, *, only: str | None = None) -> Iterator[Chunk]:
        """Yield the devices' samples up to this entry, or those of `only` one stream.

        Raises `InputError` if those of any stream are not the session's.
        """
        before, name = dict(self._seen), self._part.recording.name
        if entry.seen.keys() != before.keys():
            raise InputError(f"{self._part.journal.name} counts samples of streams that {name} does not have.")
        while behind := [stream for stream, (count, _) in entry.seen.items() if self._seen[stream][0] < count]:
            if (block := next(self._blocks, None)) is None or not 0 < block.stream <= len(self._seen):
                raise _CutShort(f"{name} ends or is damaged after {self._seen[behind[0]][0]:,} {behind[0]} samples.")
            stream, raw = self._part.header.streams[block.stream - 1], self._reader.raw(block)
            count, crc = self._seen[stream]
            self._seen[stream] = count + block.n_samples, zlib.crc32(raw, crc)
            if stream != MARKERS and only in (None, stream):
                yield stream, *self._reader.decode(block, raw)
        for stream, seen in entry.seen.items():
            if self._seen[stream] != seen:
                span = f"{before[stream][0] + 1:,} to {seen[0]:,}"
                raise InputError(f"In {name}, {stream} samples {span} are not those that the session saw.")

    def entries(self) -> Iterator[tuple[Entry, list[Chunk]]]:
        """Yield each of the journal's entries with the samples that came since the last."""
        for entry in read_entries(self._part.journal):
            try:
                yield entry, list(self.samples_before(entry))
            except _CutShort:
                if _may_be_lost(self._part, entry):
                    return
                raise

    def leftover(self) -> bool:
        return next(self._blocks, None) is not None


def inspect_recording(part: Part) -> Inspection:
    inspection, count = Inspection(), 0
    eeg = part.header.setup.eeg
    columns = np.array(eeg.columns if eeg else ())
    surely_recorded = (entry for entry in reversed(part.entries) if not _may_be_lost(part, entry))
    try:
        for entry in islice(surely_recorded, 1):
            with xdf.Reader(part.recording) as reader:
                for _, times, data in SampleReader(part, reader).samples_before(entry, only=EEG):
                    count += len(times)
                    if is_dead(data[-1][columns]):
                        inspection.dead.append(range(count - len(times), count))
    except FileNotFoundError:
        inspection.damage = f"{part.recording.name} is missing."
    except InputError as error:
        inspection.damage = str(error)
    return inspection


def begins_as_recorded(part: Part) -> bool:
    """Return whether the recording is this part's own, and not another that was copied over it."""
    first_stream = part.header.streams[0]
    first = next((entry for entry in part.entries if entry.seen[first_stream][0]), None)
    try:
        with xdf.Reader(part.recording) as reader:
            return bool(first and list(SampleReader(part, reader).samples_before(first)))
    except InputError, OSError:
        return False


def check_recording(part: Part) -> None:
    """Raise `InputError` unless the recording holds the very samples that the session saw."""
    if part.inspection.damage:
        raise InputError(part.inspection.damage)


def read_rests(
    part: Part, rests: list[RestEnded], unmixing: Unmixing | None = None
) -> Iterator[tuple[RestEnded, RestData]]:
    """Yield some of a part's rests, in order and one at a time, with the very samples that the session used."""
    setup, count = part.header.setup, 0
    with xdf.Reader(part.recording) as reader:
        recorded = SampleReader(part, reader)
        for entry in (entry for entry in part.entries if any(output in rests for output in entry.outputs)):
            ended = next(output for output in entry.outputs if isinstance(output, RestEnded))
            first, last = ended.first_sample, ended.first_sample + ended.features.samples
            step = setup.protocol.steps[ended.step]
            assert isinstance(step, Rest)
            rest = RestData(
                setup.required_eeg,
                setup.mains,
                start=-np.inf,
                planned=step.duration,
                marks=ended.marks(),
                unmixing=unmixing,
                may_spill=True,
            )
            for _, times, data in recorded.samples_before(entry, only=EEG):
                inside = slice(max(first - count, 0), max(last - count, 0))
                count += len(times)
                if len(times[inside]):
                    rest.extend(times[inside], setup.required_eeg.microvolts(data[inside]))
            yield ended, rest


def on_session_clock(part: Part) -> Iterator[Chunk]:
    """Yield all samples with their times as the engine had them: corrected, and moved back after any jump."""
    feeds = feeds_for(part.header.setup)
    with xdf.Reader(part.recording) as reader:
        for entry, chunks in SampleReader(part, reader).entries():
            for stream, times, data in chunks:
                feeds[stream].push(times, data)
            for stream, feed in feeds.items():
                if taken := feed.take(entry.time):
                    yield stream, *taken
            if isinstance(entry.input, ClockOffset):
                feeds[entry.input.stream].offset = entry.input.offset


def in_large_batches(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """A session's chunks are so small that handling one takes longer than its samples do."""
    waiting: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    values = Counter[str]()

    def joined(stream: str) -> Chunk:
        times, data = zip(*waiting.pop(stream), strict=True)
        del values[stream]
        return stream, np.concatenate(times), np.concatenate(data)

    for stream, times, data in chunks:
        waiting[stream].append((times, data))
        values[stream] += data.size
        if values[stream] > _VALUES_AT_ONCE:
            yield joined(stream)
    yield from map(joined, list(waiting))
