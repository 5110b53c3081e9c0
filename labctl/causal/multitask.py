"""Regression with a prior from other participants (Mastakouri 2020, 4.4.3 and 4.4.4, after Jayaram et al. 2016)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, stats

from labctl import progress
from labctl.causal import dependence, permutation
from labctl.causal.checks import check_data, standardised
from labctl.causal.dependence import Correlation
from labctl.errors import InputError

ASSUMPTIONS = (
    "The target is linear in the features, with weights that are drawn from one Gaussian for all participants. "
    "Rows are in the order of time. The encoding map means nothing unless the features are predictive, and then it "
    "shows what goes with the target, not what causes it."
)
UPDATE_TRIALS, FINAL_TRIALS, MIN_TESTED, MIN_PARTICIPANTS = 20, 50, 16, 4
MAX_FOLDS = 30
ALPHA = 0.05
_SEGMENT = 8
_ROUNDS = 15

Task = tuple[np.ndarray, np.ndarray]
"""One participant's ``(n_trials, n_features)`` and ``(n_trials,)``."""


@dataclass(frozen=True)
class Prior:
    """Weights are Gaussian about `mean`, with covariance ``spreadᵀ spread + floor · I``. The last is the intercept."""

    mean: np.ndarray
    spread: np.ndarray
    floor: float
    noise: float

    def update(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the weights that minimise the thesis's equation 4.1 on these trials."""
        reach = self.floor * x + (x @ self.spread.T) @ self.spread
        return self.mean + np.linalg.solve(reach @ x.T + self.noise * np.eye(len(x)), y - x @ self.mean) @ reach


def fit_prior(tasks: Sequence[Task]) -> Prior:
    """Learn the prior from `tasks`, whose features end with a column of ones.

    The thesis leaves the noise and the floor open. Here expectation-maximisation finds them along with the mean. The
    covariance then gains the directions in which the participants' weights differ.
    """
    # In its own singular vectors, each task is a set of independent observations. Stack those of all the tasks.
    parts = [np.linalg.svd(x, full_matrices=False) for x, _ in tasks]
    s = np.concatenate([part.S for part in parts])
    ways = np.concatenate([part.Vh for part in parts])
    seen = np.concatenate([y @ part.U for part, (_, y) in zip(parts, tasks, strict=True)])
    starts = np.cumsum([0, *(len(part.S) for part in parts[:-1])])
    targets = np.concatenate([y for _, y in tasks])
    size, unexplained = ways.shape[1], max(targets @ targets - seen @ seen, 0)
    noise = float(targets.var()) / 2
    floor = noise / size
    for _ in range(_ROUNDS):
        variance = floor * s**2 + noise
        scaled = ways * (s / np.sqrt(variance))[:, None]
        # The mean is itself shrunk, as if it were one more draw of weights about zero.
        precision = scaled.T @ scaled + np.diag(np.append(np.full(size - 1, size / (2 * noise)), 0))
        mean = np.linalg.solve(precision, (s * seen / variance) @ ways)
        surprise = (seen - s * (ways @ mean)) / variance
        offsets, freedom = floor * s * surprise, floor * (s**2 / variance).sum()
        errors = unexplained + noise**2 * (surprise @ surprise)
        floor = max(float(offsets @ offsets) / freedom, 1e-12)
        noise = errors / (len(targets) - freedom)
    return Prior(mean, np.add.reduceat(ways * offsets[:, None], starts) / np.sqrt(len(tasks)), floor / 2, noise)


@dataclass(frozen=True)
class Evaluation:
    """One participant's trials after the first twenty. Errors are root mean squares.

    `mean_error` is that of a forecast with no features, the mean of those first trials. `own_error` is that of a ridge
    regression on them alone.
    """

    observed: np.ndarray
    predicted: np.ndarray
    error: float
    mean_error: float
    prior_error: float
    own_error: float
    encoding: np.ndarray


def evaluate(tasks: dict[str, Task], names: Sequence[str]) -> dict[str, Evaluation]:
    """Leave out each participant: learn the prior from the others, update it on their first trials, predict the rest.

    Beyond `MAX_FOLDS` participants several are left out together, so that time grows linearly.
    """
    if len(tasks) < MIN_PARTICIPANTS:
        raise InputError(f"Multi-task regression needs {MIN_PARTICIPANTS} participants, and there are {len(tasks)}.")
    for who, (x, y) in tasks.items():
        method = f"Multi-task regression, for {who},"
        check_data(
            np.column_stack([x, y]), [*names, "the target"], least_rows=UPDATE_TRIALS + MIN_TESTED, method=method
        )
    folds = [list(tasks)[start::MAX_FOLDS] for start in range(min(len(tasks), MAX_FOLDS))]
    results: dict[str, Evaluation] = {}
    for fold in progress.track("Leaving out participants", folds, len(folds)):
        results |= _left_out(tasks, fold)
    return {who: results[who] for who in tasks}


def _left_out(tasks: dict[str, Task], fold: list[str]) -> Iterator[tuple[str, Evaluation]]:
    from sklearn.linear_model import RidgeCV

    others = [task for who, task in tasks.items() if who not in fold]
    pooled = np.concatenate([x for x, _ in others])
    level = np.concatenate([y for _, y in others]).mean()
    centre, spread = pooled.mean(axis=0), pooled.std(axis=0)

    def scaled(x: np.ndarray) -> np.ndarray:
        return np.column_stack([(x - centre) / spread, np.ones(len(x))])

    prior = fit_prior([(scaled(x), y - level) for x, y in others])
    for who in fold:
        x, y = tasks[who]
        (first, later) = np.split(scaled(x), [UPDATE_TRIALS])
        (known, observed) = np.split(y, [UPDATE_TRIALS])
        predicted = level + later @ prior.update(first, known - level)
        own = RidgeCV(np.logspace(-2, 5, 15)).fit(first, known).predict(later)
        forecasts = predicted, known.mean(), level + later @ prior.mean, own
        error, mean_error, prior_error, own_error = (float(np.sqrt(np.mean((f - observed) ** 2))) for f in forecasts)
        encoding = standardised(later[:, :-1]).T @ standardised(predicted) / len(later)
        yield who, Evaluation(observed, predicted, error, mean_error, prior_error, own_error, encoding)


@dataclass(frozen=True)
class Verdict:
    """`coherences` has each participant's coherence and its p-value, and `p_uniform` tests those p-values together."""

    predictive: bool
    p_against_mean: float
    correlation: float
    p_correlation: float
    p_uniform: float
    coherences: list[tuple[float, float]]


def judge(results: Sequence[Evaluation], *, thesis: bool = False) -> Verdict:
    """Decide whether the features are `predictive`: they must beat each person's mean, and follow single trials.

    The first alone is not enough. Features that merely drift with the target beat a mean, which cannot drift.

    The `thesis` correlates people's means, which the first twenty trials give away without any feature, and leaves the
    drift in its coherence. It changes those figures, but not `predictive`.
    """
    gains = [np.log(one.mean_error / one.error) for one in results]
    p_against_mean = float(stats.ttest_1samp(gains, 0, alternative="greater").pvalue)

    series = [np.column_stack([one.predicted, one.observed]) for one in results]
    pooled_rows = sum(map(len, series))
    fast = [dependence.fast_part(both, both, pooled_rows=pooled_rows) for both in series]
    correlation, p_correlation = _trial_by_trial(fast)
    predictive = max(p_against_mean, p_correlation) < ALPHA

    if thesis:
        correlation, p_correlation = _person_by_person(series)
    else:
        series = [scores.values for scores in fast]
    coherences = [_coherence_test(both[:, 0], both[:, 1], thesis=thesis) for both in series]
    p_uniform = _p_uniform(np.array([p_value for _, p_value in coherences]), one_sided=not thesis)
    return Verdict(predictive, p_against_mean, correlation, p_correlation, p_uniform, coherences)


def _trial_by_trial(people: Sequence[dependence.Scores]) -> tuple[float, float]:
    """Return the mean correlation of predicted and observed within people, and its one-sided p-value."""
    sizes, tests = [], []
    for scores, freedom in people:
        predicted, observed = scores.T
        sizes.append(np.mean(predicted * observed))
        tests.append(
            Correlation.between(predicted, observed, dependence.independent_rows(predicted, observed, freedom))
        )
    pooled = Correlation.pooled(tests)
    # Each person helps to predict each other one. So a chance likeness of two counts twice, which doubles the variance.
    cautious = Correlation(pooled.z / np.sqrt(2), pooled.z_drift / np.sqrt(2))
    return float(np.mean(sizes)), float(cautious.p_value(sign=1))


def _person_by_person(series: Sequence[np.ndarray]) -> tuple[float, float]:
    """Return the correlation of the predicted and observed means of the last fifty trials, and its p-value."""
    predicted, observed = standardised(np.array([both[-FINAL_TRIALS:].mean(axis=0) for both in series])).T
    shuffled = np.random.default_rng(0).permuted(np.tile(predicted, (permutation.PERMUTATIONS, 1)), axis=1)
    p_value = permutation.p_value(shuffled @ observed, predicted @ observed)
    return float(predicted @ observed / len(series)), float(p_value)


def _p_uniform(p_values: np.ndarray, *, one_sided: bool) -> float:
    """Test p-values against being uniform, by the area between their distribution and the diagonal.

    With `one_sided`, only an excess of small ones counts. Taking out what earlier trials foretell makes them large.
    """
    edges = np.linspace(0.01, 1, 100)

    def departure(values: np.ndarray) -> np.ndarray:
        excess = (values[..., None] <= edges).mean(axis=-2) - edges
        return (np.maximum(excess, 0) if one_sided else np.abs(excess)).sum(axis=-1)

    uniform = np.random.default_rng(0).random((1000, len(p_values)))
    return float(permutation.p_value(departure(uniform), departure(p_values)))


def _coherence_test(predicted: np.ndarray, observed: np.ndarray, *, thesis: bool) -> tuple[float, float]:
    """Return the magnitude-squared coherence, averaged over frequencies, and its p-value over scrambled predictions."""

    def spectra(series: np.ndarray) -> np.ndarray:
        pieces = np.lib.stride_tricks.sliding_window_view(series, _SEGMENT, axis=-1)[..., :: _SEGMENT // 2, :]
        return fft.rfft((pieces - series.mean()) * np.hanning(_SEGMENT + 1)[:-1])

    rng, truth = np.random.default_rng(0), spectra(observed)

    def coherence(orders: np.ndarray) -> np.ndarray:
        guesses = spectra(orders)
        power = (np.abs(guesses) ** 2).sum(axis=-2) * (np.abs(truth) ** 2).sum(axis=-2)
        return (np.abs((guesses * truth.conj()).sum(axis=-2)) ** 2 / power).mean(axis=-1)

    def scrambled(count: int) -> np.ndarray:
        if thesis:
            return rng.permuted(np.tile(predicted, (count, 1)), axis=1)
        # Shuffling trials would flatten the spectrum. Random signs on its cosines keep it.
        return fft.idct(fft.dct(predicted) * rng.choice([-1, 1], (count, len(predicted))))

    null = np.concatenate([coherence(scrambled(permutation.PERMUTATIONS // 20)) for _ in range(20)])
    found = coherence(predicted)
    return float(found), float(permutation.p_value(null, found))
