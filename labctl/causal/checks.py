"""What every method asks of its data."""

from collections.abc import Sequence

import numpy as np

from labctl.errors import InputError


def check_data(data: np.ndarray, names: Sequence[str], *, least_rows: int, method: str) -> None:
    """Refuse ``(n_rows, n_columns)`` with too few rows, or with a column that is incomplete or constant."""
    if len(data) < least_rows:
        raise InputError(f"{method} needs at least {least_rows} rows here, and there are {len(data)}.")
    if (missing := ~np.isfinite(data)).any():
        row, column = np.argwhere(missing)[0]
        count = missing[:, column].sum()
        raise InputError(
            f"'{names[int(column)]}' has {count} missing value(s), the first in row {row + 1}. Fill or drop them."
        )
    if len(constant := np.flatnonzero(data.min(axis=0) == data.max(axis=0))):
        raise InputError(
            f"'{names[int(constant[0])]}' is constant, so it can be neither cause nor effect. Leave it out."
        )


def standardised(data: np.ndarray, axis: int = 0) -> np.ndarray:
    """What is constant but for rounding becomes zero, as a column may be within one person or replicate."""
    centred = data - data.mean(axis=axis, keepdims=True)
    spread = centred.std(axis=axis, keepdims=True)
    rounding = 1e-12 * np.abs(data).max(axis=axis, keepdims=True)
    spread[spread <= rounding] = np.inf
    return centred / spread
