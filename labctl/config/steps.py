"""The steps that belong to no task, as they are written. What they do is in `labctl.session.steps`."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from labctl.config.base import Location, Names, Settings, mistakes, rule, unless_given
from labctl.config.conditions import MIXED, BlockLabel
from labctl.config.quantities import TIME, Band, Duration
from labctl.config.roles import EEG
from labctl.config.trains import Trains
from labctl.errors import InputError, suggest

READING_S = 5.0
"""To read the instruction and follow it, before a rest begins."""


class Step(Settings):
    """One step. A lab's own kind subclasses this and adds a ``run(self, session)`` generator."""

    kind: ClassVar[str]
    short_form: ClassVar[str] = "duration"
    reads_eeg: ClassVar[bool] = True
    """If so, it needs the EEG, and does not begin until the amplifier has recovered from any current."""
    needs: ClassVar[tuple[str, ...]] = ()
    """Other streams that it reads: `tracker`, or the name of one that the rig records."""
    scenes: ClassVar[tuple[str, ...] | None] = None
    """The kinds of scene that can release a train. With None, any is taken on trust."""

    name: str | None = None
    """Names the step in tables, and to other steps."""
    stimulation: BlockLabel | None = unless_given()
    """A, B and so on are the conditions, in the participant's allocated order. `mixed` changes with each train."""
    trains: Trains | None = unless_given()
    """Stimulate in trains, and not throughout."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {cls.short_form: data} if isinstance(data, str) and cls.short_form in cls.model_fields else data

    @rule
    def _can_be_stimulated(self) -> Self:
        trains = self.trains
        if trains and not self.stimulation:
            raise mistakes([(("trains",), "Say which condition the trains have, as with 'stimulation: A'.")])
        if self.stimulation == MIXED and not trains:
            raise mistakes([(("stimulation",), "A mixed block needs 'trains', with each of which it changes.")])
        if trains and trains.at and self.scenes is not None and trains.at not in self.scenes:
            advice = suggest(trains.at, self.scenes) if self.scenes else "Use 'every'."
            raise mistakes([(("trains", "at"), f"This step has no scene '{trains.at}'. {advice}")])
        if self.stimulation and not self.fixed_duration and not (trains and trains.at and self.most_trains):
            in_place = " in place of 'trials'" * ("trials" in type(self).model_fields)
            raise InputError(f"A stimulated block needs a 'duration'{in_place}, to fix its dose.")
        if trains and not self.most_trains:
            raise mistakes([(("trains", "length"), "Not even one train fits into this step.")])
        return self

    @property
    def fixed_duration(self) -> float | None:
        return getattr(self, "duration", None)

    @property
    def is_locked(self) -> bool:
        return bool(self.trains and self.trains.locked)

    @property
    def most_trains(self) -> int:
        trials = getattr(self, "trials", None)
        return self.trains.most(duration=self.fixed_duration, trials=trials) if self.trains else 0

    @property
    def seconds_of_current(self) -> float:
        """The most that it can have, if it is stimulated."""
        return self.most_trains * self.trains.length if self.trains else self.fixed_duration or 0.0

    def seconds(self, task: Any) -> float:
        """Return how long the step is expected to take. `task` is the protocol's section of that name."""
        return self.fixed_duration or 0.0

    def summary(self) -> str:
        """Return a few words for the timetable."""
        return ""

    @property
    def details(self) -> str:
        """Its `summary`, and its stimulation."""
        stimulation = f"stimulation {self.stimulation}" if self.stimulation else ""
        trains = f"up to {self.most_trains} {self.trains}" if self.trains else ""
        return ", ".join(filter(None, [stimulation, trains, self.summary()]))

    def objections(self, earlier: Sequence[Step], task: Any) -> Iterator[tuple[Location, str]]:
        """Yield each reason why it cannot follow these steps, with the key that is to blame."""
        yield from ()

    @property
    def skippable(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.name})" if self.name else self.kind


