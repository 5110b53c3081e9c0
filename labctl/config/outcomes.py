"""A study's outcome, and the steps of its sessions that give it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, Self

from labctl.config.base import Names, Settings, mistakes, rule
from labctl.config.conditions import MIXED
from labctl.config.protocol import Protocol
from labctl.config.quantities import Band
from labctl.config.step_kinds import BUILT_IN
from labctl.config.steps import Step
from labctl.errors import InputError, suggest
from labctl.tasks.reach.settings import BEFORE_THE_REACH, MEASURES, Reach

MIN_TRIALS = 5
_LOWEST_HZ = 3.0  # rests are high-passed there


class Outcome(Settings):
    """A measure of each trial, or the change in a band's power from the rest before stimulation to the rest after."""

    measure: str | None = None
    """A column of `trials.tsv`, such as `mean_speed_m_s`."""
    logged: str | None = None
    """If the measure is of a lab's own task: the name that its trials are logged under."""
    blocks: Names = ()
    """The steps whose trials count. By default the stimulated block, or else the first block after it."""
    band: Band | None = None
    """Such as `8-12 Hz`."""
    channels: Names = ()
    """Where the band is measured. Their changes in dB are averaged."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"measure": data} if isinstance(data, str) else data

    @rule
    def _is_one_thing(self) -> Self:
        of_trials, of_rests = self.measure or self.logged or self.blocks, self.band or self.channels
        if (of_trials and of_rests) or not (self.measure or (self.band and self.channels)):
            raise InputError("Give a 'measure' of each trial, such as mean_speed_m_s, or a 'band' and its 'channels'.")
        if self.measure and not self.logged and self.measure not in MEASURES:
            raise InputError(f"No trial measures '{self.measure}'. {suggest(self.measure, MEASURES)}")
        if self.band and not _LOWEST_HZ <= self.band[0] <= self.band[1] - 1:
            raise mistakes([(("band",), "Give a range that is at least 1 Hz wide, from 3 Hz up: '8-12 Hz'.")])
        return self

    @property
    def unit(self) -> str:
        return "dB" if self.band else "" if self.logged else MEASURES[self.measure or ""]

    def __str__(self) -> str:
        if self.band:
            return f"the change in {self.band[0]:g}-{self.band[1]:g} Hz power at {', '.join(self.channels)}"
        return f"{self.measure}" + (f" in {', '.join(self.blocks)}" if self.blocks else "")

    def is_measured_in(self, step: Step) -> bool:
        if self.band:
            return step.kind == "rest" and not step.stimulation
        return step.kind not in BUILT_IN if self.logged else step.kind == Reach.kind


SPEED = Outcome(measure="mean_speed_m_s")


class Place(NamedTuple):
    session: str
    step: int


@dataclass
class Reading:
    """Where one of a participant's conditions gets its value.

    That is the mean in the steps that are `measured`, less that in any `subtracted`. A `baseline` comes before them.
    """

    stimulated: list[Place] = field(default_factory=list)
    measured: list[Place] = field(default_factory=list)
    subtracted: list[Place] = field(default_factory=list)
    baseline: Place | None = None


def readings(protocols: Sequence[Protocol], outcome: Outcome) -> dict[str, Reading]:
    """Return one for each label in these sessions, or raise `InputError` if they cannot give the outcome."""
    found: dict[str, Reading] = {}
    before_any_current: Place | None = None
    for protocol in protocols:
        for label, own in _runs(protocol, outcome):
            is_parallel = protocol.stimulation and protocol.stimulation.allocation == "parallel"
            baseline = own.baseline or (before_any_current if is_parallel else None)
            # Later baselines of a condition may be its own after-effect.
            whole = found.setdefault(label, Reading(baseline=baseline))
            whole.stimulated += own.stimulated
            whole.measured += own.measured
            whole.subtracted += own.subtracted
        if not found and (steps := _measurable(protocol, outcome, 0, len(protocol.steps))):
            before_any_current = Place(protocol.name, steps[-1])
    if MIXED in found and len(found) > 1:
        raise InputError("Mixed blocks cannot be analysed together with blocks A, B and so on.")
    return found


def _runs(protocol: Protocol, outcome: Outcome) -> Iterator[tuple[str, Reading]]:
    """Yield each run of successive blocks with one label."""
    labels = {index: label for index, (label, _) in protocol.stimulated_blocks.items()}
    runs = [list(blocks) for _, blocks in groupby(labels, labels.__getitem__)]
    free_from = 0
    for number, blocks in enumerate(runs):
        next_run = runs[number + 1][0] if number + 1 < len(runs) else len(protocol.steps)
        where = f"Step {blocks[0] + 1} of '{protocol.name}'"
        before = _measurable(protocol, outcome, free_from, blocks[0])[-1:]
        measured = _measured(protocol, outcome, blocks, next_run, where)
        if outcome.band and not before:
            raise InputError(f"{where} needs a rest of its own before it, for {outcome}.")
        free_from = max(blocks[-1], measured[-1]) + 1
        stimulated, values, baseline = (
            [Place(protocol.name, i) for i in steps] for steps in (blocks, measured, before)
        )
        is_mixed = labels[blocks[0]] == MIXED  # its conditions share any baseline, which therefore cancels
        own_baseline = baseline[0] if baseline and not is_mixed else None
        yield labels[blocks[0]], Reading(stimulated, values, baseline if outcome.band else [], own_baseline)


def _measurable(protocol: Protocol, outcome: Outcome, start: int, stop: int) -> list[int]:
    return [index for index in range(start, stop) if outcome.is_measured_in(protocol.steps[index])]


def _measured(protocol: Protocol, outcome: Outcome, blocks: list[int], next_run: int, where: str) -> list[int]:
    steps = protocol.steps
    after = _measurable(protocol, outcome, blocks[-1] + 1, next_run)[:1]
    during = [index for index in blocks if outcome.is_measured_in(steps[index])]
    if steps[blocks[0]].stimulation == MIXED:
        trains = [steps[index].trains for index in blocks]
        each_trial_has_one = during == blocks and all(one and one.at in BEFORE_THE_REACH for one in trains)
        if outcome.logged or outcome.blocks or not each_trial_has_one:
            scenes = ", ".join(BEFORE_THE_REACH)
            raise InputError(f"{where} is mixed. So the outcome must be of its own reaches, with trains at: {scenes}.")
    if outcome.blocks:
        possible = _measurable(protocol, outcome, blocks[0], next_run)
        measured = [index for index in possible if steps[index].name in outcome.blocks]
    else:
        measured = during or after
    if not measured:
        lack = "a rest after it" if outcome.band else "a block of trials, in it or after it"
        raise InputError(f"{where} needs {lack}, for {outcome}.")
    counts = [getattr(steps[index], "trials", None) for index in measured]
    if all(counts) and sum(filter(None, counts)) < MIN_TRIALS:
        raise InputError(f"{where} has too few trials for {outcome}: at least {MIN_TRIALS} are needed.")
    return measured
