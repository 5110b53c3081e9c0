"""Which features cause a response, from each feature's previous and current state (Mastakouri 2020, chapter 7)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labctl.causal import kernels
from labctl.causal.checks import check_data, standardised

ASSUMPTIONS = (
    "Each feature's previous state causes its current one, though not deterministically; the response causes neither; "
    "and trials are independent. Hidden common causes are allowed. Some true causes are missed."
)
MIN_ROWS = 30
_BATCH_VALUES = 20_000


@dataclass(frozen=True)
class FeatureTests:
    """The three p-values of each feature, and the verdict."""

    names: Sequence[str]
    p_memory: np.ndarray
    p_dependence: np.ndarray
    p_conditional: np.ndarray
    cause: np.ndarray

    @property
    def causes(self) -> list[str]:
        return [name for name, cause in zip(self.names, self.cause, strict=True) if cause]


def select_causes(
    previous: np.ndarray,
    current: np.ndarray,
    response: np.ndarray,
    names: Sequence[str],
    *,
    dependent_below: float = 0.05,
    independent_above: float = 0.25,
) -> FeatureTests:
    """Test ``(n_trials, n_features)`` states against ``(n_trials,)`` responses.

    M is a cause of R if it depends on its previous state P and on R, and P is independent of R given M. Were M and R
    only confounded, M would be a collider, and knowing it would make P and R dependent.
    """
    labels = [*(f"previous {name}" for name in names), *names, "the response"]
    check_data(np.column_stack([previous, current, response]), labels, least_rows=MIN_ROWS, method="Feature selection")
    target, columns = kernels.factor(standardised(response[:, None])), []
    for part in np.array_split(np.arange(len(names)), min(len(names), -(-current.size // _BATCH_VALUES))):
        before, now = (standardised(states[:, part]).T[:, :, None] for states in (previous, current))
        own = kernels.factor(now)
        conditional = kernels.conditional_independence(before, response[:, None], now)
        columns.append([kernels.hsic(kernels.factor(before), own)[1], kernels.hsic(own, target)[1], conditional])
    memory, dependence, conditional = np.concatenate(columns, axis=1)
    cause = (memory < dependent_below) & (dependence < dependent_below) & (conditional > independent_above)
    return FeatureTests(names, memory, dependence, conditional, cause)
