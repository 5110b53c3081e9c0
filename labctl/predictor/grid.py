"""Choose among settings, and say honestly how good the choice is."""

from dataclasses import dataclass

import numpy as np

from labctl.errors import InputError
from labctl.predictor.discriminant import cautious_lda, shrunk_covariance

MIN_PER_CLASS = 3
PREFERRED_ODDS = 4.0
"""How much likelier a preferred setting is taken to be, beforehand, than any other."""


def leave_one_out(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each participant's log odds of responding, by an LDA that was fitted to all the others.

    `features` is ``(n_settings, n, n_features)`` and `labels` is ``(n_labellings, n)`` of 0 and 1. The result,
    ``(n_settings, n_labellings, n)``, equals scikit-learn's.

    The total scatter of a fold does not depend on the labels, so the fold is whitened by it once. With d the
    difference of the class means there and c = n₁n₀/m, the within-class scatter is I - c d dᵀ, which turns d
    into d / (1 - c |d|²). Each labelling then costs one small product in place of a fit.
    """
    n = features.shape[1]
    others, m = 1 - np.eye(n), n - 1
    centred = features[:, None] - (others @ features / m)[:, :, None]  # setting, fold, participant, feature
    training = centred * others[:, :, None]
    scatter, axes = np.linalg.eigh(training.swapaxes(2, 3) @ training)
    useful = scatter > 1e-10 * scatter[..., -1:]
    whitening = axes * np.where(useful, 1 / np.sqrt(np.where(useful, scatter, 1)), 0)[:, :, None]
    left_out = centred[:, np.arange(n), np.arange(n), None] @ whitening

    sums = labels @ (training @ whitening)  # setting, fold, labelling, feature
    ones = (labels.sum(axis=1, keepdims=True) - labels).T
    zeros = m - ones
    size = np.einsum("sflk,sflk->sfl", sums, sums)
    along = (sums @ left_out.swapaxes(2, 3))[..., 0]
    gain = m / (ones * zeros)
    distance = gain * (along - size * (1 / ones - 1 / zeros) / 2)
    return (m * distance / np.maximum(1 - gain * size, 1e-12) + np.log(ones / zeros)).swapaxes(1, 2)


def separation(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return ``(n_settings, n_labellings)``: the squared distance between the classes' means, as a chi-squared.

    It is measured against the spread of everyone, which no labelling changes. Unlike an accuracy it has no steps, so
    it tells a real setting from a lucky one with fewer participants.
    """
    centred = features - features.mean(axis=1, keepdims=True)
    spreads = shrunk_covariance(centred, freedom=features.shape[1] - 1)
    sums = labels @ centred
    return np.einsum("slk,slk->sl", sums @ np.linalg.inv(spreads), sums) / (labels.shape[1] * labels.var(axis=1))


@dataclass(frozen=True)
class Search:
    """`accuracy` and `p_value` are plain LDA's for each setting alone, as the thesis reports them.

    The best of many flatters. `nested_accuracy` repeats the whole choice and fit without each participant,
    and `max_statistic_p` compares the best setting with the best under each shuffling of the labels.
    `among` is how many settings the best was one of, counted by how likely each was beforehand.
    """

    accuracy: np.ndarray
    p_value: np.ndarray
    best: int
    among: float
    nested_accuracy: float
    max_statistic_p: float
    majority: float


def search(
    features: np.ndarray,
    responder: np.ndarray,
    *,
    preferred: np.ndarray | None = None,
    permutations: int = 1000,
    seed: int = 0,
    thesis: bool = False,
) -> Search:
    """Search ``(n_settings, n, n_features)`` for the setting that sets the classes furthest apart.

    Another must do clearly better than a `preferred` one. The `thesis` takes the most accurate: ties then go to
    preferred settings, and then to the best calibrated.
    """
    labels, n = np.asarray(responder, float), len(responder)
    if min(labels.sum(), n - labels.sum()) < MIN_PER_CLASS:
        counts = f"{labels.sum():.0f} responders and {n - labels.sum():.0f} non-responders"
        raise InputError(f"Training needs at least {MIN_PER_CLASS} of each class, and there are {counts}.")
    preferred = np.zeros(len(features), bool) if preferred is None else preferred
    shuffled = np.random.default_rng(seed).permuted(np.tile(labels, (permutations, 1)), axis=1)
    labellings = np.vstack([labels, shuffled])
    odds = leave_one_out(features, labellings)
    correct = ((odds > 0) == labellings).sum(axis=2)

    prior = np.where(preferred, PREFERRED_ODDS, 1.0)
    among = prior.sum() / prior

    def evidence(features: np.ndarray, labellings: np.ndarray) -> np.ndarray:
        return separation(features, labellings) / 2 + np.log(prior)[:, None]

    def choose(features: np.ndarray, labels: np.ndarray) -> int:
        if thesis:
            return _most_accurate(features, labels, preferred)
        return int(evidence(features, labels[None]).argmax())

    def odds_of_newcomer(out: int) -> float:
        known, known_labels = np.delete(features, out, axis=1), np.delete(labels, out)
        setting = choose(known, known_labels)
        if thesis:
            return odds[setting, 0, out]
        weights, intercept = cautious_lda(known[setting], known_labels == 1, settings=among[setting])
        return features[setting, out] @ weights + intercept

    best_of_each = (correct if thesis else evidence(features, labellings)).max(axis=0)
    as_good = np.isclose(best_of_each, best_of_each[0]) | (best_of_each > best_of_each[0])
    best = choose(features, labels)
    return Search(
        accuracy=correct[:, 0] / n,
        p_value=(correct >= correct[:, :1]).mean(axis=1),
        best=best,
        among=float(among[best]),
        nested_accuracy=float(np.mean([(odds_of_newcomer(out) > 0) == labels[out] for out in range(n)])),
        max_statistic_p=float(as_good.mean()),
        majority=float(max(labels.mean(), 1 - labels.mean())),
    )


def _most_accurate(features: np.ndarray, labels: np.ndarray, preferred: np.ndarray) -> int:
    odds = leave_one_out(features, labels[None])[:, 0]
    brier = (((1 + np.tanh(odds / 2)) / 2 - labels) ** 2).sum(axis=1)
    return int(np.lexsort((-brier, preferred, ((odds > 0) == labels).sum(axis=1)))[-1])
