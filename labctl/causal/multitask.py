"""Regression with a prior from other participants (Mastakouri 2020, 4.4.3 and 4.4.4, after Jayaram et al. 2016)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from labctl import progress
from labctl.causal import permutation
from labctl.causal.checks import check_data, standardised
from labctl.errors import InputError

ASSUMPTIONS = (
    "The target is linear in the features, with weights that are drawn from one Gaussian for all participants. "
    "This predicts: an encoding map shows what goes with the target, not what causes it."
)
UPDATE_TRIALS, FINAL_TRIALS, MIN_TESTED, MIN_PARTICIPANTS = 20, 50, 16, 4
MAX_FOLDS = 30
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
    s, ways = np.concatenate([part.S for part in parts]), np.concatenate([part.Vh for part in parts])
    seen = np.concatenate([y @ part.U for part, (_, y) in zip(parts, tasks, strict=True)])
    starts, targets = np.cumsum([0, *(len(part.S) for part in parts[:-1])]), np.concatenate([y for _, y in tasks])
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
        floor, noise = max(float(offsets @ offsets) / freedom, 1e-12), errors / (len(targets) - freedom)
    return Prior(mean, np.add.reduceat(ways * offsets[:, None], starts) / np.sqrt(len(tasks)), floor / 2, noise)


@dataclass(frozen=True)
class Evaluation:
    """One participant's trials after the first twenty. Errors are root mean squares."""

    observed: np.ndarray
    predicted: np.ndarray
    error: float
    prior_error: float
    own_error: float
    coherence: float
    p_value: float
    encoding: np.ndarray


def evaluate(tasks: dict[str, Task], names: Sequence[str]) -> dict[str, Evaluation]:
    """Leave out each participant: learn the prior from the others, update it on their first trials, predict the rest.

    Beyond `MAX_FOLDS` participants several are left out together, so that time grows linearly. `own_error` is that of a
    ridge regression on those first trials alone.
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
    pooled, level = np.concatenate([x for x, _ in others]), np.concatenate([y for _, y in others]).mean()
    centre, spread = pooled.mean(axis=0), pooled.std(axis=0)

    def scaled(x: np.ndarray) -> np.ndarray:
        return np.column_stack([(x - centre) / spread, np.ones(len(x))])

    prior = fit_prior([(scaled(x), y - level) for x, y in others])
    for who in fold:
        x, y = tasks[who]
        (first, later), (known, observed) = np.split(scaled(x), [UPDATE_TRIALS]), np.split(y, [UPDATE_TRIALS])
        predicted = level + later @ prior.update(first, known - level)
        own = RidgeCV(np.logspace(-2, 5, 15)).fit(first, known).predict(later)
        error, prior_error, own_error = (
            float(np.sqrt(np.mean((guess - observed) ** 2))) for guess in (predicted, level + later @ prior.mean, own)
        )
        coherence, p_value = _coherence_test(predicted, observed)
        encoding = standardised(later[:, :-1]).T @ standardised(predicted) / len(later)
        yield who, Evaluation(observed, predicted, error, prior_error, own_error, coherence, p_value, encoding)


def group_tests(results: Sequence[Evaluation], *, seed: int = 0) -> dict[str, float]:
    """Test the predicted against the observed mean of the last fifty trials, and the p-values against uniformity."""
    rng, n = np.random.default_rng(seed), len(results)
    predicted, observed = standardised(
        np.array([[r.predicted[-FINAL_TRIALS:].mean(), r.observed[-FINAL_TRIALS:].mean()] for r in results])
    ).T
    shuffled = rng.permuted(np.tile(predicted, (permutation.PERMUTATIONS, 1)), axis=1)
    edges = np.linspace(0.01, 1, 100)

    def departure(p_values: np.ndarray) -> np.ndarray:
        return np.abs((p_values[..., None] <= edges).mean(axis=-2) - edges).sum(axis=-1)

    return {
        "correlation": float(predicted @ observed / n),
        "p_correlation": float(permutation.p_value(shuffled @ observed, predicted @ observed)),
        "p_uniform": float(
            permutation.p_value(departure(rng.random((1000, n))), departure(np.array([r.p_value for r in results])))
        ),
    }


def _coherence_test(predicted: np.ndarray, observed: np.ndarray) -> tuple[float, float]:
    """Return the magnitude-squared coherence, averaged over frequencies, and its p-value over shuffled trials."""

    def spectra(series: np.ndarray) -> np.ndarray:
        pieces = np.lib.stride_tricks.sliding_window_view(series, _SEGMENT, axis=-1)[..., :: _SEGMENT // 2, :]
        return fft.rfft((pieces - series.mean()) * np.hanning(_SEGMENT + 1)[:-1])

    rng, truth = np.random.default_rng(0), spectra(observed)

    def coherence(orders: np.ndarray) -> np.ndarray:
        guesses = spectra(orders)
        power = (np.abs(guesses) ** 2).sum(axis=-2) * (np.abs(truth) ** 2).sum(axis=-2)
        return (np.abs((guesses * truth.conj()).sum(axis=-2)) ** 2 / power).mean(axis=-1)

    batch = np.tile(predicted, (permutation.PERMUTATIONS // 20, 1))
    null, found = np.concatenate([coherence(rng.permuted(batch, axis=1)) for _ in range(20)]), coherence(predicted)
    return float(found), float(permutation.p_value(null, found))
