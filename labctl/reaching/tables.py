"""Kinematics of a movement that was recorded elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from labctl.config.quantities import LENGTH, TIME
from labctl.errors import InputError
from labctl.reaching.columns import choose_columns, unit_size
from labctl.reaching.exports import Export, read_export
from labctl.reaching.gaps import seen_samples
from labctl.reaching.kinematics import Kinematics, measure
from labctl.reaching.timing import SLOWEST_HZ, row_times

MAX_SECONDS = 7200.0
_FASTEST_HZ = 100_000.0


def table_kinematics(
    path: Path,
    columns: Sequence[str] = (),
    *,
    unit: str | None = None,
    marker: str | None = None,
    time_unit: str | None = None,
    rate: float | None = None,
    cutoff: float = 6.0,
    max_gap: float = 0.05,
) -> Kinematics:
    """Measure a whole table, or a tracker's export, as one movement.

    `columns` are time, x, y and z, by name or number from 1. Without them, the columns are those of `marker`, or of
    the only marker. `unit`, `time_unit` and `rate` (frames per second) supply what the file does not state.
    """
    _check_options(unit, time_unit, rate, cutoff, max_gap)
    export = read_export(path)
    clock, axes = choose_columns(export, columns, marker, prefer_frames=rate is not None and not export.rate)
    times = row_times(export, clock, time_unit=time_unit, rate=rate)
    positions = np.column_stack([_metres(export, axis, unit) for axis in axes])

    timed = ~np.isnan(times)
    lines = np.array(export.table.lines)
    times, positions = seen_samples(path, lines[timed], times[timed], positions[timed], max_gap)
    if not 0.05 <= (duration := times[-1] - times[0]) <= MAX_SECONDS:
        raise InputError(f"{path} spans {duration:g} s. A movement must last from 50 ms to 2 h.")
    return measure(times - times[0], positions, start=0.0, stop=float(duration), cutoff=cutoff)


def _check_options(unit: str | None, time_unit: str | None, rate: float | None, cutoff: float, max_gap: float) -> None:
    if unit is not None and not LENGTH.factor(unit):
        raise InputError(f"--unit must be m, cm or mm, not '{unit}'.")
    if time_unit is not None and not TIME.factor(time_unit):
        raise InputError(f"--time-unit must be s or ms, not '{time_unit}'.")
    if rate is not None and not SLOWEST_HZ <= rate <= _FASTEST_HZ:
        raise InputError(f"--rate must be from {SLOWEST_HZ:g} to {_FASTEST_HZ:,.0f} frames per second, not {rate:g}.")
    if not 0.5 <= cutoff <= 100:
        raise InputError(f"The smoothing must be from 0.5 to 100 Hz, not {cutoff:g}.")
    if not max_gap >= 0:
        raise InputError(f"--max-gap must be 0 or more seconds, not {max_gap:g}.")


def _metres(export: Export, column: int, unit: str | None) -> np.ndarray:
    size = unit_size(export, column, LENGTH, "--unit", unit)
    if size is None:
        raise InputError(f"{export.table.path} does not state the unit of its positions. Add --unit m, cm or mm.")
    return np.array(export.table.numbers_at(column)) * size
