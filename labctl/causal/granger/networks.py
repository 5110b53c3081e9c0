"""The three networks. Each embeds every column's past on its own, sums the parts into one layer, and forecasts.

Windows are ``(n_rows, n_columns, lags)``, the latest first, and embeddings ``(n_rows, n_columns, width)``.
"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax

Weights = dict[str, jax.Array]


@dataclass(frozen=True)
class Network:
    columns: int
    lags: int
    hidden: int
    joint: int
    outputs: int
    linear: bool

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each weight before the joint layer's bias."""
        raise NotImplementedError

    def initial(self, key: jax.Array) -> Weights:
        """Weights start by Xavier's rule, and biases at zero."""
        shapes = self.shapes() | {"out": (self.joint, self.outputs), "joint_bias": (self.joint,)}
        weights = {"out_bias": jnp.zeros(self.outputs)}
        for name, shape in shapes.items():
            fan = math.prod(shape[:-1]) if name == "joint" else shape[-2:][0]
            weights[name] = jnp.zeros(shape) if name.endswith("bias") else _uniform(key, name, shape, fan + shape[-1])
        return weights

    def embed(self, weights: Weights, windows: jax.Array) -> jax.Array:
        raise NotImplementedError

    def summed(self, weights: Weights, windows: jax.Array) -> jax.Array:
        return self.embed(weights, windows).reshape(len(windows), -1) @ weights["joint"].reshape(-1, self.joint)

    def forecast(self, weights: Weights, summed: jax.Array) -> jax.Array:
        return self.activate(summed + weights["joint_bias"]) @ weights["out"] + weights["out_bias"]

    def activate(self, values: jax.Array) -> jax.Array:
        return values if self.linear else jax.nn.relu(values)

    def objective(self, weights: Weights, loss: jax.Array, penalty: jax.Array, progress: jax.Array) -> jax.Array:
        raise NotImplementedError

    def optimiser(self, steps: int) -> optax.GradientTransformation:
        raise NotImplementedError

    def strengths(self, weights: Weights) -> jax.Array:
        """Return ``(n_columns,)``: how much the forecast leans on each."""
        raise NotImplementedError


class ComponentwiseMlp(Network):
    """One layer over all lags, with a group penalty on each column's weights (equations 4.2 and 4.3).

    The groups are nested, so that long lags go first. The loss is under a root, so that one penalty suits targets
    with much noise and with little. The penalty sets in gradually, since a nonlinear link shows only once it is learnt.
    """

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"joint": (self.columns, self.lags, self.joint)}

    def initial(self, key: jax.Array) -> Weights:
        weights = super().initial(key)
        return weights | {"joint": weights["joint"] / 4}

    def embed(self, weights: Weights, windows: jax.Array) -> jax.Array:
        return windows

    def objective(self, weights: Weights, loss: jax.Array, penalty: jax.Array, progress: jax.Array) -> jax.Array:
        onwards = (weights["joint"] ** 2).sum(axis=2) @ jnp.tri(self.lags)
        # Rounding the norm's corner keeps an order among the columns that are all but dropped.
        groups = jnp.sqrt(onwards + 0.2 / onwards.size) / jnp.sqrt(jnp.arange(1, self.lags + 1))
        size = groups.sum() + 0.05 * (weights["out"] ** 2).sum()
        return jnp.sqrt(loss + 1e-6) + penalty * jnp.minimum(0.1 + 1.5 * progress, 1) * size

    def optimiser(self, steps: int) -> optax.GradientTransformation:
        return optax.adam(optax.cosine_decay_schedule(min(0.02, 0.2 / math.sqrt(self.columns * self.lags)), steps))

    def strengths(self, weights: Weights) -> jax.Array:
        return jnp.sqrt((weights["joint"] ** 2).sum(axis=(1, 2)))


class GatedNetwork(Network):
    """Each column has a sub-network, whose output is scaled by a gate under an elastic net (equations 4.6 to 4.8)."""

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"joint": (self.columns, self.hidden, self.joint)}

    def initial(self, key: jax.Array) -> Weights:
        return super().initial(key) | {"gates": (1 + 1e-3 * jax.random.normal(key, (self.columns,))) / self.columns}

    def embed(self, weights: Weights, windows: jax.Array) -> jax.Array:
        return self.subnetworks(weights, windows) * weights["gates"][:, None]

    def subnetworks(self, weights: Weights, windows: jax.Array) -> jax.Array:
        raise NotImplementedError

    def objective(self, weights: Weights, loss: jax.Array, penalty: jax.Array, progress: jax.Array) -> jax.Array:
        return loss + penalty * (0.8 * jnp.abs(weights["gates"]) + 0.2 * weights["gates"] ** 2).sum()

    def optimiser(self, steps: int) -> optax.GradientTransformation:
        return optax.adam(0.001)

    def strengths(self, weights: Weights) -> jax.Array:
        return jnp.abs(weights["gates"])


class GcMlp(GatedNetwork):
    """Sub-networks of two layers (equation 4.4)."""

    def shapes(self) -> dict[str, tuple[int, ...]]:
        n, m = self.columns, self.hidden
        own = {"first": (n, self.lags, m), "first_bias": (n, m), "second": (n, m, m), "second_bias": (n, m)}
        return super().shapes() | own

    def subnetworks(self, weights: Weights, windows: jax.Array) -> jax.Array:
        first = self.activate(_each(windows, weights["first"]) + weights["first_bias"])
        return self.activate(_each(first, weights["second"]) + weights["second_bias"])


class GcLstm(GatedNetwork):
    """Sub-networks that are LSTMs, run over the window from its oldest value (equations 4.10 and 4.11)."""

    def shapes(self) -> dict[str, tuple[int, ...]]:
        n, m = self.columns, self.hidden
        return super().shapes() | {"input": (n, 1, 4 * m), "state": (n, m, 4 * m), "cell_bias": (n, 4 * m)}

    def subnetworks(self, weights: Weights, windows: jax.Array) -> jax.Array:
        def step(states: tuple[jax.Array, jax.Array], values: jax.Array) -> tuple[tuple[jax.Array, jax.Array], None]:
            cell, hidden = states
            drive = values[..., None] * weights["input"][:, 0] + _each(hidden, weights["state"]) + weights["cell_bias"]
            forget, admit, emit, news = jnp.split(drive, 4, axis=-1)
            cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(admit) * jnp.tanh(news)
            return (cell, jax.nn.sigmoid(emit) * jnp.tanh(cell)), None

        blank = jnp.zeros((*windows.shape[:2], self.hidden))
        return jax.lax.scan(step, (blank, blank), jnp.moveaxis(windows, 2, 0), reverse=True)[0][1]


NETWORKS: dict[str, type[Network]] = {"cmlp": ComponentwiseMlp, "gcmlp": GcMlp, "gclstm": GcLstm}


def _each(inputs: jax.Array, matrices: jax.Array) -> jax.Array:
    return jnp.einsum("bci,cio->bco", inputs, matrices)


def _uniform(key: jax.Array, name: str, shape: tuple[int, ...], fans: int) -> jax.Array:
    return math.sqrt(6 / fans) * jax.random.uniform(jax.random.fold_in(key, sum(name.encode())), shape, minval=-1)
