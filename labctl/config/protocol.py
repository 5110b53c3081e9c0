"""A protocol: what happens to the participant."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field

from labctl.config.base import Label, Location, Names, Settings, mistakes, rule
from labctl.config.quantities import Current, Delay, Frequency, Length
from labctl.config.roles import EEG
from labctl.config.step_kinds import AnyStep
from labctl.config.steps import Block, Predict, Rest
from labctl.errors import InputError, matching, suggest
from labctl.tasks.reach.settings import Task

_WIDEST_ELECTRODE_M = 0.15


class Condition(Settings):
    """A sine current. A sham may also be written ``none``."""

    frequency: Frequency | None = None
    """Required unless the amplitude is zero."""
    amplitude: Current
    """Peak-to-peak (`mApp`, `uApp`) or peak (`mApeak`)."""
    fade: bool = False
    """Ramp up and straight down again, then stay off: a sham that is felt."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"amplitude": "0 mApp"} if str(data).lower() == "none" else data

    @rule
    def _has_frequency(self) -> Self:
        if self.amplitude and self.frequency is None:
            raise InputError("Give a 'frequency', such as '70 Hz'. labctl does not deliver direct current.")
        return self

    def __str__(self) -> str:
        if not self.amplitude:
            return "no current"
        return f"{self.amplitude:g} mApp at {self.frequency:g} Hz" + ", ramped up and down" * self.fade


class Conditions(Settings):
    """The two conditions of the crossover."""

    real: Condition
    """The treatment."""
    sham: Condition
    """A tiny current, `none`, or one with `fade: true`."""

    @rule
    def _real_is_real(self) -> Self:
        if not self.real.amplitude or self.real.fade:
            raise mistakes([(("real",), "The real condition needs an amplitude above zero, and no 'fade'.")])
        return self


class Electrodes(Settings):
    """The montage, for a right-handed participant."""

    centre: str
    """The electrode that carries the whole current."""
    returns: Annotated[Names, Field(min_length=1)]
    """The electrodes that share its return."""
    diameter: Length
    """Of the smallest electrode."""

    @rule
    def _could_be_on_a_head(self) -> Self:
        if self.diameter > _WIDEST_ELECTRODE_M:  # it would get any current past the limit on its density
            raise mistakes([(("diameter",), "No electrode is over 15 cm wide. Check the unit.")])
        if matching(self.centre, self.returns):
            raise mistakes([(("returns",), f"'{self.centre}' is the centre, so it cannot also be a return.")])
        return self

    @property
    def area_cm2(self) -> float:
        return math.pi * (self.diameter * 100 / 2) ** 2


class Stimulation(Settings):
    """What is delivered in blocks marked A or B."""

    conditions: Conditions
    """`real` and `sham`."""
    ramp: Delay
    """Each of the ramps up and down. They lie inside the block's duration."""
    electrodes: Electrodes
    """Where, and how large."""
    blinded: bool = True
    """Hide the condition and the prediction from the operator."""


class Protocol(Settings):
    """A whole session."""

    name: Label
    """Names the session's folder. Letters and digits."""
    description: str = ""
    """For people."""
    requires: Names = ()
    """Sessions that the participant must have finished first."""
    rehearsal_only: bool = False
    """Refuse to run on anything but the simulator."""
    task: Task = Field(default_factory=Task)
    """The reaching trial, in each block that does not say otherwise."""
    stimulation: Stimulation | None = None
    """Needed if a block is stimulated."""
    steps: Annotated[tuple[AnyStep, ...], Field(min_length=1, max_length=1000)]
    """Run in order."""

    @property
    def blinded(self) -> bool:
        return bool(self.stimulation and self.stimulation.blinded)

    @property
    def stimulated_blocks(self) -> dict[int, tuple[str, float]]:
        """The label and duration of each stimulated block, by step index."""
        return {
            index: (step.stimulation, step.duration)
            for index, step in enumerate(self.steps)
            if isinstance(step, Block) and step.stimulation and step.duration
        }

    @property
    def needs(self) -> dict[str, int]:
        """The streams that steps read, each with the index of the first that does."""
        first_reader: dict[str, int] = {}
        for index, step in enumerate(self.steps):
            needs = (step.needs,) if isinstance(step.needs, str) else step.needs  # as ("tracker") is
            for stream in (EEG, *needs) if step.reads_eeg else needs:
                first_reader.setdefault(stream, index)
        return first_reader

    def rest_read_by(self, index: int, step: Predict) -> int | None:
        """Return the index of the rest that the predict step at `index` reads: its own, if it waits."""
        if step.policy == "wait":
            return index
        earlier = enumerate(self.steps[:index])
        return next((i for i, s in earlier if isinstance(s, Rest) and step.rest in (None, s.name)), None)

    @rule
    def _steps_fit_together(self) -> Self:
        found = [
            (("steps", index, self.steps[index].kind, *where), message)
            for index in range(len(self.steps))
            for where, message in self._objections(index)
        ]
        if found:
            raise mistakes(found)
        return self

    def _objections(self, index: int) -> Iterator[tuple[Location, str]]:
        step, earlier = self.steps[index], self.steps[:index]
        if step.name and step.name in [other.name for other in earlier]:
            yield ("name",), f"The name '{step.name}' is used twice."
        yield from step.objections(earlier, self.task)
        if isinstance(step, Block) and step.stimulation:
            if not self.stimulation:
                yield ("stimulation",), "Add a 'stimulation' section with conditions, ramp and electrodes."
            elif (step.duration or 0) <= 2 * self.stimulation.ramp:
                yield ("duration",), f"The block must outlast its two ramps of {self.stimulation.ramp:g} s."
        if isinstance(step, Predict):
            rest = self.rest_read_by(index, step)
            others = [self.rest_read_by(i, s) for i, s in enumerate(earlier) if isinstance(s, Predict)]
            if rest is None:
                names = [other.name for other in earlier if isinstance(other, Rest) and other.name]
                advice = suggest(step.rest, names) if step.rest and names else "Add or name one."
                yield ("rest",), f"No such rest comes before this step. {advice}"
            elif rest in others:
                yield ("rest",), "An earlier predict step already reads that rest. Name another."
            if step.policy != "observe" and any(block < index for block in self.stimulated_blocks):
                yield ("policy",), f"Policy '{step.policy}' must come before the first stimulated block."