class Block(Step):
    """A block of some task's trials, by count or by time."""

    reads_eeg = False

    trials: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """How many trials. Void trials are replaced."""
    duration: Duration | None = None
    """How long the block lasts, ramps included."""

    @rule
    def _count_or_time(self) -> Self:
        if (self.trials is None) == (self.duration is None):
            raise InputError("Give either 'trials' or 'duration'.")
        return self

    def summary(self) -> str:
        return f"{self.trials} trials" if self.trials else ""


class Rest(Step):
    """Resting EEG, with the eyes on a fixation cross or closed."""

    kind = "rest"
    scenes = ()

    duration: Annotated[Duration, Field(ge=2, le=3600)]
    """How long, from 2 s to 1 h."""
    eyes: Literal["open", "closed"] = unless_given("open")
    """`open` or `closed`. If they are closed, a tone sounds at the end."""
    closed_text: str = unless_given("Close your eyes, and keep them closed until you hear the tone.")
    """Shown for a rest with the eyes closed."""
    open_text: str = unless_given("")
    """Shown before the cross of a rest with the eyes open. By default the cross comes at once."""

    @property
    def instruction(self) -> str:
        return self.closed_text if self.eyes == "closed" else self.open_text

    @property
    def has_lead_in(self) -> bool:
        """Under current there is none, since the step must last as long as its dose."""
        return not self.stimulation and (self.eyes == "closed" or bool(self.open_text))

    def seconds(self, task: Any) -> float:
        return self.duration + (READING_S if self.has_lead_in else 0.0)

    @rule
    def _text_can_be_shown(self) -> Self:
        if self.open_text and (self.stimulation or self.eyes == "closed"):
            advice = "Put it in an 'instructions' step before this one."
            raise mistakes([(("open_text",), f"Only an unstimulated rest with the eyes open shows this. {advice}")])
        return self

    def summary(self) -> str:
        return "eyes closed" if self.eyes == "closed" else ""


class Break(Step):
    """Time off. Recording goes on."""

    kind = "break"
    scenes = ()
    reads_eeg = False

    duration: Duration
    """How long."""
    text: str = "Break"
    """Shown to the participant."""


class Predict(Step):
    """Predict from an earlier rest whether the participant will respond."""

    kind = "predict"
    reads_eeg = False  # policy 'wait' does, but it comes before any current
    needs = (EEG,)

    rest: str | None = None
    """The name of the rest to read; by default the first."""
    model: str | None = None
    """A model file, relative to the protocol. Without one, only the features are stored."""
    policy: Literal["observe", "gate", "wait"] = "observe"
    """`observe` stores the prediction. `gate` stimulates only predicted responders. `wait` is a gate that
    records a rest of its own, and predicts on a sliding window until the state is favourable."""
    band: Band | None = None
    """The frequencies whose power is measured. By default the model's, or 90-160 Hz."""
    channels: Annotated[Names, Field(min_length=1)] | None = None
    """Where it is measured. By default the model's, or CCP3h, CCP4h and Pz."""
    keep_mains: bool | None = None
    """Keep the bins within 1 Hz of mains harmonics. By default as the model, or false."""
    ica: bool | None = None
    """Clean with the participant's stored components. By default as the model, or false."""
    window: Annotated[Duration, Field(ge=2, le=600)] = 60.0
    """For `wait`: how much EEG each look reads."""
    every: Annotated[Duration, Field(ge=1)] = 10.0
    """For `wait`: the time between looks."""
    timeout: Duration = 600.0
    """For `wait`: when to give up. The blocks then run without current."""
    threshold: Annotated[float, Field(ge=0.5, le=1)] | None = None
    """For `wait`: the probability of responding that counts as favourable. By default 0.8. It is 0.95 for a
    model from `train --thesis` or from before 0.3.0, whose probabilities are too sure."""
    looks: Annotated[int, Field(ge=1)] = 6
    """For `wait`: how many looks in a row must be favourable."""

    def seconds(self, task: Any) -> float:
        return self.timeout if self.policy == "wait" else 0.0

    @rule
    def _fits_its_policy(self) -> Self:
        if self.policy == "wait" and self.rest:
            raise mistakes([(("rest",), "Policy 'wait' records its own rest. Remove 'rest'.")])
        if self.policy == "wait" and self.timeout < (least := self.window + (self.looks - 1) * self.every):
            raise mistakes([(("timeout",), f"The window and {self.looks} looks take {least:g} s. Allow longer.")])
        if self.policy != "observe" and not self.model:
            raise mistakes([(("policy",), f"Policy '{self.policy}' needs a 'model'.")])
        return self

    def summary(self) -> str:
        return f"{self.policy}, {self.model or 'no model'}"


