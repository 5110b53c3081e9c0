"""Open recordings: XDF, and all that MNE reads."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from labctl.config.rig import Amplifier
from labctl.errors import InputError
from labctl.streams import mne_files, xdf
from labctl.streams.eeg_file import OPTION, Chunks, EegFile
from labctl.streams.header import Header, is_own_markers
from labctl.streams.layouts import EegLayout, could_be_eeg, eeg_layout
from labctl.streams.marks import Marks, Span

_RESET_S = 2.0
"""A step back of more than this is no jitter, and no chunk out of order."""


def inspect(path: Path) -> dict[str, Any]:
    """List a recording's streams, and count the bytes that are torn or damaged.

    Each stream has `number`, `name`, `type`, `source_id`, `channels`, `rate`, `samples` and `labels`.
    """
    if not xdf.is_xdf(path):
        return {"streams": [_summary(1, *mne_files.describe(path))], "unreadable_bytes": 0}
    counts: Counter[int] = Counter()
    with xdf.Reader(path) as reader:
        for block in reader.blocks():
            counts[block.stream] += block.n_samples
    return {
        "streams": [_summary(stream, header, counts[stream]) for stream, header in reader.headers.items()],
        "unreadable_bytes": reader.size - reader.whole_bytes + sum(map(len, reader.holes)),
    }


def open_eeg(path: Path, settings: Amplifier | None = None) -> EegFile:
    """Open a recording's EEG. `settings` pick a stream, or supply what it does not state.

    Their `name` may also be a stream's source ID, or its number as `inspect` lists it.
    """
    settings = settings or Amplifier()
    return _open_xdf(path, settings) if xdf.is_xdf(path) else mne_files.open_eeg(path, settings)


def _summary(number: int, header: Header, n_samples: int) -> dict[str, Any]:
    return {
        "number": number,
        "name": header.name,
        "type": header.type,
        "source_id": header.source_id,
        "channels": header.n_channels,
        "rate": header.rate,
        "samples": n_samples,
        "labels": [channel.get("label", "") for channel in header.channels],
    }


def _open_xdf(path: Path, settings: Amplifier) -> EegFile:
    with xdf.Reader(path) as reader:
        blocks = list(reader.blocks())
        marks = Marks(by_operator=list(_operators_marks(reader, blocks)))
    stream = _pick_stream(path, reader.headers, {block.stream for block in blocks}, settings)
    header = reader.headers[stream]
    layout = _xdf_layout(header, settings)
    own = [block for block in blocks if block.stream == stream]

    def chunks(start: float, stop: float) -> Chunks:
        with reader:
            for times, data in _timeline(reader, own, marks):
                if times[-1] >= start - 1:
                    yield times, layout.microvolts(data)

    mains = float(header.note("labctl_mains") or 0) or None
    return EegFile(layout, mains, chunks, marks, simulated=bool(header.note("simulator/token")))


def _operators_marks(reader: xdf.Reader, blocks: list[xdf.Block]) -> Iterator[tuple[float, str, bool]]:
    """A session's first marker comes with its first EEG sample, so times count from that."""
    own = {number for number, header in reader.headers.items() if is_own_markers(header)}
    origin = None
    for block in (block for block in blocks if block.stream in own):
        if origin is None or b"ChannelMarked" in bytes(reader.raw(block)):  # decoding all would take long
            with suppress(xdf.DamagedChunk, ValueError):
                for marker in (json.loads(text) for (text,) in reader.decode(block)[1]):
                    origin = marker["time"] if origin is None else origin
                    if marker["kind"] == "ChannelMarked":
                        yield marker["time"] - origin, marker["label"], marker["bad"]


def _pick_stream(path: Path, headers: dict[int, Header], filled: set[int], settings: Amplifier) -> int:
    candidates = {number: header for number, header in headers.items() if number in filled}
    if wanted := settings.name:
        candidates = {n: one for n, one in candidates.items() if settings.source_id in (None, one.source_id)}
        named = [n for n, one in candidates.items() if wanted.casefold() == one.name.casefold()]
        found = named or [n for n, one in candidates.items() if wanted in (str(n), one.source_id)]
    else:
        found = [number for number, header in candidates.items() if header.matches(settings)]
    # Devices often give one name to all their streams, and the type EEG to a stream of impedances.
    # Of a session's streams, its own EEG is the one with a layout.
    narrowings: list[Callable[[Header], object]] = [
        could_be_eeg,
        lambda header: header.type.casefold() == settings.type.casefold(),
        lambda header: header.note("labctl_layout"),
    ]
    for narrowing in narrowings:
        found = [number for number in found if narrowing(headers[number])] or found
    if len(found) == 1:
        return found[0]
    listing = "; ".join(f"{number}: {header}" + " empty" * (number not in filled) for number, header in headers.items())
    what = f"streams called '{wanted}'" if wanted else f"streams of type {settings.type}"
    advice = " Pick one with --stream, by its number, name or source ID." if filled else ""
    raise InputError(f"{path} has {len(found)} {what} with data, among: {listing or 'none'}.{advice}")


def _xdf_layout(header: Header, settings: Amplifier) -> EegLayout:
    """labctl's own recordings carry the layout that the session used, with the rig's units, names and exclusions."""
    if not (noted := header.note("labctl_layout")):
        return eeg_layout(header, settings, option=OPTION)
    used = EegLayout.model_validate_json(noted)
    if settings.labels:
        return eeg_layout(header, settings, option=OPTION)
    channels = [{"label": label, "unit": "uV"} for label in used.labels]
    chosen = eeg_layout(Header.create(header.name, "EEG", rate=used.sfreq, channels=channels), settings, option=OPTION)
    return EegLayout(
        labels=chosen.labels,
        columns=tuple(used.columns[index] for index in chosen.columns),
        scales=chosen.scales if settings.unit else tuple(used.scales[index] for index in chosen.columns),
        sfreq=used.sfreq,
    )


def _timeline(reader: xdf.Reader, blocks: list[xdf.Block], marks: Marks) -> Chunks:
    """Yield a stream's samples in seconds from its first, and mark where the file or its clock is broken."""
    interval = 1 / reader.headers[blocks[0].stream].rate
    holes = [hole.start for hole in reader.holes]
    origin, due, broken = None, 0.0, ""
    for block in blocks:
        while holes and holes[0] < block.start:
            broken = "damaged file"
            del holes[0]
        try:
            stamps, data = reader.decode(block)
        except xdf.DamagedChunk:
            broken = "damaged file"
            continue
        origin = float(stamps[0]) if origin is None else origin
        times = stamps - origin
        for index in np.flatnonzero(np.diff(times, prepend=due) < -_RESET_S):
            resumed = times[index - 1] + interval if index else due
            origin += times[index] - resumed
            times[index:] += resumed - times[index]
            marks.spans.append(Span(resumed, resumed, "clock reset"))
        if broken:
            marks.spans.append(Span(float(times[0]), float(times[0]), broken))
        due, broken = float(times[-1]) + interval, ""
        yield times, data
    if broken or holes or reader.whole_bytes < reader.size:
        marks.notes.append(f"The file is torn or damaged after {due:.2f} s, and was read that far.")
