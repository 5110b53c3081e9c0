"""Whether a change in the brain carries stimulation's effect on behaviour (Mastakouri 2020, 5.4.4 to 5.4.6)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from labctl.causal import pair, permutation
from labctl.causal.checks import check_data
from labctl.errors import InputError

ASSUMPTIONS = (
    "Stimulation was randomised, and behaviour does not change the rest that follows it. A hidden common cause of the "
    "change and the effect cannot be ruled out, and with a study's few participants the pair tests are weak."
)
ALPHA = 0.05
MIN_PER_GROUP = 4


def mediation(
    real: np.ndarray, sham: np.ndarray, effect: np.ndarray, responder: np.ndarray, names: Sequence[str]
) -> list[dict[str, Any]]:
    """Test ``(n_participants, n_features)`` changes, after minus before each kind of block. Returns a row a feature.

    A feature is kept if its change differs between real and sham in either group, with false discoveries controlled
    over features. It is a mediator if it is kept in the responders, changes under their real stimulation, and changes
    more in them than in the others. The pair tests then ask of each kept feature whether it (x) causes the effect (y).
    """
    labels = [*(f"{name}, {kind}" for kind in ("real", "sham") for name in names), "the effect"]
    check_data(np.column_stack([real, sham, effect]), labels, least_rows=2 * MIN_PER_GROUP, method="Mediation")
    if min(responder.sum(), (~responder).sum()) < MIN_PER_GROUP:
        counts = f"{responder.sum()} responders and {(~responder).sum()} non-responders"
        raise InputError(f"Mediation needs at least {MIN_PER_GROUP} of each group, and there are {counts}.")
    contrast = real - sham
    q_responders, q_others = (
        false_discovery_control(permutation.sign_flips(contrast[group])) for group in (responder, ~responder)
    )
    way = np.where(contrast[responder].mean(axis=0) < 0, -1, 1)
    within = permutation.sign_flips(way * real[responder], one_sided=True)
    across = permutation.shuffles(way * real[responder], way * real[~responder], one_sided=True)
    rows = []
    for index, name in enumerate(names):
        kept = min(q_responders[index], q_others[index]) < ALPHA
        verdicts = {one.method: one.direction for one in pair.directions(real[:, index], effect)} if kept else {}
        rows.append(
            {
                "feature": name,
                "real_minus_sham": float(contrast[responder, index].mean()),
                "q_responders": float(q_responders[index]),
                "q_others": float(q_others[index]),
                "p_within": float(within[index]) if kept else None,
                "p_across": float(across[index]) if kept else None,
                "mediator": bool(max(q_responders[index], within[index], across[index]) < ALPHA),
            }
            | {method: verdicts.get(method) for method in pair.METHODS}
        )
    return rows
