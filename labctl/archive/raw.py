"""A part's EEG as an MNE `Raw`, which reads samples only when they are asked for."""

import datetime
from collections.abc import Iterator
from typing import Any, NamedTuple

import mne
import numpy as np

from labctl.archive.samples import on_session_clock
from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.spans import Grid, spans
from labctl.archive.summary import revealed_order
from labctl.config.roles import EEG
from labctl.eeg.montage import for_mne
from labctl.errors import InputError
from labctl.session import events
from labctl.session.inputs import ClockOffset
from labctl.store.journal import POWER_CUT_S
from labctl.streams.xdf_index import StreamIndex

_VOLTS_PER_UV = 1e-6


class Annotation(NamedTuple):
    first: int
    last: int
    description: str


class SessionRaw(mne.io.BaseRaw):
    """Samples that could tell a blinded condition read as zero. `grid` turns the session's times into samples."""

    def __init__(self, session: RecordedSession, part: Part) -> None:
        setup = part.header.setup
        layout, order = setup.required_eeg, revealed_order(session)
        index = _checked_index(part)
        self.grid = grid = _grid(part, index)
        hidden = [grid.nearest(span).tolist() for span in part.masked_spans()] if order is None else []
        hidden = [(first, last + 1) for first, last in hidden]

        info = mne.create_info(list(layout.labels), layout.sfreq, "eeg")
        info["line_freq"] = setup.mains
        info["bads"] = list(part.bad_channels())
        info.set_meas_date(datetime.datetime.fromisoformat(part.header.started).astimezone(datetime.UTC))
        if montage := for_mne(layout.labels):
            info.set_montage(montage, on_missing="ignore")
        extras = {"index": index, "layout": layout, "hidden": hidden}
        super().__init__(info, last_samps=[len(index) - 1], filenames=[part.recording], raw_extras=[extras])

        marked = [*_events(session, part, grid, order or {}), *_bad_spans(part, grid), *_blinded(hidden)]
        firsts, lasts = (np.array([one[end] for one in marked], float) for end in (0, 1))
        descriptions = [one.description for one in marked]
        self.set_annotations(mne.Annotations(firsts / layout.sfreq, (lasts - firsts) / layout.sfreq, descriptions))

    def _read_segment_file(
        self, data: np.ndarray, idx: Any, fi: int, start: int, stop: int, cals: Any, mult: np.ndarray | None
    ) -> None:
        """MNE's hook for readers: fill `data` with the channels `idx` of file `fi`, calibrated or mixed."""
        extras = self._raw_extras[fi]
        microvolts = extras["layout"].microvolts(extras["index"].samples(start, stop)[1])
        volts = microvolts.T[idx].astype(float) * _VOLTS_PER_UV
        for first, last in extras["hidden"]:
            volts[:, max(first - start, 0) : max(last - start, 0)] = 0
        data[:] = volts * cals if mult is None else mult @ volts


def _checked_index(part: Part) -> StreamIndex:
    """Checksums would take reading it all. A recording that is cut short shows without them."""
    index = StreamIndex.read(part.recording, part.header.streams.index(EEG) + 1)
    expected = part.entries[-1].seen[EEG][0] if part.entries else 0
    if not part.messages(events.SessionEnded):
        expected -= round(POWER_CUT_S * part.header.setup.required_eeg.sfreq)
    if len(index) < max(expected, 1):
        raise InputError(f"{part.recording} ends or is damaged after {len(index):,} EEG samples.")
    return index


def _grid(part: Part, index: StreamIndex) -> Grid:
    """The times of each chunk's two ends stand for those between, except where something went wrong."""
    sfreq = part.header.setup.required_eeg.sfreq
    notices = [notice for notice in part.messages(events.Notice) if notice.stream == EEG]
    if any(notice.topic == "clock" for notice in notices):  # only the engine's feed knows how it followed a jump
        return Grid.of(sfreq, np.concatenate([times for name, times, _ in on_session_clock(part) if name == EEG]))
    corrections = [
        (entry.seen[EEG][0], entry.input.offset)
        for entry in part.entries
        if isinstance(entry.input, ClockOffset) and entry.input.stream == EEG
    ]
    from_sample, offsets = np.array([(0, 0.0), *corrections]).T

    def grid_of(indices: np.ndarray, stamps: np.ndarray) -> Grid:
        indices, places = np.unique(indices, return_index=True)
        return Grid.of(sfreq, stamps[places] + offsets[from_sample.searchsorted(indices, "right") - 1], indices)

    indices = [np.column_stack([index.firsts[:-1], index.firsts[1:] - 1]).ravel()]
    stamps = [index.stamps.ravel()]
    for sample in grid_of(indices[0], stamps[0]).nearest([notice.time for notice in notices]):
        first, last = max(sample - round(sfreq), 0), min(sample + round(sfreq), len(index))
        indices.append(np.arange(first, last))
        stamps.append(index.samples(first, last)[0])
    return grid_of(np.concatenate(indices), np.concatenate(stamps))


def _events(session: RecordedSession, part: Part, grid: Grid, order: dict[str, str]) -> Iterator[Annotation]:
    steps = part.header.setup.protocol.steps
    for first, last, kind, details in spans(session, part, grid):
        if kind == "stimulation":
            names = [kind, details["stimulation"], order.get(details["stimulation"])]
        else:
            names = [kind, steps[details["step"] - 1].name if kind == "rest" else None]
        yield Annotation(first, last, "/".join(filter(None, names)))


def _bad_spans(part: Part, grid: Grid) -> Iterator[Annotation]:
    for notice in part.messages(events.Notice):
        if notice.stream == EEG and notice.topic == "gap":
            before = int(grid.nearest(notice.time))
            yield Annotation(before, min(before + 1, int(grid.indices[-1])), "BAD_gap")
    for rest in part.messages(events.RestEnded):
        for span in rest.features.left_out:
            first, last = grid.nearest(grid.times[0] + np.array([span.start_s, span.stop_s]))
            yield Annotation(first, last, f"BAD_{span.cause.replace(' ', '_')}")


def _blinded(hidden: list[tuple[int, int]]) -> Iterator[Annotation]:
    """MNE filters the stretches between edges apart, so that the steps to zero do not ring."""
    for first, last in hidden:
        yield Annotation(first, last, "BAD_blinded")
        yield from (Annotation(edge, edge, "EDGE blinded") for edge in (first, last))
