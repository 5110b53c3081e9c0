"""Slow trends. Two series that both drift with time on task go together, though neither causes the other."""

import numpy as np


def without_trend(data: np.ndarray, degree: int = 3) -> np.ndarray:
    """Return ``(n_rows, n_columns)`` less each column's polynomial in the row's number. The rows are one person's."""
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(data)), degree)
    basis = np.linalg.qr(polynomials).Q
    return data - basis @ (basis.T @ data)
