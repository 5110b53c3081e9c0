"""Keep the rows of a table in which the hand was seen, or refuse a movement of which too much is lost."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labctl.errors import InputError
from labctl.reaching.hand import Trace
from labctl.reaching.losses import AFTER, BEFORE, Track, frozen_rows, hidden_rows

MIN_ROWS = 10
_ONE_LOST_ROW = 2.5  # usual intervals: two, and room for jitter
_SLACK_S = 1e-6  # since 0.55 - 0.5 is a little over 0.05


@dataclass(frozen=True)
class _Rows:
    path: Path
    lines: np.ndarray
    times: np.ndarray
    positions: np.ndarray
    hidden: np.ndarray
    frozen: np.ndarray

    @property
    def seen(self) -> np.ndarray:
        """The indexes of the rows that are neither hidden nor frozen."""
        return np.flatnonzero(~self.hidden & ~self.frozen)

    def describe_loss(self, lost: slice, seconds: float) -> str:
        causes = {"hidden": self.hidden, "frozen": self.frozen}
        cause = " and ".join(name for name, mask in causes.items() if mask[lost].any())
        return f"{self.path}:{self.lines[lost][0]}: The marker is {cause} for {seconds * 1000:.0f} ms from this row"


def seen_samples(
    path: Path, lines: np.ndarray, times: np.ndarray, positions: np.ndarray, max_gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and positions that can be trusted. What lies between them may be bridged."""
    hidden = hidden_rows(times, positions)
    _check_count(path, (~hidden).sum())
    frozen = np.zeros_like(hidden)
    frozen[~hidden] = frozen_rows(times[~hidden], positions[~hidden])
    rows = _Rows(path, lines, times, positions, hidden, frozen)
    _check_count(path, len(rows.seen))

    _check_start(rows)
    # One lost row is always bridged, or a slow tracker could lose none.
    usual = float(np.median(np.diff(times)))
    _check_gaps(rows, max(max_gap, _ONE_LOST_ROW * usual))
    _check_end(rows)
    return times[rows.seen], positions[rows.seen]


def _check_count(path: Path, n_seen: int) -> None:
    if n_seen < MIN_ROWS:
        found = f"has {n_seen} rows in which the marker is neither hidden nor frozen"
        raise InputError(f"{path} {found}. A movement needs at least {MIN_ROWS}. Check that it is the right marker.")


def _check_gaps(rows: _Rows, max_gap: float) -> None:
    seen = rows.seen
    trace = Trace(1)
    trace.extend(rows.times[seen], rows.positions[seen])
    trace.horizon = trace.times[-1]
    start = trace.first_gap(trace.times[0], np.inf, max_gap + _SLACK_S)
    if start is None:
        return
    place = trace.times.searchsorted(start)
    before, after = seen[place], seen[place + 1]
    seconds = rows.times[after] - rows.times[before]
    advice = "To bridge it all the same, raise --max-gap."
    if after > before + 1:
        raise InputError(f"{rows.describe_loss(slice(before + 1, after), seconds)}. {advice}")
    missing = f"The rows for the {seconds * 1000:.0f} ms before this row are missing"
    raise InputError(f"{rows.path}:{rows.lines[after]}: {missing}. {advice}")


def _check_start(rows: _Rows) -> None:
    first, second = rows.seen[:2]
    # If the very first position is the frozen one, it may be stale too.
    start = second if rows.frozen[first:second].any() else first
    if _cuts_movement(rows, slice(0, start), edge=0, side=AFTER):
        raise _incomplete(rows, slice(0, start), rows.times[start] - rows.times[0], "start")


def _check_end(rows: _Rows) -> None:
    last = rows.seen[-1]
    lost = slice(last + 1, None)
    if _cuts_movement(rows, lost, edge=-1, side=BEFORE):
        raise _incomplete(rows, lost, rows.times[-1] - rows.times[last], "end")


def _cuts_movement(rows: _Rows, lost: slice, *, edge: int, side: int) -> bool:
    """Return whether the hand moves during the rows that are `lost` beyond the first or last visible one, `edge`."""
    # A single row takes next to nothing from a movement.
    if len(rows.times[lost]) < 2:
        return False
    # A marker counts as frozen only if the hand was moving.
    if rows.frozen[lost].any():
        return True
    visible = Track(rows.times[~rows.hidden], rows.positions[~rows.hidden])
    return visible.is_moving(edge, side)


def _incomplete(rows: _Rows, lost: slice, seconds: float, part: str) -> InputError:
    cause = f"while the hand is moving, so the {part} of the movement is lost"
    advice = "To measure the incomplete movement all the same, delete those rows."
    return InputError(f"{rows.describe_loss(lost, seconds)}, {cause}. {advice}")
