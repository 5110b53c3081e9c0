"""The conditions of an experiment, and the letters that stand for them until unblinding."""

import string
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
)

from labctl.config.base import Settings, is_stored, mistakes, rule, unless_given
from labctl.config.quantities import ANGLE, FREQUENCY, Band, Current, Frequency
from labctl.errors import InputError

LABELS = string.ascii_uppercase
MIXED = "mixed"
"""The label of a block whose condition changes from train to train."""
Allocated = Literal["crossover", "parallel"]
_LONGEST_NAME = 40
_PEAKS_HZ = 4.0, 100.0
_NARROWEST_HZ = 2.0


class Peak(Settings):
    """A person's own frequency: where their resting spectrum stands highest over its 1/f fit."""

    peak: Band
    """The range to look in, within 4-100 Hz."""
    rest: str
    """The name of an earlier rest."""
    channel: str
    """Against the common average, for a right-handed participant."""
    fallback: Frequency | None = None
    """Used if there is no clear peak. Without it, nothing is then stimulated."""
    keep: bool = False
    """Later sessions use the frequency of the first."""

    @rule
    def _could_hold_a_peak(self) -> Self:
        low, high = self.peak
        if high - low < _NARROWEST_HZ or low < _PEAKS_HZ[0] or high > _PEAKS_HZ[1]:
            raise mistakes([(("peak",), "Give a range that is at least 2 Hz wide, within 4-100 Hz: '8-13 Hz'.")])
        if self.fallback and not self.allows(self.fallback):
            raise mistakes([(("fallback",), f"This must lie in the range of the peak, {low:g}-{high:g} Hz.")])
        return self

    @property
    def key(self) -> str:
        """Names it in journals and in the register."""
        return f"{self.peak[0]:g}-{self.peak[1]:g} Hz at {self.channel} in '{self.rest}'"

    def allows(self, hz: float) -> bool:
        return self.peak[0] <= hz <= self.peak[1]

    def __str__(self) -> str:
        return f"the peak of {self.key}" + (f", or else {self.fallback:g} Hz" if self.fallback else "")


_FIXED = TypeAdapter(Frequency, config=ConfigDict(defer_build=True))


def _read_frequency(value: Any, info: ValidationInfo) -> float | Peak:
    if isinstance(value, dict):
        return Peak.model_validate(value, context=info.context)
    return _FIXED.validate_python(value)


def _write_frequency(value: float | Peak) -> Any:
    return value.model_dump(mode="json") if isinstance(value, Peak) else FREQUENCY.format(value)


FixedOrOwn = Annotated[
    float | Peak,
    PlainValidator(_read_frequency, json_schema_input_type=str | Peak),
    PlainSerializer(_write_frequency),
]


def _read_phase(value: Any) -> float | Literal["random"]:
    if str(value).strip().casefold() == "random":
        return "random"
    try:
        return ANGLE.parse(value) % 360
    except InputError:
        raise InputError(f"'{value!s:.40}' is not a phase. Write it like '180 deg', or write 'random'.") from None


Phase = Annotated[
    float | Literal["random"],
    PlainValidator(_read_phase, json_schema_input_type=str),
    PlainSerializer(lambda value: value if value == "random" else ANGLE.format(value)),
]


class Condition(Settings):
    """A sine current. One without current may be written ``none``."""

    frequency: FixedOrOwn | None = None
    """Required unless the amplitude is zero."""
    amplitude: Current
    """Peak-to-peak (`mApp`, `uApp`) or peak (`mApeak`)."""
    fade: bool = False
    """Ramp up and straight down again, then stay off: a sham that is felt."""
    phase: Phase | None = unless_given()
    """In locked trains, the rhythm's phase at the current's first positive peak: `0 deg`, `180 deg` or `random`."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"amplitude": "0 mApp"} if str(data).lower() == "none" else data

    @rule
    def _has_frequency(self) -> Self:
        if self.amplitude and self.frequency is None:
            raise InputError("Give a 'frequency', such as '70 Hz'. labctl does not deliver direct current.")
        return self

    @property
    def hz(self) -> float:
        """Of a condition with current, once any own frequency has been filled in."""
        assert isinstance(self.frequency, float)
        return self.frequency

    @property
    def is_sustained(self) -> bool:
        return bool(self.amplitude) and not self.fade

    def tuned(self, frequencies: Mapping[str, float]) -> Self:
        """Return it with the person's own frequency, if that is among these."""
        if isinstance(self.frequency, Peak) and self.frequency.key in frequencies:
            return self.model_copy(update={"frequency": frequencies[self.frequency.key]})
        return self

    def __str__(self) -> str:
        if not self.amplitude:
            return "no current"
        frequency = str(self.frequency) if isinstance(self.frequency, Peak) else f"{self.hz:g} Hz"
        text = f"{self.amplitude:g} mApp at {frequency}" + ", ramped up and down" * self.fade
        if self.phase is None:
            return text
        return f"{text}, at a random phase" if self.phase == "random" else f"{text}, at a phase of {self.phase:g} deg"


def is_sham(name: str) -> bool:
    """Whatever is called a sham must be weaker than a treatment."""
    return "sham" in name.casefold()


def _fit_together(conditions: dict[str, Condition], info: ValidationInfo) -> dict[str, Condition]:
    if is_stored(info) or not conditions:
        return conditions
    if len(conditions) > len(LABELS):
        raise InputError(f"There can be at most {len(LABELS)} conditions, one for each letter.")
    spellings = Counter(name.casefold() for name in conditions)
    peaks: dict[str, Peak] = {}
    for name, condition in conditions.items():
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable() and name == name.strip()):
            raise mistakes([((name,), f"A condition's name has 1 to {_LONGEST_NAME} characters, on one line.")])
        if spellings[name.casefold()] > 1:
            raise mistakes([((name,), "Two conditions differ only in their letter case.")])
        if name == "real" and not condition.is_sustained:
            raise mistakes([((name,), "The real condition needs an amplitude above zero, and no 'fade'.")])
        if isinstance(own := condition.frequency, Peak) and peaks.setdefault(own.key, own) != own:
            raise mistakes([((name, "frequency"), "Conditions with one peak need one 'fallback' and one 'keep'.")])
    if not any(condition.is_sustained and not is_sham(name) for name, condition in conditions.items()):
        raise InputError("At least one condition that is no sham needs an amplitude above zero, and no 'fade'.")
    return conditions


Conditions = Annotated[dict[str, Condition], AfterValidator(_fit_together)]


def _check_label(label: str) -> str:
    if label != MIXED and not (len(label) == 1 and label in LABELS):
        raise InputError(
            f"Write a capital letter, such as A or B, or '{MIXED}', not '{label:.40}'. "
            "Which condition a letter stands for is the allocation's secret."
        )
    return label


BlockLabel = Annotated[str, AfterValidator(_check_label), Field(json_schema_extra={"enum": [*LABELS, MIXED]})]
