"""Data for the causal methods, from users' tables."""

import unicodedata
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from labctl import progress
from labctl.causal.granger.prepare import MAX_CLASSES
from labctl.errors import InputError
from labctl.io.tables import MISSING, Table, read_table
from labctl.study.causal.data import Columns, Data

_SPLITTERS = ("participant", "subject", "replicate")


def from_tables(
    paths: Sequence[Path], *, only: Sequence[str] = (), keep: Collection[str] = (), states: bool = False
) -> Data:
    """Read `only` some columns, or else all but those of text and clocks, unless they are to `keep`.

    With `states`, a column of a few different words is kept as text. One named ``participant``, ``subject`` or
    ``replicate`` splits a table into groups.
    """
    data, kept = Data({}), {name.casefold() for name in keep}
    for path in progress.track("Reading tables", paths, len(paths)):
        table = read_table(path)
        columns = {}
        clocks = {}
        splitter = next((name for name in table.names if name.casefold() in _SPLITTERS), None)
        who = np.array(table.text(splitter) if splitter else [path.stem] * len(table.rows))
        asked = [table.names[table.index(name)] for name in only]
        for name in dict.fromkeys([*asked, *table.names]):
            if name == splitter or (only and name not in asked and not states):
                continue
            try:
                values = _column(table, name, states)
            except InputError:
                if only and name not in asked:
                    continue
                raise
            if values is None and name in asked:
                raise InputError(f"{path}: column '{name}' holds no numbers.")
            if values is None:
                data.left_out[f"column '{name}'"] = "it holds no numbers"
            elif name not in asked and name.casefold() not in kept and _is_clock(values):
                data.left_out[f"column '{name}'"], clocks[name] = "it only counts rows or time", values
            elif name in asked or not only:
                columns[name] = values
        for group in dict.fromkeys(who):
            key = str(group) if group not in data.groups else f"{group} of {path}"
            rows = who == group
            data.groups[key] = {name: values[rows] for name, values in columns.items()}
            data.clocks[key] = {name: values[rows] for name, values in clocks.items()}
    shared = set(data.names)
    if differing := [name for columns in data.groups.values() for name in columns if name not in shared]:
        raise InputError(f"The tables must have the same columns, but not all have '{differing[0]}'.")
    for name in data.names:
        _agree_on_words(name, [*data.groups.values()], data)
    if not data.names:
        raise InputError(f"{paths[0]} has no column of measurements.")
    return data


def _column(table: Table, name: str, states: bool) -> np.ndarray | None:
    """Return numbers, times as seconds, or a state's words. Other text gives None."""
    cells = table.text(name)
    try:
        return None if set(cells) <= MISSING else np.array(table.numbers(name))
    except InputError:
        if states and len({cell.casefold() for cell in cells}) <= MAX_CLASSES + 1:
            words = {
                cell: unicodedata.normalize("NFKC", cell)
                for cell in set(cells)
                if cell.lower() not in MISSING - {"none"}
            }
            return np.array([words.get(cell, "") for cell in cells])
        if not table.is_text(name):
            raise
    return _seconds(cells)


def _seconds(cells: list[str]) -> np.ndarray | None:
    """Read dates or times that tick like a clock. Of day first and month first, the one that spans less is right."""
    if ":" not in cells[0] and sum(map(str.isdigit, cells[0])) < 5:
        return None
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        ways = [pd.to_datetime(cells, errors="coerce", dayfirst=first, utc=True) for first in (False, True)]
    clocks = [seconds for way in ways if _is_clock(seconds := (way - way.min()).total_seconds().to_numpy())]
    return min(clocks, key=lambda seconds: (np.isnan(seconds).sum(), np.nanmax(seconds)), default=None)


def _is_clock(values: np.ndarray) -> bool:
    """Return whether most steps are alike. Clocks jitter, and have gaps."""
    if values.dtype.kind == "U" or len(steps := np.diff(values[np.isfinite(values)])) < 4:
        return False
    usual = np.median(steps)
    return bool(np.mean(np.abs(steps - usual) < 0.25 * abs(usual)) >= 0.75)


def _agree_on_words(name: str, groups: list[Columns], data: Data) -> None:
    """A state may have words in one file and only codes in another. Words that never change are labels."""
    if all(columns[name].dtype.kind != "U" for columns in groups):
        return
    for columns in groups:
        if columns[name].dtype.kind != "U":
            columns[name] = np.array(["" if np.isnan(code) else f"{code:g}" for code in columns[name]])
    if all(len(set(columns[name]) - {""}) <= 1 for columns in groups):
        data.left_out[f"column '{name}'"] = "its text never changes"
        for columns in groups:
            del columns[name]
