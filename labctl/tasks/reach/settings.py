"""The reaching task as a protocol describes it: its trial, and its three kinds of step."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError

from labctl.config.base import STORED, Location, Settings, mistakes, rule, unless_given
from labctl.config.quantities import Angle, Delay, Duration, DurationRange, Frequency, Length
from labctl.config.roles import TRACKER
from labctl.config.steps import Block, Step
from labctl.config.wording import findings, in_words
from labctl.errors import InputError

HOLD_TEXT = "Rest your hand beside your leg and keep it still."
EXPLORE_TEXT = "Move your arm in wide, comfortable circles."
BEFORE_THE_REACH = "baseline", "planning", "go"
IN_A_TRIAL = (*BEFORE_THE_REACH, "score", "failure")
"""The kinds of a trial's scenes."""
MEASURES = {
    "mean_speed_m_s": "m/s",
    "movement_speed_m_s": "m/s",
    "peak_speed_m_s": "m/s",
    "reaction_time_s": "s",
    "duration_s": "s",
    "path_length_m": "m",
    "narj": "m",
    "movement_narj": "m",
    "sparc": "",
    "score": "",
    "hand_angle_deg": "deg",
    "direction_error_deg": "deg",
}
"""What a trial measures, with the unit."""
_FARTHEST_TARGET_M = 1.0


class Targets(Settings):
    """Fixed targets on a level circle round home. Each round shows each of them once, in a random order."""

    distance: Length
    """From home to each target."""
    count: Annotated[int, Field(ge=1, le=72)] | None = None
    """So many, evenly spaced. The first is straight ahead."""
    angles: Annotated[tuple[Angle, ...], Field(max_length=72)] | None = None
    """Or these. Seen from above, 0 deg is to the right and 90 deg is straight ahead."""

    @rule
    def _count_or_angles(self) -> Self:
        if bool(self.count) == bool(self.angles):
            raise InputError("Give either 'count' or 'angles'.")
        if self.distance > _FARTHEST_TARGET_M:
            raise mistakes([(("distance",), "Nobody reaches further than 1 m. Check the unit.")])
        return self

    @property
    def directions(self) -> tuple[float, ...]:
        count = self.count or 0
        return self.angles or tuple((90 + 360 * place / count) % 360 for place in range(count))


def _none_if_random(value: Any) -> Any:
    if isinstance(value, str) and value != "random":
        raise InputError("Write 'random', or fixed targets like {count: 8, distance: 10 cm}.")
    return None if value == "random" else value


class Task(Settings):
    """Times and distances of a reaching trial. Distances are between centres."""

    countdown: Annotated[Delay, Field(le=10)] = 3.0
    """Shown before a block's first trial, and after each pause. At most 10 s. It is not part of the block's time."""
    baseline: Delay = 5.0
    """Waiting, before the target appears."""
    planning: DurationRange = (2.5, 4.0)
    """The target is yellow for a time drawn from this range."""
    go: Duration = 10.0
    """The time allowed for the reach."""
    feedback: Delay = 2.0
    """How long the score or failure screen shows."""
    hold_radius: Length = 0.04
    """Moving further than this while planning fails the trial."""
    target_radius: Length = 0.035
    """The target is reached within this distance."""
    home_radius: Length = 0.01
    """The hand is home within this distance."""
    min_distance: Length = 0.15
    """No random target is nearer to home."""
    targets: Annotated[
        Targets | None, BeforeValidator(_none_if_random, json_schema_input_type=Targets | Literal["random"] | None)
    ] = None
    """Fixed targets. By default they are `random`, within the participant's reach."""
    rotation: Annotated[Angle, Field(ge=-180, le=180)] = 0.0
    """The cursor is turned round home by this much: anticlockwise, seen from above."""
    cursor: bool = True
    """Without it, a reach ends when the hand is as far out as the target, in whichever direction."""
    no_cursor_every: Annotated[int, Field(ge=2)] | None = None
    """With 5, every fifth trial has no cursor."""
    max_gap: Duration = 0.05
    """Longer losses of the hand void the trial."""
    smoothing: Annotated[Frequency, Field(le=100)] = 6.0
    """Cut-off of the low-pass filter applied before differentiating."""
    padding: Delay = 0.5
    """Data taken from beyond each end of the reach, for that filter."""
    score_by: Literal["narj", "movement_narj"] = "narj"
    """The jerkiness (normalised average rectified jerk, NARJ) that the score shows. `narj` runs from the go cue, so it
    mostly rewards a quick start. `movement_narj` runs from when the hand moves."""
    best_narj: Annotated[float, Field(gt=0)] = 3.0
    """The NARJ that scores 100. With `movement_narj`, it is 1 unless given."""
    worst_narj: Annotated[float, Field(gt=0)] = 100.0
    """The NARJ that scores 0. With `movement_narj`, it is 20 unless given."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Without the reaction time NARJ is several times smaller, so the usual scale would give nearly all 100."""
        if isinstance(data, dict) and data.get("score_by") == "movement_narj":
            return {"best_narj": 1.0, "worst_narj": 20.0} | data
        return data

    @rule
    def _consistent(self) -> Self:
        if self.best_narj >= self.worst_narj:
            raise InputError("'best_narj' must be less than 'worst_narj'.")
        key, nearest = (
            ("targets.distance", self.targets.distance) if self.targets else ("min_distance", self.min_distance)
        )
        if nearest <= (radii := self.hold_radius + self.target_radius + self.home_radius):
            which = f"'hold_radius', 'target_radius' and 'home_radius' make {radii * 100:g} cm"
            raise InputError(f"'{key}' must exceed the three radii together, or no reach is needed: {which}.")
        if self.rotation and not self.targets:
            problem = "A rotation needs fixed 'targets', as it could put a random one out of reach."
            raise mistakes([(("rotation",), problem)])
        return self

    @property
    def flat(self) -> bool:
        """Fixed targets are shown from above, where nobody could see their hand's height."""
        return self.targets is not None

    @property
    def typical_trial(self) -> float:
        """Seconds that a trial takes if the reach and the return take one each."""
        return self.baseline + sum(self.planning) / 2 + self.padding + self.feedback + 2.0


