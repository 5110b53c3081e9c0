"""The tables of a study's planned tests: its contrasts, and each participant's values."""

from collections.abc import Sequence
from typing import Any

from labctl.study.analysis import contrasts
from labctl.study.analysis.plan import Aim, AnalysisPlan
from labctl.study.analysis.profiles import Profile, outcomes_of

Row = dict[str, Any]


def planned_results(profiles: Sequence[Profile], plan: AnalysisPlan) -> dict[str, Any]:
    """If the outcome or the contrasts were changed, the sealed ones are tested as well."""
    outcome = plan.aim.outcome
    found: dict[str, Any] = {
        "outcome": {"name": str(outcome), "unit": outcome.unit},
        "conditions": list(plan.conditions),
        "allocation": "parallel" if plan.is_parallel else "crossover",
        "contrasts": _contrasts(profiles, plan, plan.aim),
        "outcomes": [
            {"participant": profile.id, "block": label, "condition": condition}
            | {"value": one.value, "baseline": one.baseline, "count": one.size}
            for profile in profiles
            for label, condition, one in profile.by_condition(outcome, plan)
        ],
    }
    if sealed := plan.sealed_aim:
        found["sealed_outcome"] = {"name": str(sealed.outcome), "unit": sealed.outcome.unit}
        found["sealed_contrasts"] = _contrasts(profiles, plan, sealed)
    return found


def _contrasts(profiles: Sequence[Profile], plan: AnalysisPlan, aim: Aim) -> list[Row]:
    rows = contrasts.tested(outcomes_of(profiles, plan, aim.outcome), aim.contrasts)
    # Dropping or adding one contrast changes the correction of all.
    planned = plan.was_sealed_in_time and aim == (plan.sealed_aim or plan.aim)
    return [row | {"share": _share(row, aim), "planned": planned} for row in rows]


def _share(row: Row, aim: Aim) -> float | None:
    """Return the estimate as a share of the reference's level, where the outcome has a true zero."""
    if row["reason"]:
        return None
    if aim.outcome.band:
        return float(10 ** (row["estimate"] / 10) - 1)
    return row["estimate"] / row["reference_mean"] if aim.outcome.unit in ("m/s", "s", "m") else None
