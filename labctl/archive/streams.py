"""The tracker's stream, or a further one, as columns on the session's clock."""

import numpy as np

from labctl.archive.samples import in_large_batches, on_session_clock
from labctl.archive.sessions import Part
from labctl.config.roles import MARKERS, TRACKER


def may_be_shown(stream: str, times: np.ndarray, masked: list[tuple[float, float]]) -> np.ndarray:
    """Mark the samples outside the `masked` spans. Current shows in any electrode, and labctl cannot tell which are."""
    shown = np.ones(len(times), bool)
    for start, stop in () if stream in (TRACKER, MARKERS) else masked:
        shown &= (times < start) | (times > stop)
    return shown


def stream_columns(part: Part, name: str, *, blinded: bool) -> dict[str, np.ndarray]:
    """Return `time` and each channel. While `blinded`, samples that could tell the condition are left out."""
    setup = part.header.setup
    tracker = setup.tracker if name == TRACKER else None
    labels = setup.layout_of(name).channels.labels
    masked = part.masked_spans() if blinded else []
    times, rows = [], []
    own = (chunk for chunk in on_session_clock(part) if chunk[0] == name)
    for _, stamps, data in in_large_batches(own):
        shown = may_be_shown(name, stamps, masked)
        times.append(stamps[shown])
        rows.append((tracker.metres(data).reshape(len(data), -1) if tracker else data)[shown])
    values = np.concatenate(rows) if rows else np.empty((0, len(labels)))
    return {"time": np.concatenate([np.empty(0), *times])} | dict(zip(labels, values.T, strict=True))
