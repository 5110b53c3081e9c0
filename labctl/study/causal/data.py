"""Data for the causal methods: named columns in groups of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from labctl.errors import InputError, matching, suggest

Columns = dict[str, np.ndarray]


@dataclass
class Data:
    """A group is a participant or a file. A study's features are named ``CHANNEL BAND``.

    `clocks` holds a group's columns of times or row numbers, by name.
    """

    groups: dict[str, Columns]
    left_out: dict[str, str] = field(default_factory=dict)
    clocks: dict[str, Columns] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The columns that every group has."""
        first, *others = self.groups.values()
        return [name for name in first if all(name in other for other in others)]

    def find(self, column: str) -> str:
        """Return a column's own name, given in any letter case or as its number from 1."""
        names = self.names
        if found := matching(column, names):
            return names[found[0]]
        if column.isdecimal() and 1 <= int(column) <= len(names):
            return names[int(column) - 1]
        raise InputError(f"There is no column of numbers named '{column}'. {suggest(column, names)}")

    def matrix(self, group: str, names: Sequence[str]) -> np.ndarray:
        return np.column_stack([self.groups[group][name] for name in names])

    def matrices(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {group: self.matrix(group, names) for group in self.groups}

    def stacked(self, names: Sequence[str]) -> np.ndarray:
        """Return the rows of all groups, one group after another."""
        return np.concatenate([*self.matrices(names).values()])

    def leave_out(self, group: str, reason: str) -> None:
        """Raises `InputError` with everyone's reasons if that was the last group."""
        del self.groups[group]
        self.left_out[group] = reason
        if not self.groups:
            reasons = [f"{who}: {why}" for who, why in self.left_out.items()]
            raise InputError("\n".join(["No participant can be used.", *reasons]))

    def gaps(self, group: str) -> list[int]:
        """Return the rows before which a clock skips a step, or starts again."""
        rows: set[int] = set()
        for name, times in self.clocks.get(group, {}).items():
            steps = np.diff(times)
            if (usual := np.nanmedian(steps) if len(steps) else 1) < 0:
                raise InputError(f"'{name}' runs backwards in {group}. Sort the rows from the oldest to the newest.")
            rows.update(1 + np.flatnonzero((steps > 1.5 * usual) | (steps <= 0)))
        return sorted(rows)
