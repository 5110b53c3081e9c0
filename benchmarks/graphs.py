"""Random data with known causes, after Mastakouri (2020), sections 7.5.1 and 8.4.1."""

import numpy as np


def feature_graph(rng, features, rows, density):
    """Return previous states, current states, responses, and which current states are ancestors of the response."""
    size = 2 * features + 1
    upper = np.triu(np.ones((features, features), bool), 1)
    allowed = np.zeros((size, size), bool)  # from row to column, in the order P, M, R
    allowed[:features, :features] = allowed[:features, features:-1] = allowed[features:-1, features:-1] = upper
    allowed[:-1, -1] = True
    edges = allowed & (rng.random((size, size)) < density)
    edges[np.arange(features), features + np.arange(features)] = True
    weights = edges * rng.normal(size=(size, size))
    data = rng.normal(size=(rows, size)) * np.sqrt(rng.random(size))
    for node in range(size):
        data[:, node] += data @ weights[:, node]
    return data[:, :features], data[:, features:-1], data[:, -1], ancestors(edges)[features:-1]


def series_graph(rng, observed, hidden, rows, *, cyclic=False, density=0.15, to_target=0.2, noise=0.2):
    """Return the observed series with the target last, and which of them are its direct causes and its ancestors.

    Hidden series have no memory, as SyPI assumes. Graphs that would explode are drawn again.
    """
    size = observed + hidden + 1
    while True:
        rank = rng.permutation(size)
        edges = (rng.random((size, size)) < density) & (cyclic | (rank[:, None] < rank))
        edges[:, -1], edges[-1] = rng.random(size) < to_target, False
        np.fill_diagonal(edges, [True] * observed + [False] * hidden + [True])
        weights = edges * rng.uniform(0.7, 0.95, (size, size))
        if np.abs(np.linalg.eigvals(weights)).max() < 1:
            break
    data = rng.normal(0, np.sqrt(noise), (rows + 200, size))
    for time in range(1, len(data)):
        data[time] += data[time - 1] @ weights
    return data[200:, [*range(observed), -1]], edges[:observed, -1], ancestors(edges)[:observed]


def ancestors(edges):
    """Mark the nodes with a directed path to the last."""
    reaches = edges[:, -1]
    for _ in range(len(edges)):
        reaches = reaches | (edges @ reaches)
    return reaches


def participants(rng, count=26, trials=95, features=100):
    """Return tasks whose weights share a mean, and differ along a few directions and a little in all."""
    mean, ways = rng.normal(size=features) / np.sqrt(features), rng.normal(size=(3, features)) / np.sqrt(features)
    tasks = {}
    for number in range(count):
        weights = mean + 0.6 * rng.normal(size=3) @ ways + 0.3 * rng.normal(size=features) / np.sqrt(features)
        x = rng.normal(size=(trials, features)) + rng.normal(0, 0.3, features)
        tasks[f"P{number}"] = x, x @ weights + rng.normal(0, 0.5) + rng.normal(0, 0.7, trials)
    return tasks


def confounded(rng, tests, rows, link=0.0):
    """Return x, y and z, each ``(tests, rows, 1)``. z causes both; x's own noise reaches y by up to `link`."""
    z, own, other = rng.normal(size=(3, tests, rows, 1))
    strength = link * rng.random((tests, 1, 1))
    return np.tanh(z) + 0.5 * own, rng.uniform(-0.5, 0.5, (tests, 1, 1)) * (z + z**2 / 2) + strength * own + other, z
