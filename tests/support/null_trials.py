"""The causal commands on tables of noise, with or without one planted effect.

Each case returns whether the command reported anything or, if an effect is `planted`, whether it found that one.
"""

import numpy as np
import pandas as pd

import nuisances
from labctl.study.causal import methods
from labctl.study.causal.source import Source


def table(folder, data, columns):
    """Write ``(people, rows, columns)`` with a column that says whose each row is."""
    people, rows, _ = data.shape
    frame = pd.DataFrame(data.reshape(people * rows, -1), columns=columns)
    frame.insert(0, "participant", np.repeat([f"P{number}" for number in range(people)], rows))
    frame.to_csv(folder / "table.csv", index=False, float_format="%.6g")
    return Source([folder / "table.csv"])


def people_and_rows(kind):
    """One person's session, or several shorter ones where the nuisance is in pooling them."""
    return (4, 90) if kind in ("pooled", "all") else (1, 240)


def features(rng, kind, folder, *, planted, thesis):
    """Each of 20 features carries over from its earlier state to its later one. The first may cause the target."""
    count = 20
    data = nuisances.noise(rng, kind, *people_and_rows(kind), 2 * count + 1)
    data[..., count:-1] += data[..., :count]
    if planted:
        data[..., -1] += 0.4 * data[..., count]
    names = [f"f{number}_{state}" for state in ("plan", "move") for number in range(count)]
    causes = methods.causal_features(table(folder, data, [*names, "y"]), "y", thesis=thesis).summary["causes"]
    return "f0_move" in causes if planted else bool(causes)


def multitask(rng, kind, folder, *, planted, thesis):
    """Ten people with ten features. The thesis claims prediction by either of its two group tests."""
    count = 10
    data = nuisances.noise(rng, kind, 10, 70, count + 1)
    if planted:
        data[..., -1] += 0.5 * data[..., 0]
    names = [f"f{number}" for number in range(count)]
    summary = methods.causal_multitask(table(folder, data, [*names, "y"]), "y", thesis=thesis).summary
    return min(summary["p_correlation"], summary["p_uniform"]) < 0.05 if thesis else summary["predictive"]


def pair(rng, kind, folder, *, planted, thesis):
    """x is skewed, as power is. A planted link is linear, so it is LiNGAM whose assumptions hold."""
    data = nuisances.noise(rng, kind, *people_and_rows(kind), 2)
    data[..., 0] = np.logaddexp(0, 2 * data[..., 0])
    if planted:
        data[..., 1] += 0.6 * data[..., 0]
    directions = methods.causal_pair(table(folder, data, ["x", "y"]), thesis=thesis).summary["directions"]
    return directions["lingam"] == "x->y" if planted else set(directions.values()) != {"undecided"}


def mediation(rng, kind, folder, *, planted, thesis):
    """A crossover of 30 people, each with two blocks of trials. Responders are the third who gained most under real.

    A block's change in each of 20 features, and its speed, are means over a few rows of noise. So whatever follows
    time sets the second block apart from the first. A planted effect lowers the first feature in a third of the people,
    and that makes them faster.
    """
    people, count, rows = 30, 20, 8
    data = nuisances.noise(rng, kind, people, 2 * rows, count + 1)
    first, second = data[:, :rows].mean(axis=1), data[:, rows:].mean(axis=1)
    real_first = rng.permutation(people) < people / 2
    real, sham = np.where(real_first[:, None], [first, second], [second, first])
    if planted:
        lowered = 2.0 * (np.arange(people) < people / 3)
        real[:, 0] -= lowered
        real[:, -1] += lowered
    effect = real[:, -1] - sham[:, -1]
    responder = effect > np.quantile(effect, 2 / 3)
    names = [f"f{number}_{condition}" for condition in ("real", "sham") for number in range(count)]
    columns = np.column_stack([real[:, :-1], sham[:, :-1], effect, responder, real_first])
    source = table(folder, columns[:, None], [*names, "effect_size", "responder", "real_first"])
    mediators = methods.causal_mediation(source, thesis=thesis).summary["mediators"]
    return "f0" in mediators if planted else bool(mediators)


CASES = {"features": features, "multitask": multitask, "pair": pair, "mediation": mediation}
