"""A linear discriminant that knows how little a small cohort tells. Arrays in, numbers out.

Plain LDA takes its estimates for the truth, so with twenty people its probabilities are far too sure.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

_DOUBT = 10.0
"""A departure from the simpler covariance counts by half when its chi-squared is this much for each parameter."""
_LIKELY_D_PRIME = 2.2
_PRIOR_PEOPLE = 2
"""Added to each class, to steady the share of responders."""
_LEAST_VARIANCE = 1e-8


class Discriminant(NamedTuple):
    """The log odds of responding are ``features @ weights + intercept``."""

    weights: np.ndarray
    intercept: float


def plain_lda(features: np.ndarray, responder: np.ndarray) -> Discriminant:
    """The thesis's classifier."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    lda = LinearDiscriminantAnalysis().fit(features, responder)
    return Discriminant(lda.coef_[0], float(lda.intercept_[0]))


def cautious_lda(features: np.ndarray, responder: np.ndarray, *, settings: float = 1) -> Discriminant:
    """Fit ``(n, n_channels)``, which were the best of so many `settings`."""
    n, responders = len(responder), int(responder.sum())
    others = n - responders
    centres = np.array([features[~responder].mean(axis=0), features[responder].mean(axis=0)])
    within = shrunk_covariance(features - centres[responder.astype(int)], freedom=n - 2)
    sampling = 1 / responders + 1 / others  # times `within`, the covariance of the centres' difference

    observed = centres[1] - centres[0]
    shrinkage = _shrinkage(observed, within, sampling, settings)
    difference = shrinkage @ observed
    weights = np.linalg.solve(within, difference)
    midpoint = features.mean(axis=0) + difference * (0.5 - responders / n)

    # A newcomer's log odds are themselves uncertain, through the difference, the midpoint and the covariance.
    separation = difference @ weights
    variance = sampling * (np.trace(shrinkage) + separation / 4) + 2 * (separation + separation**2 / 4) / (n - 2)
    weights /= np.sqrt(1 + np.pi * variance / 8)  # averages the logistic over that uncertainty (MacKay 1992)
    prior_odds = np.log((responders + _PRIOR_PEOPLE) / (others + _PRIOR_PEOPLE))
    return Discriminant(weights, float(prior_odds - midpoint @ weights))


def shrunk_covariance(centred: np.ndarray, *, freedom: int) -> np.ndarray:
    """Start from channels that are alike and independent, and move towards the data as far as they insist.

    The first step is to one correlation for all pairs, and the second to the sample's own covariance.
    `centred` is ``(..., n, n_channels)``.
    """
    count = centred.shape[-1]
    on_diagonal = np.eye(count, dtype=bool)
    sample = centred.mT @ centred / freedom
    variance = np.maximum(sample.mean(axis=(-2, -1), where=on_diagonal, keepdims=True), _LEAST_VARIANCE)
    covariance = variance * on_diagonal
    if count == 1:
        return covariance
    between_pairs = sample.mean(axis=(-2, -1), where=~on_diagonal, keepdims=True)
    one_correlation = np.where(on_diagonal, variance, between_pairs)
    for richer, parameters in ((one_correlation, 1), (sample, count * (count + 1) / 2 - 2)):
        departure = np.linalg.solve(covariance, richer) - on_diagonal
        chi_squared = freedom / 2 * (departure * departure.mT).sum(axis=(-2, -1), keepdims=True)
        share = chi_squared / (chi_squared + _DOUBT * parameters)
        covariance = covariance + share * (richer - covariance)
    return covariance


def _shrinkage(observed: np.ndarray, within: np.ndarray, sampling: float, settings: float) -> np.ndarray:
    """Return the matrix that turns the observed difference of the classes into its posterior mean.

    The true difference may be of any form, equal at all channels, or at one alone. And of several settings only one
    is expected to have any, so the chosen one may well have none. Each guess counts by how well it fits.
    """
    count = len(observed)
    forms = [within, np.ones((count, count)), *(np.diag(channel) for channel in np.eye(count))]
    chances = [0.6, 0.1, *[0.3 / count] * count]
    priors = [form * _LIKELY_D_PRIME**2 / np.trace(np.linalg.solve(within, form)) for form in forms]
    if settings > 1:
        priors.append(np.zeros_like(within))
        chances.append(settings - 1)
    totals = np.array(priors) + sampling * within
    inverses = np.linalg.inv(totals)
    misfits = observed @ inverses @ observed + np.linalg.slogdet(totals).logabsdet
    shares = softmax(np.log(chances) - misfits / 2)
    return np.tensordot(shares, np.array(priors) @ inverses, axes=1)
