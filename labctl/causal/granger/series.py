"""Replicates of a multivariate time series, laid end to end, and the targets to forecast in them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from labctl.causal import trends
from labctl.errors import InputError, matching, suggest

MIN_UNITS = 10


@dataclass(frozen=True)
class Target:
    """A continuous series has one column. A state has one for each class but the last, which is what they leave."""

    name: str
    series: int
    columns: tuple[int, ...]
    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Series:
    """`values` is ``(n_times, n_columns)``, with a column of ones and zeros for each class of a state.

    `owner` gives each column's series, and `replicate` each row's. Rows of one `run` follow each other without a gap.
    """

    values: np.ndarray
    names: list[str]
    owner: np.ndarray
    classes: dict[str, tuple[str, ...]]
    replicates: list[str]
    replicate: np.ndarray
    run: np.ndarray

    def rows(self, lags: int) -> np.ndarray:
        """Return the rows that have `lags` others before them in their run."""
        return lags + np.flatnonzero(self.run[lags:] == self.run[:-lags])

    def lagged(self, rows: np.ndarray, lags: int, columns: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        """Return ``(n_rows, n_columns, lags)``, the latest first."""
        return self.values[:, columns][rows[:, None] - np.arange(1, lags + 1)].swapaxes(1, 2)

    def units(self, rows: np.ndarray) -> list[np.ndarray]:
        """Split `rows` into replicates, or where there are fewer than five, into about ten segments of them."""
        whole = np.split(rows, np.flatnonzero(np.diff(self.replicate[rows])) + 1)
        if 2 * len(whole) >= MIN_UNITS:
            return whole
        return [part for one in whole for part in np.array_split(one, -(-MIN_UNITS * len(one) // len(rows)))]

    def pieces(self, rows: np.ndarray, lags: int) -> list[trends.Piece]:
        """Cut `rows` into pieces that each get a trend. One may span a short gap, but not two replicates."""
        breaks = (np.diff(self.replicate[rows]) != 0) | (np.diff(rows) > lags + 1)
        spacing = trends.term_spacing(np.bincount(self.replicate))
        return trends.in_pieces(np.split(rows, np.flatnonzero(breaks) + 1), spacing)

    def target(self, name: str) -> Target:
        """Find a series by its name, or as ``NAME=CLASS``, one class of a state against the others."""
        series, _, chosen = (name, "", "") if name in self.names else name.rpartition("=")
        index = self.names.index(series := _find(series or name, self.names, "series"))
        columns = tuple(np.flatnonzero(self.owner == index).tolist())
        classes = self.classes.get(series, ())
        if "=" not in name or name in self.names:
            return Target(series, index, columns[:-1] if classes else columns, classes)
        if not classes:
            raise InputError(f"'{series}' is continuous, so it has no class '{chosen}'.")
        chosen = _find(chosen, classes, f"class of '{series}'")
        return Target(f"{series}={chosen}", index, (columns[classes.index(chosen)],), (chosen, "other"))

    def labels(self, target: Target) -> np.ndarray:
        """Return the number of a state's class in each row."""
        return most_likely(self.values[:, target.columns])

    def weights(self, target: Target, by_class: Mapping[str, float]) -> np.ndarray:
        """Return each row's weight, 1 on average. Unless they are given, the classes weigh the same in all."""
        if not target.classes:
            return np.ones(len(self.values))
        labels = self.labels(target)
        if by_class.keys() & set(target.classes):
            weights = np.array([by_class.get(name, 1.0) for name in target.classes])[labels]
        else:
            weights = 1 / np.bincount(labels)[labels]
        return weights / weights.mean()

    def reversed(self) -> Self:
        return replace(self, values=self.values[::-1].copy(), replicate=self.replicate[::-1], run=self.run[::-1])

    def reordered(self, series: Iterable[int], order: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Put the rows of each of some series in an order of its own, within each replicate."""
        values = self.values.copy()
        replicates = [np.flatnonzero(self.replicate == k) for k in set(self.replicate)]
        for index in series:
            columns = np.flatnonzero(self.owner == index)
            for rows in replicates:
                values[np.ix_(rows, columns)] = self.values[np.ix_(order(rows), columns)]
        return replace(self, values=values)


def most_likely(shares: np.ndarray) -> np.ndarray:
    """Return the number of each row's class, from the shares of all but the last."""
    return np.column_stack([shares, 1 - shares.sum(axis=1)]).argmax(axis=1)


def _find(word: str, choices: Sequence[str], kind: str) -> str:
    if found := matching(word, choices):
        return choices[found[0]]
    raise InputError(f"There is no {kind} named '{word}'. {suggest(word, choices)}")
