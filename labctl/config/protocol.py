"""A protocol: what happens to the participant."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from labctl.config.base import Label, Location, Names, Settings, mistakes, rule, unless_given
from labctl.config.conditions import LABELS, MIXED, Allocated, Conditions, Peak, is_sham
from labctl.config.electrodes import Electrodes
from labctl.config.quantities import Delay
from labctl.config.rhythm import SHORTEST_REST_S, Rhythm
from labctl.config.roles import EEG
from labctl.config.step_kinds import AnyStep
from labctl.config.steps import Predict, Rest, Step
from labctl.config.texts import Texts
from labctl.config.trains import USUAL_PAUSE_S
from labctl.errors import suggest
from labctl.tasks.reach.settings import Task


class Stimulation(Settings):
    """What is delivered in the steps that are marked A, B and so on."""

    conditions: Conditions = {}
    """Up to 26, each under a name of your choice. A study's `design.yaml` may give them instead."""
    allocation: Allocated = unless_given("crossover")
    """In a `crossover` everyone has each condition. In `parallel` groups they have one, as block A."""
    ramp: Delay
    """How long the current takes to rise, and to fall. Both ramps lie inside the block's duration."""
    electrodes: Electrodes
    """Where the stimulation electrodes are, and how large."""
    blinded: bool = True
    """Hide the condition and the prediction from the operator."""
    rhythm: Rhythm | None = unless_given()
    """Needed if trains are locked."""

    @property
    def labels(self) -> str:
        """The letters that each participant's conditions have."""
        return LABELS[: 1 if self.allocation == "parallel" else len(self.conditions)]

    @property
    def peaks(self) -> dict[str, Peak]:
        """The own frequencies that its conditions need, by their keys."""
        frequencies = (condition.frequency for condition in self.conditions.values() if condition.amplitude)
        return {own.key: own for own in frequencies if isinstance(own, Peak)}

    def tuned(self, frequencies: Mapping[str, float]) -> Self:
        """Return it with a person's own frequencies filled in."""
        conditions = {name: condition.tuned(frequencies) for name, condition in self.conditions.items()}
        return self.model_copy(update={"conditions": conditions})

    def ramp_in(self, step: Step) -> float:
        return step.trains.ramp if step.trains and step.trains.ramp is not None else self.ramp


