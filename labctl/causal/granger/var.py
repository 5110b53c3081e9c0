"""Linear Granger causality: F-tests in a vector autoregression."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg
from scipy.special import fdtrc

from labctl.causal.granger.series import Series, Target
from labctl.errors import InputError

MAX_REGRESSORS = 5000
_ROWS = 2000


def f_tests(series: Series, targets: Sequence[Target], rows: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Return strengths and p-values, each ``(n_targets, n_series)``.

    The strength is Geweke's: the log of the factor by which the error grows without that series. A state enters as
    indicators of its classes, and as a target is tested by Wald's statistic over all of them.
    """
    columns = np.concatenate([series.target(name).columns for name in series.names])
    size, freedom = len(columns) * lags, len(rows) - len(columns) * lags - 1
    if size > MAX_REGRESSORS or freedom < 10:
        most = min(MAX_REGRESSORS, len(rows) - 11)
        raise InputError(f"'var' would need {size:,} weights, and can fit {most:,} here. Use fewer lags, or 'cmlp'.")
    products, sums = np.zeros((size + len(series.owner),) * 2), 0
    for some in np.array_split(rows, len(rows) // _ROWS + 1):
        block = np.hstack(
            [series.lagged(some, lags)[:, columns].reshape(len(some), -1), series.values[some]], dtype=float
        )
        products += block.T @ block
        sums += block.sum(axis=0)
    products -= np.outer(sums, sums) / len(rows)
    # The small ridge lets series that sum to a constant, or a class that a resample lacks, add nothing.
    inverse = linalg.inv(products[:size, :size] + 1e-9 * len(rows) * np.eye(size), assume_a="pos")
    weights = inverse @ products[:size, size:]
    errors = products[size:, size:] - products[size:, :size] @ weights

    owner = np.repeat(series.owner[columns], lags)
    strengths, p_values = np.empty((2, len(targets), len(series.names)))
    precisions = [linalg.pinvh(errors[np.ix_(target.columns, target.columns)]) for target in targets]
    for index in range(len(series.names)):
        own = np.flatnonzero(owner == index)
        scaled = np.linalg.solve(inverse[np.ix_(own, own)], weights[own])
        for place, (target, precision) in enumerate(zip(targets, precisions, strict=True)):
            picks = list(target.columns)
            gain = max((weights[own][:, picks].T @ scaled[:, picks] * precision).sum(), 0)
            tested = len(own) * len(picks)
            strengths[place, index] = np.log1p(gain)
            p_values[place, index] = fdtrc(tested, len(picks) * freedom, gain * freedom / tested)
    return strengths, p_values
