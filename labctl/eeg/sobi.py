"""Second-order blind identification (Belouchrani et al. 1993)."""

import warnings
from collections.abc import Iterable

import numpy as np

MAX_LAG_S = 0.2
N_LAGS = 32
_RANK_TOLERANCE = 1e-7
_BLOCK = 8192


def sobi(segments: Iterable[np.ndarray], sfreq: float, *, n_components: int = 64) -> np.ndarray:
    """Return the mixing matrix, ``(n_channels, n_components)``, of sources with unit variance, strongest first.

    `segments` are ``(n_channels, n_times)`` with zero mean. They are whitened, and their covariances at
    lags of up to 0.2 s are diagonalised together. No lag reaches from one segment into another.
    They are gone through twice, so an iterator will not do.
    """
    from pyriemann.geometry.ajd import uwedge

    total, products = 0, np.zeros(())
    for segment in segments:
        total += segment.shape[1]
        products = products + _covariance(segment)
    variances, axes = np.linalg.eigh(products / total)
    count = min(n_components, int((variances > _RANK_TOLERANCE * variances[-1]).sum()))
    scales, axes = np.sqrt(variances[::-1][:count]), axes[:, ::-1][:, :count]

    lags = np.unique(np.geomspace(1, max(MAX_LAG_S * sfreq, 2), N_LAGS).round().astype(int))
    lagged = np.zeros((len(lags), count, count))
    for segment in segments:
        white = segment.T.astype(np.float32, copy=False) @ (axes / scales).astype(np.float32)
        for start in range(0, len(white), _BLOCK):  # in blocks that stay in the cache for all lags
            for matrix, lag in zip(lagged, lags, strict=True):
                later = white[start + lag : start + lag + _BLOCK]
                matrix += white[start : start + len(later)].T @ later
    matrices = np.concatenate([np.eye(count)[None], (lagged + lagged.transpose(0, 2, 1)) / (2 * total)])
    with warnings.catch_warnings():
        # Components of white noise are all alike, and go on turning among themselves.
        warnings.filterwarnings("ignore", "Convergence not reached")
        unmixing, _ = uwedge(matrices, init=np.linalg.eigh(matrices[1:5].sum(axis=0))[1].T, eps=1e-8)

    mixing = (axes * scales) @ np.linalg.inv(unmixing)
    mixing = mixing[:, np.argsort(-np.linalg.norm(mixing, axis=0))]
    return mixing * np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(count)])


def _covariance(segment: np.ndarray) -> np.ndarray:
    """Summed in double precision, since the smallest variances decide the rank."""
    blocks = (segment[:, start : start + _BLOCK].astype(float) for start in range(0, segment.shape[1], _BLOCK))
    return sum((block @ block.T for block in blocks), np.zeros((len(segment),) * 2))
