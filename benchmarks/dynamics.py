"""Time series with known Granger causes, after Marcinkevičs (2019), chapter 5.

Each returns columns by name, and a matrix that is true where the row's series is driven by the column's.
"""

import numpy as np

BURN_IN = 100


def _run(rng, steps, names, edges, step):
    """`step` takes the past, newest row first, and fresh noise."""
    data, noise = np.zeros((steps + BURN_IN, len(names))), rng.normal(size=(steps + BURN_IN, len(names)))
    for time in range(5, len(data)):
        data[time] = step(data[time - 5 : time][::-1].T, noise[time])
    truth = np.array([[cause + effect in edges.split() for cause in names] for effect in names])
    return dict(zip(names, data[BURN_IN:].T, strict=True)), truth


def linear(rng, steps):
    """Equation 5.1."""
    a = rng.uniform(0.2, 0.8, 6) * rng.choice([-1, 1], 6)

    def step(past, noise):
        x, y, w = past
        return noise + np.array([a[0] * x[0], a[1] * y[0] + a[2] * x[1] + a[3] * w[0], a[4] * w[0] + a[5] * x[0]])

    return _run(rng, steps, "xyw", "xy xw wy", step)


def nonlinear(rng, steps):
    """Equation 5.2."""
    return _run(rng, steps, "xy", "xy", lambda past, noise: 0.4 * noise - 0.5 * past[:, 0] + [0, past[0, 0] ** 2])


def interaction(rng, steps):
    """Equation 5.3."""

    def step(past, noise):
        x = past[0]
        return 0.2 * x[0] + 0.9 * noise[0], np.exp(-((x[0] + x[1]) ** 2)) - 0.5 + 0.1 * noise[1]

    return _run(rng, steps, "xy", "xy", step)


def categorical(rng, steps, highest=np.inf):
    """Equation 5.5, or with `highest` of a quarter, 5.6."""

    def step(past, noise):
        x, w, y = past
        state = -0.25 <= x.mean() <= highest
        return 0.3 * x[0] + noise[0], -0.6 * w[0] + 0.25 * x[0] - 0.5 * y[0] + 0.3 * noise[1], state

    return _run(rng, steps, "xwy", "xw xy yw", step)


def banded(rng, steps):
    return categorical(rng, steps, highest=0.25)


def lorenz(rng, steps, forcing=10, size=20):
    """Equation 5.4 by Runge and Kutta's method, sampled every 0.1, with noise of 0.1 on each measurement."""
    ring = np.arange(size)

    def slope(x):
        return (x[(ring + 1) % size] - x[ring - 2]) * x[ring - 1] - x + forcing

    x, samples, h = rng.normal(0, 0.01, size), [], 0.01
    for _ in range(steps + 2 * BURN_IN):
        for _ in range(10):
            k1 = slope(x)
            k2 = slope(x + h / 2 * k1)
            k3 = slope(x + h / 2 * k2)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + h * k3))
        samples.append(x)
    data = np.array(samples[-steps:]) + rng.normal(0, 0.1, (steps, size))
    truth = np.isin((ring - ring[:, None]) % size, (1, size - 1, size - 2))
    return {f"x{number}": column for number, column in enumerate(data.T)}, truth


def netsim(folder, simulation, subject):
    """Simulated fMRI of Smith et al. (2011)."""
    with np.load(folder / "netsim" / f"sim{simulation}_sub01-25.npz") as file:
        series, links = file["ts"][subject], file["net"][subject]
    return {f"x{number}": column for number, column in enumerate(series.T)}, links.T > 0


def sleep(rng, steps, size, causes=0):
    """Slow series, and a state that stays for long. The first `causes` series make it change; the others are null."""
    x, state, memory = rng.normal(size=(steps, size)), np.zeros(steps, int), rng.uniform(0.8, 0.99, size)
    for time in range(1, steps):
        x[time] = memory * x[time - 1] + np.sqrt(1 - memory**2) * x[time]
        push = 1.5 * x[time - 1, :causes].sum() * np.array([1, 0, -1]) + 4 * (np.arange(3) == state[time - 1])
        state[time] = np.argmax(push + rng.gumbel(size=3))
    return {f"ion{number}": column for number, column in enumerate(x.T)} | {
        "stage": np.array(["wake", "nrem", "rem"])[state]
    }