class Feedback(Step):
    """Show the participant their own relative gamma power. The display freezes while muscle activity is high."""

    kind = "feedback"

    duration: Annotated[Duration, Field(ge=15)]
    """How long, at least 15 s. The first 10 clean seconds set the participant's starting level."""
    text: str = "Stay relaxed, and try to raise the bar."
    """Shown above the bar."""
    band: Band | None = None
    """The frequencies whose power is shown. By default 90-160 Hz."""
    channels: Annotated[Names, Field(min_length=1)] | None = None
    """Where it is measured. By default CCP3h, CCP4h and Pz."""

    @rule
    def _has_no_current(self) -> Self:
        if self.stimulation:
            raise mistakes([(("stimulation",), "Real current would freeze the bar, and so tell the condition.")])
        return self


class Instructions(Step):
    """Show a text."""

    kind = "instructions"
    scenes = ()
    reads_eeg = False
    short_form = "text"

    text: str
    """What the participant reads, in any language."""
    duration: Duration | None = None
    """Without it, the text stays until the operator continues."""


class Question(Settings):
    """One item of a questionnaire."""

    id: str
    """Names the answer in tables."""
    text: str
    """The question."""
    choices: Names = ()
    """The allowed answers. Without them, any text is an answer."""
    ask: Literal["participant", "operator"] = "participant"
    """`participant` or `operator`. The participant answers on their own screen, and the operator can answer any."""
    end_if: Names = ()
    """For screening: answers that end the session, and exclude the participant from the study."""

    @rule
    def _ending_answers_are_choices(self) -> Self:
        if stray := [answer for answer in self.end_if if answer not in self.choices]:
            raise mistakes([(("end_if",), f"'{stray[0]}' is not one of this question's 'choices'.")])
        return self


class Questionnaire(Step):
    """Questions for the participant or the operator."""

    kind = "questionnaire"
    reads_eeg = False

    questions: Annotated[tuple[Question, ...], Field(min_length=1)]
    """Asked in order."""

    @rule
    def _distinct_ids(self) -> Self:
        ids = [question.id for question in self.questions]
        for index, name in enumerate(ids):
            if name in ids[:index]:
                raise mistakes([(("questions", index, "id"), f"The id '{name}' is used twice.")])
        return self

    @property
    def skippable(self) -> bool:
        return not any(question.end_if for question in self.questions)

    def summary(self) -> str:
        return f"{len(self.questions)} questions"


class MissingStep(Step):
    """In a stored session, a lab's own step whose package is gone, or no longer takes these settings."""

    stored_kind: str
    settings: dict[str, Any]

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.stored_kind

    @property
    def fixed_duration(self) -> float | None:
        duration = self.settings.get("duration")
        return TIME.parse(duration) if self.stimulation and isinstance(duration, str) else duration

    @property
    def most_trains(self) -> int:
        return self.trains.most(duration=self.fixed_duration, trials=self.settings.get("trials")) if self.trains else 0

    def seconds(self, task: Any) -> float:
        return self.seconds_of_current if self.stimulation else 0.0
