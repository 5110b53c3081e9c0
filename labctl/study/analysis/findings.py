"""Which of an analysis's many tests found something.

The planned questions share 5 %: the contrasts, or in the thesis's crossover with no design, the group's effect.
All other tests share another 2.5 %: equally among their tables, and by Holm's method within each. So noise gives a
finding in under a tenth of studies.
"""

from collections.abc import Callable
from typing import Any

from labctl.study.analysis import statistics

Row = dict[str, Any]
_SHARED_ALPHA = 0.025

_WORDS: dict[str, Callable[[Row], str]] = {
    "responses": lambda row: f"{row['participant']} was {'faster' if row['gain'] > 0 else 'slower'} under real.",
    "lost_trials": lambda row: f"Real and sham differ in their share of {row['trials']} trials, which may bias speed.",
    "validation": lambda row: "Predicted responders had the larger effect.",
    "state_or_trait": lambda row: f"The rest '{row['rest']}' of the {row['day']} tells responders from the others.",
    "associations": lambda row: f"Responding goes with {row['factor']}.",
    "blinding": lambda row: f"The {row['who']}s' guesses were not random under {row['arm']}.",
}


def add_corrected_p_values(found: dict[str, Any], *, thesis: bool) -> None:
    """Give each row with a test its `p_corrected`, to hold against 5 %. The `thesis` corrects only over people."""
    tables = _tests(found)
    for row in found.get("associations", ()):
        row["p_corrected"] = None  # stays so where there was nothing to test
    for name, rows in tables.items():
        p_values = [row["p_value"] for row in rows]
        if thesis:
            corrected = statistics.holm_sidak(p_values).tolist() if name == "responses" else p_values
        else:
            corrected = (
                (statistics.holm(p_values) * len(tables) * statistics.ALPHA / _SHARED_ALPHA).clip(max=1).tolist()
            )
        for row, p_value in zip(rows, corrected, strict=True):
            row["p_corrected"] = p_value


def findings(found: dict[str, Any], *, by_contrasts: bool) -> list[str]:
    """Return a sentence for each, once the p-values have been corrected."""
    sentences = []
    if by_contrasts:
        significant = [row for row in found["contrasts"] if not row["reason"] and row["p_holm"] < statistics.ALPHA]
        sentences += [_contrast_sentence(row, found["outcome"]) for row in significant]
    elif found["group"]["p_value"] < statistics.ALPHA:
        way = "faster" if found["group"]["mean"] > 0 else "slower"
        size = "{:.2f} (95 % interval {:.2f} to {:.2f})".format(found["group"]["mean"], *found["group"]["interval"])
        sentences.append(f"The group was {way} under real stimulation than under sham. Its effect size is {size}.")
    for name, rows in _tests(found).items():
        sentences += [_WORDS[name](row) for row in rows if row["p_corrected"] < statistics.ALPHA]
    return sentences


def _contrast_sentence(row: Row, outcome: Row) -> str:
    size = f"{row['estimate']:+.3g} {outcome['unit']}".strip()
    caveat = "" if row["planned"] else " This test was not sealed beforehand."
    return f"{row['name']}, in {outcome['name']}: {size} (95 % interval {row['low']:.3g} to {row['high']:.3g}).{caveat}"


def _tests(found: dict[str, Any]) -> dict[str, list[Row]]:
    """Return the rows that hold a test, by table. The validation is one row."""
    tables = found | {"validation": [found.get("validation", {})]}
    tested = {name: [row for row in tables.get(name, ()) if row.get("p_value") is not None] for name in _WORDS}
    return {name: rows for name, rows in tested.items() if rows}
