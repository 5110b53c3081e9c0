"""What stimulation did to behaviour, in each participant and in the group (Mastakouri 2020, 6.3.2)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labctl.causal import permutation
from labctl.study.analysis import responders, statistics
from labctl.study.analysis.responders import Blocks

Row = dict[str, Any]
_ENDINGS = {"failed": ("early", "timeout"), "void": ("void",)}


def responses(cohort: Mapping[str, Blocks], *, thesis: bool) -> list[Row]:
    """Each participant's test of real against sham, and the same test between their last two unstimulated blocks."""
    found = responders.responses(cohort, thesis=thesis)
    controls = responders.controls(cohort, thesis=thesis)
    corrected = statistics.holm_sidak([response.p_value for response in found.values()])
    rows = []
    for (id, response), p_corrected in zip(found.items(), corrected, strict=True):
        real, sham = cohort[id].real.speeds, cohort[id].sham.speeds
        control_effect_size, control_p_value = controls.get(id, (None, None))
        rows.append(
            {
                "participant": id,
                "first": "real" if response.real_first else "sham",
                "real_trials": len(real),
                "sham_trials": len(sham),
                "real_speed_m_s": float(real.mean()),
                "sham_speed_m_s": float(sham.mean()),
                "gain": response.gain,
                "effect_size": response.effect_size,
                "p_value": response.p_value,
                "responder": response.responder,
                "control_effect_size": control_effect_size,
                "control_p_value": control_p_value,
                "p_holm_sidak": float(p_corrected),
            }
        )
    return rows


def group(rows: Sequence[Row]) -> Row:
    controls = [row["control_p_value"] for row in rows if row["control_p_value"] is not None]
    significant = [row for row in rows if row["p_value"] < statistics.ALPHA]
    sizes = np.array([row["effect_size"] for row in rows])
    return statistics.group_effect(sizes) | {
        "interval": statistics.interval_of_mean(sizes),
        "faster": sum(row["responder"] for row in significant),
        "slower": sum(not row["responder"] for row in significant),
        "by_chance": statistics.ALPHA * len(rows),
        "controls": len(controls),
        "controls_significant": sum(p_value < statistics.ALPHA for p_value in controls),
    }


def yardstick(cohort: Mapping[str, Blocks]) -> Row:
    """What the default test of a response goes by. With no `pairs`, the `spread` is the public figure."""
    drift = responders.cohort_drift(cohort)
    return {"spread": drift.spread, "pairs": drift.pairs, "period": responders.cohort_period(cohort)}


def lost_trials(cohort: Mapping[str, Blocks]) -> list[Row]:
    """Compare the shares of failed and of void trials. Speed is known only for the rest, so a difference biases it."""
    rows = []
    for ending, outcomes in _ENDINGS.items():
        row: Row = {"trials": ending}
        shares = {}
        for condition in ("real", "sham"):
            counts = [blocks.outcomes[condition] for blocks in cohort.values()]
            lost = np.array([sum(count[outcome] for outcome in outcomes) for count in counts])
            shares[condition] = lost / [count.total() for count in counts]
            row[condition] = int(lost.sum())
            row[f"{condition}_share"] = float(shares[condition].mean())
        row["p_value"] = float(permutation.sign_flips(shares["real"] - shares["sham"]))
        rows.append(row)
    return rows