class Calibrate(Step):
    """Find the hand's home position, then the space that it reaches in comfort."""

    kind = "calibrate"
    reads_eeg = False
    needs = (TRACKER,)

    hold: Duration = 5.0
    """How long the hand rests at home. The second half is measured."""
    explore: Duration = 20.0
    """How long the participant moves about. It is left out if all targets are fixed."""
    hold_text: str = HOLD_TEXT
    """Shown during the hold."""
    explore_text: str = EXPLORE_TEXT
    """Shown while they move."""

    def seconds(self, task: Task) -> float:
        return self.hold if task.targets else self.hold + self.explore

    @property
    def skippable(self) -> bool:
        return False


class Reach(Block):
    """A block of reaching trials, by count or by time."""

    kind = "reach"
    scenes = IN_A_TRIAL
    needs = (TRACKER,)

    task: dict[str, Any] = {}
    """Keys of the protocol's `task` that have other values in this block. Any but `max_gap` may."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        for key in data.keys() & Task.model_fields.keys() if isinstance(data, dict) else ():
            raise mistakes([((key,), f"This is a key of the task. In a block, write 'task: {{{key}: ...}}'.")])
        return super().expand(data)

    def own_task(self, usual: Task) -> Task:
        """Return the settings of this block's trials."""
        return Task.model_validate(self._merged_with(usual), context=STORED) if self.task else usual

    def seconds(self, task: Task) -> float:
        return self.duration or (self.trials or 0) * self.own_task(task).typical_trial

    def summary(self) -> str:
        changes = [f"{key} {value}" if isinstance(value, str) else f"own {key}" for key, value in self.task.items()]
        return ", ".join(filter(None, [super().summary(), *changes]))

    def objections(self, earlier: Sequence[Step], task: Task) -> Iterator[tuple[Location, str]]:
        if not any(isinstance(step, Calibrate) for step in earlier):
            yield (), "Reaching needs a '- calibrate' step before it."
        if "max_gap" in self.task:  # the tracker is checked and watched by it
            yield ("task", "max_gap"), "This holds for the whole session. Put it in the protocol's own 'task'."
        try:
            Task.model_validate(self._merged_with(task))
        except ValidationError as error:
            for mistake in findings(error):
                yield ("task", *mistake["loc"]), in_words(mistake)
            return
        own = self.own_task(task)
        longest = own.baseline + own.planning[1] + own.go + own.feedback
        if self.trains and self.trains.at and self.trains.length > longest:
            yield ("trains", "length"), f"This outlasts a whole trial, of at most {longest:g} s. Check the unit."

    def _merged_with(self, usual: Task) -> dict[str, Any]:
        other_scale = self.task.get("score_by", usual.score_by) != usual.score_by
        return usual.model_dump(mode="json", exclude={"best_narj", "worst_narj"} if other_scale else None) | self.task


class Practice(Reach):
    """Reaching trials that are recorded, marked as practice and left out of the results."""

    kind = "practice"
    short_form = "trials"

    stimulation: None = unless_given()
    """Practice is never stimulated."""


def block_tasks(steps: Sequence[Step], usual: Task) -> dict[int, Task]:
    """Return the settings of each block of reaching, by its step's index."""
    return {index: step.own_task(usual) for index, step in enumerate(steps) if isinstance(step, Reach)}
