"""Slow trends. Two series that both drift with time on task go together, though neither causes the other."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_LEAST_SPACING = 5
_TERMS_OF_A_CUBIC = 4


def without_trend(data: np.ndarray, degree: int = 3) -> np.ndarray:
    """Return ``(n_rows, n_columns)`` less each column's polynomial in the row's number. The rows are one person's."""
    basis = _polynomials(len(data), degree)
    return data - basis @ (basis.T @ data)


@lru_cache(maxsize=256)
def _polynomials(n_rows: int, degree: int) -> np.ndarray:
    """Return an orthonormal basis. Many pieces of one length are asked for."""
    return np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, n_rows), degree)).Q


class Piece(NamedTuple):
    """Rows that get a polynomial of their own. Each of its `terms` uses up one row's freedom."""

    rows: np.ndarray
    terms: int


def term_spacing(lengths: Sequence[int] | np.ndarray) -> float:
    """Return how many rows go to each term of a trend, in recordings of these lengths that are tested together.

    What k terms leave of a random walk or a step falls as 1/k, and the least that a test can see falls as the root of
    all its rows. So each recording gets that root of terms: one cubic would leave too much of a long one's drift.
    """
    typical = np.average(lengths, weights=lengths)
    terms = math.sqrt(np.sum(lengths))
    return max(float(typical / terms), _LEAST_SPACING)


def in_pieces(stretches: Iterable[np.ndarray], spacing: float) -> list[Piece]:
    """Cut unbroken stretches of rows into pieces, with a term for each `spacing` rows and a cubic at most."""
    pieces = []
    for rows in stretches:
        spans = np.array_split(rows, max(round(len(rows) / spacing), 1))
        for group in np.array_split(np.arange(len(spans)), math.ceil(len(spans) / _TERMS_OF_A_CUBIC)):
            pieces.append(Piece(np.concatenate([spans[index] for index in group]), terms=len(group)))
    return pieces


def without_trends(data: np.ndarray, pieces: Sequence[Piece]) -> np.ndarray:
    """Return `data`, which has the rows of each piece in turn, less each piece's polynomial."""
    parts = np.split(data, np.cumsum([len(piece.rows) for piece in pieces[:-1]], dtype=int))
    return np.concatenate([without_trend(part, piece.terms - 1) for part, piece in zip(parts, pieces, strict=True)])
