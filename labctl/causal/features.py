"""Which features cause a response, from each feature's previous and current state (Mastakouri 2020, chapter 7).

M is a cause of R if it depends on its previous state P and on R, and P is independent of R given M. Were M and R only
confounded, M would be a collider, and knowing it would make P and R dependent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from labctl.causal import dependence, kernels
from labctl.causal.checks import check_data, standardised
from labctl.causal.dependence import Correlation, Link

ASSUMPTIONS = (
    "Both states of each feature precede the response: one that is measured during it may be its effect. The previous "
    "state causes the current one, though not deterministically. Rows are in the order of time. A hidden common cause "
    "of both states and the response can pass for a cause, unless it is a slow drift. Some true causes are missed."
)
THESIS_ASSUMPTIONS = (
    "Each feature's previous state causes its current one, though not deterministically; both precede the response; "
    "and trials are independent, with no drift. Nothing allows for the number of features, so noise gives causes too."
)
MIN_ROWS = 30
ALPHA = 0.05
INDEPENDENT_ABOVE, THESIS_INDEPENDENT_ABOVE = 0.1, 0.25
SLIGHT = 0.25
"""What the previous state may add to the current one, over the reverse. A common cause of both gives about 1."""
_BATCH_VALUES = 20_000


class Trials(NamedTuple):
    """One person's ``(n_trials, n_features)`` states and ``(n_trials,)`` responses, in the order of time."""

    previous: np.ndarray
    current: np.ndarray
    response: np.ndarray

    def check(self, names: Sequence[str]) -> None:
        labels = [*(f"previous {name}" for name in names), *names, "the response"]
        check_data(np.column_stack(self), labels, least_rows=MIN_ROWS, method="Feature selection")


@dataclass(frozen=True)
class FeatureTests:
    """The p-values of each feature, and the verdict. The thesis has neither of the last two."""

    names: Sequence[str]
    p_memory: np.ndarray
    p_dependence: np.ndarray
    p_conditional: np.ndarray
    cause: np.ndarray
    q_dependence: np.ndarray | None = None
    p_previous: np.ndarray | None = None

    @property
    def causes(self) -> list[str]:
        return [name for name, cause in zip(self.names, self.cause, strict=True) if cause]


def select_causes(
    previous: np.ndarray,
    current: np.ndarray,
    response: np.ndarray,
    names: Sequence[str],
    *,
    thesis: bool = False,
    dependent_below: float = ALPHA,
    independent_above: float | None = None,
) -> FeatureTests:
    """Test one person's ``(n_trials, n_features)`` states against their ``(n_trials,)`` responses."""
    trials = Trials(previous, current, response)
    trials.check(names)
    if independent_above is None:
        independent_above = THESIS_INDEPENDENT_ABOVE if thesis else INDEPENDENT_ABOVE
    if thesis:
        return _as_published(trials, names, dependent_below, independent_above)
    return verdict([weigh(trials, pooled_rows=len(response))], names, dependent_below, independent_above)


class Evidence(NamedTuple):
    """One person's tests of some features.

    `memory` is between the two states, and `current` and `previous` are between that state and the response.
    `conditional` is `previous` given the current state, and `added` is `current` given the previous one.
    """

    memory: Link
    current: Link
    previous: Link
    conditional: Link
    added: Correlation


def weigh(trials: Trials, *, pooled_rows: int) -> Evidence:
    """Test what changes from trial to trial. `pooled_rows` counts the trials of everyone who will be pooled."""
    # The last movements may show in this trial's features, and they also foretell this one.
    scores, freedom = dependence.fast_part(np.column_stack(trials), trials.response[:, None], pooled_rows=pooled_rows)
    previous, current = np.split(scores[:, :-1], 2, axis=1)
    response = scores[:, -1:]
    target = dependence.factors(response)

    def partial(state: np.ndarray, given: np.ndarray) -> Correlation:
        """Correlate what a curve on the other state leaves of this one and of the response."""
        left = (kernels.residual(columns.T[:, :, None], given)[:, :, 0].T for columns in (state, response))
        one, other = map(standardised, left)
        return Correlation.between(one, other, dependence.independent_rows(one, other, freedom))

    def tests(before: np.ndarray, now: np.ndarray) -> Evidence:
        earlier, later = dependence.factors(before), dependence.factors(now)
        p_conditional = kernels.conditional_independence(before.T[:, :, None], response, now.T[:, :, None])
        return Evidence(
            memory=Link.between(before, now, (earlier, later), freedom),
            current=Link.between(now, response, (later, target), freedom),
            previous=Link.between(before, response, (earlier, target), freedom),
            conditional=Link(partial(before, later), p_conditional),
            added=partial(now, earlier),
        )

    return _side_by_side([tests(previous[:, batch], current[:, batch]) for batch in _batches(current)])


def verdict(
    people: Sequence[Evidence],
    names: Sequence[str],
    dependent_below: float = ALPHA,
    independent_above: float = INDEPENDENT_ABOVE,
) -> FeatureTests:
    """Pool people's evidence, and decide with false discoveries controlled over the features."""
    *links, added = zip(*people, strict=True)
    memory, current, previous, conditional = map(Link.pooled, links)
    p_memory = memory.p_value()
    p_dependence = current.p_value()
    p_conditional = conditional.p_value()
    q_dependence = stats.false_discovery_control(p_dependence)
    linked = (p_memory < dependent_below) & (q_dependence < dependent_below)

    # A test that finds no dependence may only be weak, so ask for the chain's own mark too: the previous state goes
    # with the response, in the direction that the two links give. It does not if the response changes the current one.
    p_previous = previous.p_value(sign=np.sign(memory.z * current.z))
    chained = np.zeros(len(names), bool)
    chained[linked] = stats.false_discovery_control(p_previous[linked]) < dependent_below

    # Noise in measuring the current state leaves the previous one a little to add, which enough trials would detect.
    slight = np.abs(conditional.z) < SLIGHT * np.abs(Correlation.pooled(added).z)
    screened_off = (p_conditional > independent_above) | slight
    return FeatureTests(names, p_memory, p_dependence, p_conditional, chained & screened_off, q_dependence, p_previous)


def _as_published(
    trials: Trials, names: Sequence[str], dependent_below: float, independent_above: float
) -> FeatureTests:
    response = trials.response[:, None]
    target, columns = kernels.factor(standardised(response)), []
    for batch in _batches(trials.current):
        before, now = (standardised(states[:, batch]).T[:, :, None] for states in (trials.previous, trials.current))
        own = kernels.factor(now)
        conditional = kernels.conditional_independence(before, response, now)
        columns.append([kernels.hsic(kernels.factor(before), own)[1], kernels.hsic(own, target)[1], conditional])
    p_memory, p_dependence, p_conditional = np.concatenate(columns, axis=1)
    cause = (p_memory < dependent_below) & (p_dependence < dependent_below) & (p_conditional > independent_above)
    return FeatureTests(names, p_memory, p_dependence, p_conditional, cause)


def _batches(states: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the features' indices a few at a time, which bounds the memory that their kernels take."""
    count = states.shape[1]
    yield from np.array_split(np.arange(count), min(count, -(-states.size // _BATCH_VALUES)))


def _side_by_side(batches: Sequence[Any]) -> Any:
    """Join the arrays that stand at the same place in nested named tuples."""
    if isinstance(batches[0], np.ndarray):
        return np.concatenate(batches)
    return type(batches[0])(*map(_side_by_side, zip(*batches, strict=True)))
