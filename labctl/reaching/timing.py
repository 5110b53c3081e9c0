"""The time of each row of a table, from a column of times or from frames and their rate."""

import math

import numpy as np

from labctl.config.quantities import TIME
from labctl.errors import InputError
from labctl.io.tables import Table
from labctl.reaching.columns import is_frame_counter, unit_size
from labctl.reaching.exports import Export

SLOWEST_HZ = 10.0
_ASK_RATE = "--rate and the frames per second, such as --rate 100"


def row_times(export: Export, column: int | None, *, time_unit: str | None, rate: float | None) -> np.ndarray:
    """Return rising seconds, with NaN for a row that has no time."""
    table = export.table
    if rate and export.rate and not math.isclose(rate, export.rate, rel_tol=1e-3):
        says = f"says that it has {export.rate:g} frames per second, but --rate says {rate:g}"
        raise InputError(f"{table.path} {says}. Leave out --rate, or correct the file.")
    if column is None:
        return _count_rows(table, rate)
    values = np.array(table.numbers_at(column))
    step = _usual_step(table, column, values)
    where = f"{table.path}: Column '{table.names[column]}'"

    if is_frame_counter(table.names[column]):
        frame_rate = export.rate or rate
        if time_unit:
            advice = "Leave out --time-unit." if frame_rate else f"In place of --time-unit, give {_ASK_RATE}."
            raise InputError(f"{where} counts frames, which have no unit of time. {advice}")
        if not frame_rate:
            raise InputError(f"{where} counts frames, so the frame rate is needed. Add {_ASK_RATE}.")
        if _too_slow(step / frame_rate):
            raise InputError(
                f"{where} has rows {step / frame_rate:g} s apart, which is too slow. Check the frame rate."
            )
        return values / frame_rate

    seconds = unit_size(export, column, TIME, "--time-unit", time_unit)
    may_be_frames = step == 1 and not (values % 1 > 0).any()
    # A rate that the file states too was not given to say that this column counts frames.
    if rate and not export.rate:
        if seconds or not may_be_frames:
            raise InputError(f"{where} holds times, and --rate is for frame numbers. Leave out --rate.")
        return values / rate
    if may_be_frames and seconds in (None, 1):
        raise InputError(f"{where} rises by 1 from row to row. {_how_to_tell_frames(export, column, time_unit)}")
    if _too_slow(interval := step * (seconds or 1)):
        advice = f"A movement needs {SLOWEST_HZ:g} a second." if seconds else "If time is in ms, add --time-unit ms."
        raise InputError(f"{table.path}: Samples are {interval:g} s apart. {advice}")
    return values * (seconds or 1)


def _how_to_tell_frames(export: Export, column: int, time_unit: str | None) -> str:
    """No option overrules what the file states, and --rate does not go with a unit of time."""
    if unit_size(export, column, TIME, "--time-unit", None):
        return "The file says that those are seconds, which is too slow. Correct its unit, or choose another column."
    if_frames = "name it 'Frame' in the file" if export.rate else f"add {_ASK_RATE}"
    advice = f"If it counts frames, {if_frames}. If it is milliseconds at 1000 Hz, add --time-unit ms."
    return f"Leave out --time-unit {time_unit}. {advice}" if time_unit else advice


def _count_rows(table: Table, rate: float | None) -> np.ndarray:
    if not rate:
        advice = f"Name it with --columns T,X,Y,Z. If there is none and each row is a frame, add {_ASK_RATE}."
        raise InputError(f"{table.path} has no column that is named as time. {advice}")
    if (skips := np.diff(table.lines) > 1).any():
        advice = "Remove it, or write NaN in its cells if the marker was hidden."
        raise InputError(
            f"{table.path}:{table.lines[skips.argmax()] + 1}: An empty row may be a frame or not. {advice}"
        )
    return np.arange(len(table.rows)) / rate


def _usual_step(table: Table, column: int, values: np.ndarray) -> float:
    """Return the median rise from row to row, and refuse a column that does not always rise."""
    timed = np.flatnonzero(~np.isnan(values))
    steps = np.diff(values[timed])
    if not len(steps):
        raise InputError(f"{table.path}: Column '{table.names[column]}' holds no times. Choose one with --columns.")
    if (steps <= 0).any():
        line = table.lines[timed[np.argmax(steps <= 0) + 1]]
        raise InputError(f"{table.path}:{line}: Time does not increase here. Give one movement a file, in order.")
    return float(np.median(steps))


def _too_slow(interval: float) -> bool:
    # Rounded, since 0.8 - 0.7 is a little over a tenth.
    return round(interval, 6) > 1 / SLOWEST_HZ
