"""Whether what a network learnt from a series still helps on rows that it has not seen."""

from collections.abc import Sequence

import numpy as np

from labctl.causal.trends import Piece, without_trends


def held_out_scores(
    truth: np.ndarray, own_past: np.ndarray, contributions: np.ndarray, pieces: Sequence[Piece] = ()
) -> np.ndarray:
    """Return a z-score for each series, standard normal or smaller where it is no cause.

    `truth` is ``(n_rows, n_outputs)``, in order of time, and `contributions` ``(n_rows, n_series, n_outputs)``. The
    truth is regressed on all contributions at once, and on `own_past`, ``(n_rows, n_values)``. Since other rows chose
    the contributions, however freely, this is an ordinary test of each slope. Its standard error is the larger of the
    classical one and one over blocks of rows, which allows for autocorrelated errors.

    With `pieces` of the rows, the regression has a trend for each.
    """
    n_rows, n_series, n_outputs = contributions.shape
    pieces = pieces or [Piece(np.arange(n_rows), terms=1)]
    given = without_trends(own_past.astype(float), pieces)
    both = np.concatenate([truth[:, None], contributions], axis=1, dtype=float).reshape(n_rows, -1)
    both = without_trends(both, pieces)
    both -= given @ np.linalg.lstsq(given, both, rcond=1e-6)[0]
    both = both.reshape(n_rows, -1, n_outputs).swapaxes(1, 2).reshape(n_rows * n_outputs, -1)
    left = both[:, 0]
    terms = both[:, 1:] / np.maximum(np.linalg.norm(both[:, 1:], axis=0), 1e-6)

    influence = terms @ np.linalg.pinv(terms.T @ terms, rcond=1e-9, hermitian=True)
    slopes = left @ influence
    errors = left - terms @ slopes
    spent = given.shape[1] + sum(piece.terms for piece in pieces)
    if (freedom := (n_rows - spent) * n_outputs - n_series) < 10:
        return np.zeros(n_series)
    starts = np.arange(0, len(errors), n_outputs * round(n_rows ** (1 / 3)))
    by_blocks = (np.add.reduceat(influence * errors[:, None], starts) ** 2).sum(axis=0) * len(errors)
    variances = np.maximum(by_blocks, (influence**2).sum(axis=0) * (errors @ errors)) / freedom
    return slopes / np.sqrt(variances + 1e-12)
