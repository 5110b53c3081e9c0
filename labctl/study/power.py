"""How likely a design is to find an effect, for each number of participants."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from labctl.config.design import Contrast, Design
from labctl.config.outcomes import Outcome
from labctl.errors import InputError
from labctl.io.outputs import OutputFolder
from labctl.io.tables import format_table
from labctl.report.contrasts import power_figure
from labctl.report.page import as_png
from labctl.stimulation.allocation import PLACES
from labctl.store.study import Study
from labctl.study.analysis import contrasts, statistics
from labctl.study.analysis.imagined import OF_ALPHA, OF_SPEED, Population, Spread
from labctl.study.parallel import Workers

STUDIES = 4000
WANTED = 0.8, 0.9
USUAL_EFFECT = 0.1
_ENOUGH = 0.97
_FEWEST_POINTS = 4
_GROWTH = 1.2
_MOST_ROWS = 1_000_000  # of all the studies of one size


def power(
    design: Design,
    out: Path,
    *,
    effect: float | None = None,
    difference: float | None = None,
    effect_sd: float = 0.0,
    contrast: str | None = None,
    pilot: Path | None = None,
    most: int = 300,
    seed: int = 0,
    workers: Workers = Workers(),
) -> dict[str, Any]:
    """Write ``power.png`` and ``power.tsv`` into `out`, and return their contents.

    The contrast's first condition raises the outcome by the share `effect`, or by `difference` in its own unit.
    `effect_sd` is how much people differ in that. No other condition does anything.
    """
    OutputFolder(out).require_free(["power.png", "power.tsv"])
    outcome, asked = design.declaration.outcome, _contrast(design, contrast)
    spread, assumed = _spread(outcome, pilot, workers)
    if effect is not None and difference is not None:
        raise InputError("Give either --effect or --difference.")
    if difference is None:
        effect = USUAL_EFFECT if effect is None else effect
        difference, difference_sd = _in_units(effect, outcome, spread), _in_units(effect_sd, outcome, spread)
    elif pilot or outcome.band:
        difference_sd = effect_sd
    else:
        raise InputError("--difference needs a --pilot, to know the outcome's size. Give --effect, such as 0.1.")
    if not (math.isfinite(difference) and 0 <= difference_sd < math.inf):
        raise InputError("The effect must be a number, and its SD zero or more.")
    population = Population(design, spread, np.random.default_rng(seed))
    curve = _Curve(population, design.contrasts, asked, difference, difference_sd)
    needed = curve.trace(min(most, PLACES))
    found = {
        "design": str(design.path),
        "outcome": str(outcome),
        "contrast": str(asked),
        "effect_text": f"{difference:+.3g} {outcome.unit}".strip() if effect is None else f"{effect:+.1%}",
        "unit": outcome.unit if pilot or outcome.band else "of the mean",
        "difference": difference,
        "spread": asdict(spread),
        "assumed": assumed,
        "power": [{"participants": size, "power": value} for size, value in sorted(curve.powers.items())],
        "needed": {f"{wanted:g}": size for wanted, size in zip(WANTED, needed, strict=True)},
        "plot": str(out / "power.png"),
    }
    table = format_table(["participants", "power"], found["power"])  # type: ignore[arg-type]
    OutputFolder(out).write({"power.png": as_png(power_figure(found)).getvalue(), "power.tsv": table})
    return found


def power_at(cohorts: contrasts.Cohort, tested: tuple[Contrast, ...], asked: Contrast) -> float:
    """Return the share of these studies in which `analyze` would report the contrast as a finding."""
    p_values = np.column_stack([contrasts.p_values(contrasts.regression(cohorts, one)) for one in tested])
    return float(np.mean(statistics.holm(p_values)[:, tested.index(asked)] < statistics.ALPHA))


class _Curve:
    """Only whole blocks of sequences are tried, since only they are balanced."""

    def __init__(
        self, population: Population, tested: tuple[Contrast, ...], asked: Contrast, difference: float, sd: float
    ) -> None:
        self._population = population
        self._tested, self._asked = tested, asked
        self._difference, self._sd = difference, sd
        self._step = len(population.sequences)
        self.powers: dict[int, float] = {}

    def trace(self, most: int) -> list[int | None]:
        """Fill in `powers`, and return how many participants each wanted power takes."""
        size = self._step
        while size <= most and (self._at(size) < _ENOUGH or len(self.powers) < _FEWEST_POINTS):
            larger = max(size + self._step, self._step * round(size * _GROWTH / self._step))
            size = min(larger, max(most - most % self._step, size + self._step))
        if not self.powers:
            raise InputError(f"{most} participants are too few to analyse this design.")
        return [self._fewest_for(wanted) for wanted in WANTED]

    def _fewest_for(self, wanted: float) -> int | None:
        enough = min((size for size, value in self.powers.items() if value >= wanted), default=None)
        too_few = max((size for size in self.powers if enough and size < enough), default=None)
        while enough and too_few and enough - too_few > self._step:
            middle = self._step * ((enough + too_few) // (2 * self._step))
            enough, too_few = (middle, too_few) if self._at(middle) >= wanted else (enough, middle)
        return enough

    def _at(self, size: int) -> float:
        count = min(STUDIES, _MOST_ROWS // size)
        cohorts = self._population.studies(count, size, {self._asked.condition: self._difference}, self._sd)
        try:
            self.powers[size] = power_at(cohorts, self._tested, self._asked)
        except InputError:  # too few to analyse
            return 0.0
        return self.powers[size]


def _contrast(design: Design, text: str | None) -> Contrast:
    asked = Contrast.parse(text, list(design.conditions)) if text else design.contrasts[0]
    if asked not in design.contrasts:
        raise InputError(f"The design does not test {asked}. It has: {'; '.join(map(str, design.contrasts))}.")
    return asked


def _spread(outcome: Outcome, pilot: Path | None, workers: Workers) -> tuple[Spread, list[str]]:
    """Return it with the names of the figures that are not from a pilot."""
    is_like_speed = outcome.unit in ("m/s", "s") and outcome.measure != "reaction_time_s"
    usual = OF_ALPHA if outcome.band else OF_SPEED if is_like_speed else None
    if pilot:
        from labctl.study.analysis.pilot import spread_in  # which loads all that reads sessions

        return spread_in(Study(pilot), outcome, usual, workers)
    if usual is None:
        raise InputError(f"labctl does not know how much {outcome} varies. Give a study that measured it, as --pilot.")
    return usual, ["person", "day", "drift", "trial"]


def _in_units(share: float, outcome: Outcome, spread: Spread) -> float:
    if not -1 < share <= 3:
        raise InputError(f"An effect is a share, so 10 % is written 0.1, and {share:g} is not likely to be meant.")
    if outcome.unit == "deg":
        raise InputError("A share of an angle means nothing. Give --difference, in degrees.")
    return 10 * math.log10(1 + share) if outcome.band else share * abs(spread.mean)
