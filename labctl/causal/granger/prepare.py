"""From named columns to series: gaps, classes, normalising, smoothing and standardising (the thesis's section 3.2)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from labctl.causal.checks import check_data, standardised
from labctl.causal.granger.series import Series
from labctl.errors import InputError

MAX_CLASSES, MAX_CODES = 20, 10
_POLYNOMIAL = 3

Normalisation = Literal["total", "median", "quantile"]


@dataclass(frozen=True)
class Preparation:
    """`normalise` and `standards` even out each row's intensities. `smooth` is a Savitzky-Golay window, in rows.

    Smoothing is two-sided, so it lets the future into the past, and can turn an effect into a cause.
    """

    normalise: Normalisation | None = None
    standards: tuple[str, ...] = ()
    smooth: int = 0
    by_replicate: bool = True

    def __post_init__(self) -> None:
        if self.normalise and self.standards:
            raise InputError("Normalise by internal standards or in another way, not both.")
        if self.smooth and (self.smooth <= _POLYNOMIAL or self.smooth % 2 == 0):
            raise InputError(f"The smoothing window must be an odd number of rows from 5 up, not {self.smooth}.")


def prepare(
    replicates: Mapping[str, Mapping[str, np.ndarray]],
    how: Preparation = Preparation(),
    *,
    not_intensities: Collection[str] = (),
) -> Series:
    """Join replicates with the same columns. A row with NaN or empty text is a gap.

    A column of text is a state, as is one of at most ten different whole numbers. The rest are continuous, and
    all but `not_intensities` are normalised together.
    """
    columns = {
        name: np.concatenate([np.asarray(one[name]) for one in replicates.values()])
        for name in next(iter(replicates.values()))
    }
    replicate = np.repeat(np.arange(len(replicates)), [len(next(iter(one.values()))) for one in replicates.values()])
    missing = {name: cells == "" if cells.dtype.kind == "U" else ~np.isfinite(cells) for name, cells in columns.items()}
    gap = np.any(list(missing.values()), axis=0)
    if 2 * gap.sum() > len(gap):
        worst = max(missing, key=lambda name: missing[name].sum())
        raise InputError(f"Most rows are incomplete: '{worst}' has {missing[worst].sum()} missing value(s).")
    run = np.cumsum(gap) + replicate
    kept = ~gap & (np.bincount(run[~gap], minlength=run[-1] + 1)[run] >= how.smooth)
    if not kept.any():
        raise InputError(f"No stretch of rows is as long as the smoothing window, {how.smooth}.")
    run, replicate = run[kept], replicate[kept]

    states = {name: state for name, cells in columns.items() if (state := _state(name, cells[kept]))}
    if stray := [name for name in how.standards if name not in columns or name in states]:
        raise InputError(f"The internal standard '{stray[0]}' is not a continuous column.")
    names = [name for name in columns if name not in states]
    data = np.array([columns[name][kept] for name in names], float).reshape(len(names), len(run)).T
    if how.normalise or how.standards:
        picks = [index for index, name in enumerate(names) if name not in not_intensities]
        data[:, picks] = _normalised(data[:, picks], [names[index] for index in picks], how)
        data = data[:, [name not in how.standards for name in names]]
        names = [name for name in names if name not in how.standards]
    check_data(data, names, least_rows=2, method="Granger causality")
    if how.smooth:
        from scipy.signal import savgol_filter

        for stretch in np.split(data, np.flatnonzero(np.diff(run)) + 1):
            stretch[:] = savgol_filter(stretch, how.smooth, _POLYNOMIAL, axis=0)
    for part in np.split(data, np.flatnonzero(np.diff(replicate)) + 1 if how.by_replicate else []):
        part[:] = standardised(part)

    blocks = dict(zip(names, data.T[:, :, None], strict=True))
    blocks |= {name: labels[:, None] == np.arange(len(classes)) for name, (classes, labels) in states.items()}
    ordered = [name for name in columns if name in blocks]
    return Series(
        values=np.hstack([blocks[name] for name in ordered], dtype=np.float32),
        names=ordered,
        owner=np.repeat(np.arange(len(ordered)), [blocks[name].shape[1] for name in ordered]),
        classes={name: classes for name, (classes, _) in states.items()},
        replicates=list(replicates),
        replicate=replicate,
        run=run,
    )


def _state(name: str, cells: np.ndarray) -> tuple[tuple[str, ...], np.ndarray] | None:
    """Return a state's classes and each row's, or None for a continuous series."""
    text = cells.dtype.kind == "U"
    if not text and np.mod(cells, 1).any():
        return None
    cells = cells if text else cells.astype(int)
    _, firsts, labels = np.unique(np.strings.lower(cells) if text else cells, return_index=True, return_inverse=True)
    classes = cells[firsts]
    if not text and len(classes) > MAX_CODES:
        return None
    if len(classes) > MAX_CLASSES:
        raise InputError(f"'{name}' has {len(classes)} different words, and a state may have {MAX_CLASSES}.")
    if text and len(lone := classes[np.bincount(labels) == 1]):
        raise InputError(f"'{name}' is '{lone[0]}' in only one row. Correct it, or empty the cell to make a gap.")
    check_data(labels[:, None], [name], least_rows=2, method="Granger causality")
    return tuple(map(str, classes)), labels


def _normalised(spectra: np.ndarray, names: list[str], how: Preparation) -> np.ndarray:
    """Equations 3.1 to 3.3. The reference spectrum is each column's median, where the thesis picks a row at random."""
    if (negative := (spectra < 0).any(axis=0)).any():
        raise InputError(f"'{names[negative.argmax()]}' has values under zero. Only intensities can be normalised.")
    if len(names) < 2:
        raise InputError("Normalising needs at least two columns of intensities.")
    if how.normalise == "quantile":
        from scipy.stats import rankdata

        reference = np.sort(spectra, axis=1).mean(axis=0)
        return np.interp(rankdata(spectra, axis=1), np.arange(1, len(names) + 1), reference)
    if how.normalise == "total":
        factors = spectra.sum(axis=1)
    else:
        used = spectra[:, [name in how.standards for name in names]] if how.standards else spectra
        reference = np.median(used, axis=0)
        if not reference.any():
            raise InputError("The columns to normalise by are mostly zero.")
        factors = np.median(used[:, reference > 0] / reference[reference > 0], axis=1)
    if not factors.all():
        raise InputError(f"{np.sum(factors == 0)} row(s) would be divided by zero. Empty their cells, to make a gap.")
    return spectra / factors[:, None]