class Protocol(Settings):
    """A whole session."""

    name: Label
    """Names the session's folder. Letters and digits."""
    description: str = ""
    """Any text, for whoever reads the file."""
    requires: Names = ()
    """Sessions that the participant must have finished first."""
    rehearsal_only: bool = False
    """Refuse to run on anything but the simulator."""
    task: Task = Field(default_factory=Task)
    """The reaching trial, in each block that does not say otherwise."""
    texts: Texts = Field(default_factory=Texts)
    """What the participant reads in pauses, after failed trials and so on."""
    stimulation: Stimulation | None = None
    """Needed if a block is stimulated."""
    kept_peaks: SkipJsonSchema[tuple[Peak, ...]] = unless_given(())
    """Filled in from a study's design: those that this session measures for later ones."""
    steps: Annotated[tuple[AnyStep, ...], Field(min_length=1, max_length=1000)]
    """What happens, in order."""

    @property
    def blinded(self) -> bool:
        return bool(self.stimulation and self.stimulation.blinded)

    @property
    def stimulated_blocks(self) -> dict[int, tuple[str, float]]:
        """The label of each stimulated step, and the most seconds of current that it has, by its index."""
        return {
            index: (step.stimulation, step.seconds_of_current)
            for index, step in enumerate(self.steps)
            if step.stimulation
        }

    @property
    def stimulated_steps(self) -> list[Step]:
        return [step for step in self.steps if step.stimulation]

    @property
    def rhythm(self) -> Rhythm | None:
        """The one that its trains are locked to, if any are."""
        return self.stimulation.rhythm if self.stimulation and any(step.is_locked for step in self.steps) else None

    def hides_dose_of(self, index: int) -> bool:
        """An amplifier that is slow to recover lets fewer locked trains come under real current than under a sham."""
        return self.blinded and self.steps[index].is_locked

    @property
    def all_stimulation(self) -> tuple[object, ...]:
        """All that decides the current, for comparing."""
        steps = [(step.trains, step.fixed_duration) for step in self.stimulated_steps]
        return self.stimulation, self.stimulated_blocks, steps

    @property
    def peaks(self) -> dict[str, Peak]:
        """The own frequencies that it uses or measures, by their keys."""
        return {own.key: own for own in self.kept_peaks} | (self.stimulation.peaks if self.stimulation else {})

    @property
    def closes_eyes(self) -> bool:
        return any(isinstance(step, Rest) and step.eyes == "closed" for step in self.steps)

    @property
    def measured_rests(self) -> dict[int, Rest]:
        """Those without stimulation, by index. Under current there is no EEG to speak of."""
        steps = enumerate(self.steps)
        return {index: step for index, step in steps if isinstance(step, Rest) and not step.stimulation}

    @property
    def rests_before_current(self) -> list[str]:
        """The names of those that can give an own frequency."""
        first_block = min(self.stimulated_blocks, default=len(self.steps))
        return [rest.name for index, rest in self.measured_rests.items() if index < first_block and rest.name]

    @property
    def needs(self) -> dict[str, int]:
        """The streams that steps read, each with the index of the first that does."""
        first_reader: dict[str, int] = {}
        for index, step in enumerate(self.steps):
            needs = (step.needs,) if isinstance(step.needs, str) else step.needs  # as ("tracker") is
            for stream in (EEG, *needs) if step.reads_eeg else needs:
                first_reader.setdefault(stream, index)
            if step.is_locked and (rhythm := self.rhythm):
                first_reader.setdefault(rhythm.stream, index)
        return first_reader

    def rest_read_by(self, index: int, step: Predict) -> int | None:
        """Return the index of the rest that the predict step at `index` reads: its own, if it waits."""
        if step.policy == "wait":
            return index
        return next(
            (i for i, rest in self.measured_rests.items() if i < index and step.rest in (None, rest.name)), None
        )

    @rule
    def _steps_fit_together(self) -> Self:
        found = [
            (("steps", index, self.steps[index].kind, *where), message)
            for index in range(len(self.steps))
            for where, message in self._objections(index)
        ]
        found += self._peak_objections()
        found += self._rhythm_objections()
        if found:
            raise mistakes(found)
        return self

    def _objections(self, index: int) -> Iterator[tuple[Location, str]]:
        step, earlier = self.steps[index], self.steps[:index]
        if step.name and step.name in [other.name for other in earlier]:
            yield ("name",), f"The name '{step.name}' is used twice."
        yield from step.objections(earlier, self.task)
        if step.stimulation:
            yield from self._stimulation_objections(step)
        if isinstance(step, Predict):
            rest = self.rest_read_by(index, step)
            others = [self.rest_read_by(i, s) for i, s in enumerate(earlier) if isinstance(s, Predict)]
            if rest is None:
                names = [other.name for i, other in self.measured_rests.items() if i < index and other.name]
                advice = suggest(step.rest, names) if step.rest and names else "Add or name one."
                yield ("rest",), f"No such rest comes before this step. {advice}"
            elif rest in others:
                yield ("rest",), "An earlier predict step already reads that rest. Name another."
            if step.policy != "observe" and any(block < index for block in self.stimulated_blocks):
                yield ("policy",), f"Policy '{step.policy}' must come before the first stimulated block."

    def _stimulation_objections(self, step: Step) -> Iterator[tuple[Location, str]]:
        stimulation = self.stimulation
        if not stimulation:
            yield ("stimulation",), "Add a 'stimulation' section with conditions, ramp and electrodes."
            return
        if step.is_locked and not stimulation.rhythm:
            yield ("trains", "locked"), "Give 'stimulation' a 'rhythm', with its band, channel and rest."
        if self.rhythm and not step.is_locked:
            advice = (
                "Give it 'trains' with 'locked: true'. For trains at no phase, add a condition with 'phase: random'."
            )
            yield ("stimulation",), f"This step is not locked, so it would ignore its condition's phase. {advice}"
        ramp = stimulation.ramp_in(step)
        if step.trains and step.trains.length <= 2 * ramp:
            yield ("trains", "length"), f"A train must outlast its two ramps of {ramp:g} s. Give it a shorter 'ramp'."
        elif not step.trains and step.seconds_of_current <= 2 * ramp:
            yield ("duration",), f"The block must outlast its two ramps of {ramp:g} s."
        if step.stimulation == MIXED and step.trains and step.trains.least_pause < USUAL_PAUSE_S:
            yield ("trains",), f"Changing the condition takes a 'pause' of at least {USUAL_PAUSE_S:g} s."
        if stimulation.allocation == "parallel" and step.stimulation != "A":
            yield ("stimulation",), "In parallel groups everyone has one condition, so every block is A."
        elif stimulation.conditions and step.stimulation not in (*stimulation.labels, MIXED):
            count, labels = len(stimulation.conditions), ", ".join(stimulation.labels)
            yield ("stimulation",), f"There are {count} conditions, so the blocks are {labels}."

    def _peak_objections(self) -> Iterator[tuple[Location, str]]:
        """A frequency that is kept may come from an earlier session."""
        if not self.stimulated_blocks:
            return
        names = self.rests_before_current
        for own in self.peaks.values():
            if own.rest not in names and not own.keep:
                advice = suggest(own.rest, names) if names else "Add or name one."
                yield ("stimulation",), f"No rest named '{own.rest}' comes before the first stimulation. {advice}"

    def _rhythm_objections(self) -> Iterator[tuple[Location, str]]:
        """A phase that nothing is locked to would be dropped without a word, and one that is left out be guessed."""
        if not self.stimulation or not self.stimulated_blocks:
            return
        is_locked = any(step.is_locked for step in self.steps)
        for name, condition in self.stimulation.conditions.items():
            where = "stimulation", "conditions", name
            if condition.phase is not None and not is_locked:
                yield where, f"'{name}' has a 'phase', but no step has trains with 'locked: true'."
            if condition.phase is None and is_locked and condition.amplitude and not is_sham(name):
                yield where, f"The trains are locked, so give '{name}' a 'phase': '0 deg', '180 deg' or 'random'."
        if not (rhythm := self.stimulation.rhythm):
            return
        names = self.rests_before_current
        lengths = {rest.name: rest.duration for rest in self.measured_rests.values()}
        if not is_locked:
            yield ("stimulation", "rhythm"), "No step has trains with 'locked: true', so nothing would follow it."
        elif rhythm.rest not in names:
            advice = suggest(rhythm.rest, names) if names else "Add or name one."
            lack = f"No rest named '{rhythm.rest}' comes before the first stimulation."
            yield ("stimulation", "rhythm", "rest"), f"{lack} {advice}"
        elif lengths[rhythm.rest] < SHORTEST_REST_S:
            yield ("stimulation", "rhythm", "rest"), f"That rest must last {SHORTEST_REST_S:g} s or more."
