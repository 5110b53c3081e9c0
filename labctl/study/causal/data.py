"""Data for the causal methods: named columns in groups of rows, from tables or from a study's recordings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from labctl.errors import InputError, suggest
from labctl.store.study import Study
from labctl.study.members import Member
from labctl.study.parallel import Workers
from labctl.tables import read_table

Columns = dict[str, np.ndarray]


@dataclass
class Data:
    """A group is a participant or a file. A study's features are named ``CHANNEL BAND``."""

    groups: dict[str, Columns]
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The columns that every group has."""
        first, *others = self.groups.values()
        return [name for name in first if all(name in other for other in others)]

    def find(self, column: str) -> str:
        """Return a column's own name, given in any letter case or as its number from 1."""
        names = self.names
        if found := [name for name in names if name == column] or [
            n for n in names if n.casefold() == column.casefold()
        ]:
            return found[0]
        if column.isdecimal() and 1 <= int(column) <= len(names):
            return names[int(column) - 1]
        raise InputError(f"There is no column of numbers named '{column}'. {suggest(column, names[:50])}")

    def matrices(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {group: np.column_stack([columns[name] for name in names]) for group, columns in self.groups.items()}


def from_tables(paths: Sequence[Path], *, only: Sequence[str] = (), keep: str | None = None) -> Data:
    """Read `only` some columns, or else all but those of text and those that merely count rows, unless to `keep`.

    A column named ``participant`` splits a table into groups.
    """
    data = Data({})
    for path in paths:
        table, columns = read_table(path), {}
        splitter = next((name for name in table.names if name.casefold() == "participant"), None)
        who = np.array(table.text(splitter) if splitter else [path.stem] * len(table.rows))
        for name in [table.names[table.index(name)] for name in only] or table.names:
            if name == splitter:
                continue
            if not only and table.is_text(name):
                data.left_out[f"column '{name}'"] = "it holds no numbers"
                continue
            values = np.array(table.numbers(name))
            if not only and name.casefold() != (keep or "").casefold() and _counts_rows(values[who == who[0]]):
                data.left_out[f"column '{name}'"] = "it only counts rows or time"
            else:
                columns[name] = values
        for group in dict.fromkeys(who):
            key = str(group) if group not in data.groups else f"{group} of {path}"
            data.groups[key] = {name: values[who == group] for name, values in columns.items()}
    if differing := [name for columns in data.groups.values() for name in columns if name not in data.names]:
        raise InputError(f"The tables must have the same columns, but not all have '{differing[0]}'.")
    return data


def _counts_rows(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(steps) > 3 and steps[0] > 0 and bool(np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def from_study(
    folder: Path, build: Callable[[Study, Member], Columns], workers: Workers, only: Sequence[str] = ()
) -> Data:
    """Call `build` for each participant. Whoever it cannot serve is left out, with the reason."""
    study = Study(folder.resolve())
    ids = study.select(only)
    results = dict(zip(ids, workers.map("Building features", partial(_attempt, study, build), ids), strict=True))
    left_out = {id: result for id, result in results.items() if isinstance(result, str)}
    groups = {id: result for id, result in results.items() if not isinstance(result, str)}
    if not all(study.participant(id).simulated for id in groups):
        left_out |= {
            id: "a rehearsal, in a study of real participants" for id in groups if study.participant(id).simulated
        }
    if not (groups := {id: columns for id, columns in groups.items() if id not in left_out}):
        raise InputError("\n".join(["No participant can be used.", *(f"{id}: {why}" for id, why in left_out.items())]))
    return Data(groups, left_out)


def _attempt(study: Study, build: Callable[[Study, Member], Columns], id: str) -> Columns | str:
    try:
        return build(study, Member.open(study, id))
    except (InputError, OSError) as error:
        return str(error)
