"""Train a network for each of several targets at once, and ask it about rows that it has not seen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from labctl.causal.granger.networks import NETWORKS, Network, Weights
from labctl.causal.granger.series import Series, Target
from labctl.causal.granger.settings import Settings
from labctl.errors import InputError

MAX_WEIGHTS = 100_000_000
_STACKED_WEIGHTS = 2_000_000
_BATCH_VALUES = 4_000_000


class _Task(NamedTuple):
    """One target, padded to the widest, so that several can be stacked."""

    truth: Any
    used: Any
    is_state: Any
    weight: Any
    seed: Any


@dataclass(frozen=True)
class Fitted:
    """One target's network."""

    target: Target
    _series: Series
    _network: Network
    _weights: Weights
    _task: _Task
    _inputs: jax.Array
    strengths: np.ndarray
    """``(n_series,)``. That of a state is the norm over its classes."""

    def forecast(self, rows: np.ndarray, without: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for `rows` the forecast, its loss, and what it would lose without each of some series.

        Shapes are ``(n_rows, n_outputs)``, ``(n_rows,)`` and ``(n_rows, n_without, n_outputs)``.
        """
        masks = (np.array(without, int)[:, None] == self._series.owner).astype(np.float32)
        network = self._network
        size = _BATCH_VALUES // (network.columns * max(network.lags, network.joint, 4 * network.hidden))
        size = max(16, min(size, len(self._inputs) // 2))  # the same for all `rows`, so it is compiled once
        batches = np.resize(rows, (-(-len(rows) // size), size))
        parts = [_forecast(network, self._weights, self._task, self._inputs, batch, masks) for batch in batches]
        whole, losses, lost = (np.concatenate(one)[: len(rows)] for one in zip(*parts, strict=True))
        outputs = len(self.target.columns)
        return whole[:, :outputs], losses, lost[:, :, :outputs]


def train(
    series: Series,
    targets: Sequence[Target],
    rows: np.ndarray,
    settings: Settings,
    *,
    seed: int,
    inputs: np.ndarray | None = None,
) -> Iterator[Fitted]:
    """Yield each target's network, trained on `rows`, with the past taken from `inputs` if they are given.

    The number of steps follows from the whole series and not from `rows`, so that all resamples share one compilation.
    """
    available = len(series.rows(settings.lags))
    settings = settings.sized(available)
    outputs = max(len(target.columns) for target in targets)
    network = NETWORKS[settings.method](
        len(series.owner), settings.lags, settings.hidden, settings.joint, outputs, settings.linear
    )
    if (size := sum(map(math.prod, network.shapes().values()))) > MAX_WEIGHTS:
        raise InputError(f"This network would have {size:,} weights, and may have {MAX_WEIGHTS:,}. Use fewer lags.")
    rng = np.random.default_rng(seed)
    steps = max(1, round(settings.epochs * available / settings.batch))
    passes = rng.permuted(np.tile(rows, (-(-steps * settings.batch // len(rows)), 1)), axis=1)
    batches = passes.ravel()[: steps * settings.batch].reshape(steps, -1)
    values = jnp.asarray(series.values if inputs is None else inputs)
    stack = max(1, _STACKED_WEIGHTS // size)
    for start in range(0, len(targets), stack):
        some = targets[start : start + stack]
        tasks = [_task(series, target, outputs, settings, seed) for target in some]
        stacked = _Task(*map(np.array, zip(*tasks, strict=True)))
        weights, strengths = jax.device_get(_train(network, stacked, values, batches, settings.penalty))
        for index, (target, task) in enumerate(zip(some, tasks, strict=True)):
            own = {name: array[index] for name, array in weights.items()}
            by_series = np.sqrt(np.bincount(series.owner, strengths[index] ** 2))
            yield Fitted(target, series, network, own, task, values, by_series)


def _task(series: Series, target: Target, outputs: int, settings: Settings, seed: int) -> _Task:
    return _Task(
        truth=np.pad(series.values[:, target.columns], ((0, 0), (0, outputs - len(target.columns)))),
        used=np.arange(outputs) < len(target.columns),
        is_state=bool(target.classes),
        weight=series.weights(target, dict(settings.class_weights)).astype(np.float32),
        seed=np.uint32(np.random.SeedSequence([seed, target.columns[0]]).generate_state(1)[0]),
    )


@partial(jax.jit, static_argnums=0)
def _train(
    network: Network, tasks: _Task, values: jax.Array, batches: jax.Array, penalty: jax.Array
) -> tuple[Weights, jax.Array]:
    optimiser = network.optimiser(len(batches))

    def one(task: _Task) -> tuple[Weights, jax.Array]:
        def objective(weights: Weights, rows: jax.Array, progress: jax.Array) -> jax.Array:
            outputs = network.forecast(weights, network.summed(weights, _windows(network, values, rows)))
            return network.objective(weights, _losses(task, outputs, rows).mean(), penalty, progress)

        def step(carried: tuple[Weights, Any], batch: tuple[jax.Array, jax.Array]) -> tuple[tuple[Any, Any], None]:
            weights, state = carried
            updates, state = optimiser.update(jax.grad(objective)(weights, *batch), state)
            return (optax.apply_updates(weights, updates), state), None

        start = network.initial(jax.random.key(task.seed))
        schedule = batches, jnp.linspace(0, 1, len(batches))
        weights = jax.lax.scan(step, (start, optimiser.init(start)), schedule)[0][0]
        return weights, network.strengths(weights)

    return jax.vmap(one)(tasks)


@partial(jax.jit, static_argnums=0)
def _forecast(
    network: Network, weights: Weights, task: _Task, values: jax.Array, rows: jax.Array, masks: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    def expected(summed: jax.Array) -> jax.Array:
        outputs = network.forecast(weights, summed)
        return jnp.where(task.is_state, jnp.exp(outputs - _log_total(task, outputs)[..., None]), outputs)

    windows = _windows(network, values, rows)
    summed = network.summed(weights, windows)
    departures = network.embed(weights, windows) - network.embed(weights, jnp.zeros_like(windows[:1]))
    parts = jnp.einsum("sc,bcj->bsj", masks, jnp.einsum("bcm,cmj->bcj", departures, weights["joint"]))
    whole = expected(summed)
    losses = _losses(task, network.forecast(weights, summed), rows)
    return whole, losses, whole[:, None] - expected(summed[:, None] - parts)


def _windows(network: Network, values: jax.Array, rows: jax.Array) -> jax.Array:
    return values[rows[:, None] - jnp.arange(1, network.lags + 1)].swapaxes(1, 2)


def _losses(task: _Task, outputs: jax.Array, rows: jax.Array) -> jax.Array:
    """Return each row's squared error, or for a state, its cross-entropy times the weight of its true class."""
    truth = task.truth[rows]
    surprise = _log_total(task, outputs) - (truth * outputs).sum(axis=-1)
    return task.weight[rows] * jnp.where(task.is_state, surprise, (outputs[:, 0] - truth[:, 0]) ** 2)


def _log_total(task: _Task, logits: jax.Array) -> jax.Array:
    """The softmax's denominator. The last class has a logit of zero."""
    return jax.nn.softplus(jax.nn.logsumexp(logits, axis=-1, where=task.used))
