"""Kinematics of a movement that was recorded elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from labctl.config.quantities import LENGTH, TIME
from labctl.errors import InputError
from labctl.reaching.kinematics import Kinematics, measure
from labctl.tables import read_table

MAX_SECONDS = 7200.0
MIN_ROWS = 10
SLOWEST_HZ = 10.0


def table_kinematics(
    path: Path, columns: Sequence[str], *, unit: str, time_unit: str = "s", cutoff: float = 6.0, max_gap: float = 0.05
) -> Kinematics:
    """Measure a whole table as one movement. `columns` are time, x, y and z, by name or number from 1."""
    metres, seconds = LENGTH.factor(unit), TIME.factor(time_unit)
    if not metres or not seconds:
        raise InputError(f"The units must be m, cm or mm, and s or ms, not '{unit}' and '{time_unit}'.")
    if not 0.5 <= cutoff <= 100:
        raise InputError(f"The smoothing must be from 0.5 to 100 Hz, not {cutoff:g}.")
    table = read_table(path)
    if len(columns) != 4 or len({table.index(column) for column in columns}) != 4:
        raise InputError(f"Give four different columns, T,X,Y,Z, not '{','.join(columns)}'.")
    values = np.array([table.numbers(column) for column in columns]).T
    whole = ~np.isnan(values).any(axis=1)
    times, positions, lines = (values[whole, 0] * seconds, values[whole, 1:] * metres, np.array(table.lines)[whole])
    if len(times) < MIN_ROWS:
        raise InputError(f"{path} has {len(times)} complete rows. A movement needs at least {MIN_ROWS}.")
    intervals = np.diff(times)
    if (intervals <= 0).any():
        line = lines[np.argmax(intervals <= 0) + 1]
        raise InputError(f"{path}:{line}: Time does not increase here. Give one movement a file, in order.")
    usual = float(np.median(intervals))
    if usual > 1 / SLOWEST_HZ:
        raise InputError(f"{path}: Samples are {usual:g} s apart. If time is in ms, add --time-unit ms.")
    if intervals.max() > max(max_gap, 2.5 * usual):
        line = lines[intervals.argmax() + 1]
        advice = "To bridge it all the same, raise --max-gap."
        raise InputError(f"{path}:{line}: The {intervals.max() * 1000:.0f} ms before this row are missing. {advice}")
    if not 0.05 <= (duration := times[-1] - times[0]) <= MAX_SECONDS:
        raise InputError(f"{path} spans {duration:g} s. A movement must last from 50 ms to 2 h.")
    return measure(times - times[0], positions, start=0.0, stop=float(duration), cutoff=cutoff)
