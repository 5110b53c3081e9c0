"""Read a recording's EEG, or another stream such as a tremor, as one array with its breaks marked."""

import math
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labctl.config.rig import Amplifier
from labctl.eeg.names import find_channels
from labctl.errors import InputError, suggest
from labctl.predictor.rest import MAX_VALUES
from labctl.streams import xdf
from labctl.streams.eeg_file import Chunks
from labctl.streams.gaps import find_breaks
from labctl.streams.header import Header
from labctl.streams.layouts import could_be_eeg, other_layout
from labctl.streams.marks import Marks
from labctl.streams.recordings import open_eeg


class Recording(NamedTuple):
    """`times` are in seconds from the stream's first sample, and `samples` are ``(n_times, n_channels)``."""

    labels: tuple[str, ...]
    sfreq: float
    times: np.ndarray
    samples: np.ndarray
    mains: float | None
    marks: Marks

    def pieces(self, sfreq: float, channels: set[str]) -> list[range]:
        """Return the runs of samples with no gap, no cut, and no span that is marked bad for any of `channels`."""
        cuts = {0, len(self.times), *(gap.index for gap in find_breaks(self.times, sfreq))}
        bad = np.zeros(len(self.times), bool)
        ordered = np.maximum.accumulate(self.times)
        for span in self.marks.spans:
            if not span.channels or channels & set(span.channels):
                first, stop = ordered.searchsorted([span.start, span.stop]).tolist()
                bad[first:stop] = True
                cuts |= {first, stop}
        return [range(first, stop) for first, stop in pairwise(sorted(cuts)) if not bad[first]]


def read_recording(path: Path, source: Amplifier, start: float, stop: float | None) -> Recording:
    """Read from `start` to `stop`. If `source` names a stream that is not EEG, its numbers are taken as they are."""
    end = math.inf if stop is None else stop
    if not 0 <= start < end:
        raise InputError(f"The start ({start:g} s) must be at least 0 and before the stop ({end:g} s).")
    if other := _other_stream(path, source.name):
        return _read_other(path, *other, source, start, end)
    file = open_eeg(path, source)
    times, samples = _joined(file.chunks(start, end), start, end)
    return Recording(file.layout.labels, file.layout.sfreq, times, samples, file.mains, file.marks)


def column_of(name: str, labels: tuple[str, ...]) -> int:
    found = find_channels([name], labels)
    if name not in found:
        raise InputError(f"The recording has no channel '{name}'. {suggest(name, labels)}")
    return found[name]


def _other_stream(path: Path, wanted: str | None) -> tuple[int, Header] | None:
    """Return the number and header of the one stream that is so called, unless it is EEG."""
    if not wanted or not xdf.is_xdf(path):
        return None
    with xdf.Reader(path) as reader:
        filled = {block.stream for block in reader.blocks()}
    headers = {number: header for number, header in reader.headers.items() if number in filled}
    named = [number for number, header in headers.items() if wanted.casefold() == header.name.casefold()]
    found = named or [number for number, header in headers.items() if wanted in (str(number), header.source_id)]
    if len(found) != 1:
        return None
    header = headers[found[0]]
    return None if header.type.casefold() == "eeg" and could_be_eeg(header) else (found[0], header)


def _read_other(path: Path, number: int, header: Header, source: Amplifier, start: float, end: float) -> Recording:
    layout = other_layout(header)
    if layout.text or not layout.rate:
        raise InputError(f"Stream '{header.name}' does not hold numbers at a regular rate, so it has no phase.")
    labels = source.labels or layout.labels
    if len(labels) != len(layout.labels):
        raise InputError(
            f"Stream '{header.name}' needs names for its {len(layout.labels)} channels, not {len(labels)}."
        )
    excluded = {column_of(name, labels) for name in source.exclude}
    columns = [column for column in range(len(labels)) if column not in excluded]

    def chunks() -> Chunks:
        origin = None
        with xdf.Reader(path) as reader:
            for block in [block for block in reader.blocks() if block.stream == number]:
                stamps, data = reader.decode(block)
                origin = stamps[0] if origin is None else origin
                yield stamps - origin, data[:, columns].astype(float)

    times, samples = _joined(chunks(), start, end)
    return Recording(tuple(labels[column] for column in columns), layout.rate, times, samples, None, Marks())


def _joined(chunks: Chunks, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
    times, samples, size = [], [], 0
    for own_times, data in chunks:
        if own_times[0] >= end:
            break
        inside = (own_times >= start) & (own_times < end)
        times.append(own_times[inside])
        samples.append(data[inside])
        size += samples[-1].size
        if size > MAX_VALUES:
            raise InputError(f"This is over {MAX_VALUES:,} values. Choose a part with --start and --stop.")
    if not size:
        raise InputError(f"The recording has no samples from {start:g} s on.")
    return np.concatenate(times), np.concatenate(samples)
