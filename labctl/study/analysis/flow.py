"""Where each participant stands in the analysis, and what is still lacking for results."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from labctl.errors import command_line
from labctl.store.status import status
from labctl.store.study import Study
from labctl.study.analysis.plan import AnalysisPlan
from labctl.study.analysis.profiles import REHEARSAL, Profile

Row = dict[str, Any]
MIN_UNBLINDED = 3
_AWAITING = "due", "waiting", "overdue"


def analysable(profiles: Sequence[Profile]) -> list[Profile]:
    """Return those who count and are unblinded, if they are enough."""
    unblinded = [profile for profile in profiles if not profile.left_out and profile.order]
    return unblinded if len(unblinded) >= MIN_UNBLINDED else []


def participant_rows(study: Study, profiles: Sequence[Profile], plan: AnalysisPlan | None) -> list[Row]:
    """Whoever is not left out may still lack a block, and the contrasts with it."""
    standings = {row["id"]: row for row in status(study)["participants"]}
    analysed = {profile.id for profile in analysable(profiles)}
    rows = []
    for profile in profiles:
        values, standing = profile.values.get(plan.aim.outcome) if plan else None, standings[profile.id]
        reason = profile.left_out or "; ".join(values.lacks if values else ())
        is_to_return = standing["state"] in _AWAITING and profile.left_out != REHEARSAL
        if is_to_return and profile.id not in analysed:
            state, reason = "awaiting", standing["detail"] + ", overdue" * (standing["state"] == "overdue")
        elif profile.left_out:
            state = "left out"
        else:
            state = "analysed" if profile.id in analysed else "unblinded" if profile.order else "blinded"
        rows.append({"participant": profile.id, "status": state, "reason": reason, "left_handed": profile.left_handed})
    return rows


def why_no_results(rows: Sequence[Row], folder: Path) -> str:
    """Unblinding cannot be taken back, so it is advised only when it would give results."""
    counts = Counter(row["status"] for row in rows)
    complete = counts["blinded"] + counts["unblinded"]
    if complete < MIN_UNBLINDED:
        return f"Results need {MIN_UNBLINDED} participants whose sessions are complete, and the study has {complete}."
    unblind = command_line("unblind", folder, "--reason", "TEXT")
    return (
        f"{counts['blinded']} complete participant(s) are still blinded. When the last session is over, run: {unblind}"
    )
