"""A recorded part's streams, published over LSL again."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from labctl.archive.codec import read_entries
from labctl.archive.sessions import Part
from labctl.archive.streams import may_be_shown
from labctl.session.inputs import ClockOffset
from labctl.streams import lsl, xdf
from labctl.streams.header import Header


class _Track:
    """One recorded stream, read from any time on. Its times are on the session's clock."""

    def __init__(self, reader: xdf.Reader, blocks: list[xdf.Block], received: np.ndarray, offset: float) -> None:
        self._reader = reader
        self._blocks = blocks
        self._received = received
        self._offset = offset
        self.seek(-np.inf)

    def seek(self, time: float) -> None:
        self._next = int(np.searchsorted(self._received, time))
        self._times, self._data = np.empty(0), np.empty(0)

    def until(self, time: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        while len(self._times) or self._load():
            count = int(np.searchsorted(np.maximum.accumulate(self._times), time, side="right"))
            if not count:
                return
            yield self._times[:count], self._data[:count]
            self._times, self._data = self._times[count:], self._data[count:]

    def _load(self) -> bool:
        if self._next >= len(self._blocks):
            return False
        times, self._data = self._reader.decode(self._blocks[self._next])
        error = self._received[self._next] - (times[-1] + self._offset)
        self._times = times + self._offset + (error if abs(error) > 2 else 0)  # as after a jump of its clock
        self._next += 1
        return True


class Recording:
    """All of a part's streams. While it is `blinded`, samples that could tell the condition are left out."""

    def __init__(self, part: Part, reader: xdf.Reader, *, blinded: bool) -> None:
        self._hidden = part.masked_spans() if blinded else []
        self._tracks: dict[str, _Track] = {}
        self.headers: dict[str, Header] = {}
        blocks = list(reader.blocks())
        ticks = [(entry.time, entry.seen) for entry in read_entries(part.journal)]
        offsets: dict[str, float] = {note.stream: note.offset for note in reversed(part.messages(ClockOffset))}
        for number, name in enumerate(part.header.streams, 1):
            own = [block for block in blocks if block.stream == number]
            counts = np.cumsum([block.n_samples for block in own])
            first_seen = np.searchsorted([seen[name][0] for _, seen in ticks], counts).clip(max=len(ticks) - 1)
            received = np.array([time for time, _ in ticks])[first_seen]
            self._tracks[name] = _Track(reader, own, received, offsets.get(name, 0.0))
            self.headers[name] = reader.headers[number]

    def seek(self, time: float) -> None:
        for track in self._tracks.values():
            track.seek(time)

    def until(self, time: float) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield each stream's next samples, with their times on the part's clock."""
        for name, track in self._tracks.items():
            for times, data in track.until(time):
                if (shown := may_be_shown(name, times, self._hidden)).any():
                    yield name, times[shown], data[shown]


class Outlets:
    """They serve one part after another, for as long as those have the same streams."""

    def __init__(self, headers: dict[str, Header]) -> None:
        self._recorded = headers
        self.headers = {name: _as_replay(header) for name, header in headers.items()}
        self._outlets = {name: lsl.open_outlet(header) for name, header in self.headers.items()}

    def can_serve(self, headers: dict[str, Header]) -> bool:
        same_streams = headers.keys() == self._recorded.keys()
        return same_streams and not any(self._recorded[name].change_to(header) for name, header in headers.items())

    def wait_for_listener(self, seconds: float) -> bool:
        return bool(next(iter(self._outlets.values())).wait_for_consumers(seconds))

    def publish(self, recording: Recording, until: float, restamp: Callable[[np.ndarray], np.ndarray]) -> None:
        for name, times, data in recording.until(until):
            is_text = data.dtype == object
            self._outlets[name].push_chunk(data.tolist() if is_text else data, restamp(times).tolist())


def _as_replay(header: Header) -> Header:
    """So that nothing takes it for the device, or for a simulator."""
    noted = header.with_notes({"simulator/token": "", "labctl_replay": "true"})
    return replace(noted, source_id=f"replay-{secrets.token_hex(6)}")
