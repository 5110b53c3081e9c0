"""Permutation tests of means. Each takes ``(n,)``, or ``(n, n_tests)`` for many tests at once."""

import numpy as np

PERMUTATIONS = 10_000


def p_value(null: np.ndarray, observed: np.ndarray | float, *, one_sided: bool = False) -> np.ndarray:
    """Return (b + 1)/(n + 1), where b of the n draws along the first axis are as extreme as what was observed."""
    extreme = null >= observed - 1e-12 if one_sided else np.abs(null) >= np.abs(observed) - 1e-12
    return (extreme.sum(axis=0) + 1) / (len(null) + 1)


def sign_flips(differences: np.ndarray, *, one_sided: bool = False, seed: int = 0) -> np.ndarray:
    """Test whether paired differences have a mean of zero, or with `one_sided`, above it."""
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (PERMUTATIONS, len(differences)))
    return p_value(signs @ differences / len(differences), differences.mean(axis=0), one_sided=one_sided)


def shuffles(first: np.ndarray, second: np.ndarray, *, one_sided: bool = False, seed: int = 0) -> np.ndarray:
    """Test whether two samples have one mean, or with `one_sided`, whether the first's is larger."""
    pooled = np.concatenate([first, second])
    weights = np.repeat([1 / len(first), -1 / len(second)], [len(first), len(second)])
    shuffled = np.random.default_rng(seed).permuted(np.tile(weights, (PERMUTATIONS, 1)), axis=1)
    return p_value(shuffled @ pooled, weights @ pooled, one_sided=one_sided)
