"""Quantities as users write them: ``5 min``, ``1 mApp``, ``90-160 Hz``.

Inside labctl they are floats in seconds, hertz, metres, degrees and milliamps peak-to-peak.
"""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, GetCoreSchemaHandler, PlainSerializer, WithJsonSchema
from pydantic_core import core_schema

from labctl.errors import InputError
from labctl.io.numbers import parse_number

_NUMBER = r"(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
_QUANTITY = re.compile(rf"({_NUMBER})\s*(\D.*)?")
_RANGE = re.compile(rf"({_NUMBER})\s*([^\d\s\-–—]*?)\s*(?:-|–|—|to)\s*({_NUMBER})\s*(\D.*)?")
_LONGEST = 80
_MINUS = "-", "−", "–"


def plain_unit(unit: str) -> str:
    """Return one spelling for ``µV``, ``μV`` and ``uV``, or ``cm²`` and ``cm^2``."""
    return re.sub(r"[\s^_-]", "", unicodedata.normalize("NFKC", unit)).replace("μ", "u")


@dataclass(frozen=True, eq=False)
class Dimension:
    """A kind of quantity. The first of `units` is the one that labctl computes in."""

    name: str
    example: str
    units: dict[str, float]
    signed: bool = False

    def factor(self, unit: str) -> float | None:
        """Return the size of `unit`, or None. Letter case is free, except that M is never milli."""
        plain = plain_unit(unit)
        if plain in self.units:
            return self.units[plain]
        if plain.startswith("M") and len(plain) < 5 and plain.lower() != "min":
            return None
        return next((size for name, size in self.units.items() if name.lower() == plain.lower()), None)

    def parse(self, value: object) -> float:
        """Read a quantity such as ``'2.5 s'``."""
        if value is None:
            raise InputError(f"This key has no value. Write it like '{self.example}'.")
        text, sign = str(value).strip(), 1
        if self.signed and text.startswith(("+", *_MINUS)):
            text, sign = text[1:].lstrip(), -1 if text.startswith(_MINUS) else 1
        match = _QUANTITY.fullmatch(text) if len(text) < _LONGEST else None
        if not match:
            raise InputError(f"'{value!s:.{_LONGEST}}' is not {self.name}. Write it like '{self.example}'.")
        factor = self.factor(match[2] or "")
        if factor is None:
            lack = f"a unit that {self.name} cannot have" if match[2] else "no unit"
            raise InputError(f"'{value}' has {lack}. Write it like '{self.example}'.{self._advice()}")
        return sign * float(Decimal(repr(parse_number(match[1]))) * Decimal(repr(factor)))

    def parse_range(self, value: object) -> tuple[float, float]:
        """Read ``'2.5-4 s'``, ``['2.5 s', '4 s']`` or a single value."""
        if isinstance(value, list | tuple) and len(value) == 2:
            low, high = map(self.parse, value)
        elif len(str(value)) < _LONGEST and (match := _RANGE.fullmatch(str(value).strip())):
            if not match[4]:
                raise InputError(f"'{value}' has no unit. Write it like '{value} {next(iter(self.units))}'.")
            high = self.parse(f"{match[3]} {match[4]}")
            low = self.parse(f"{match[1]} {match[2] or match[4]}")
        else:
            low = high = self.parse(value)
        if low > high:
            raise InputError(f"'{value}' runs backwards. Put the smaller value first.")
        return low, high

    def format(self, value: float) -> str:
        """Write a value so that `parse` gives it back exactly."""
        return f"{value!r} {next(iter(self.units))}"

    def _advice(self) -> str:
        if self is CURRENT:
            return " A current must say peak-to-peak (mApp, uApp) or peak (mApeak, uApeak)."
        return f" Units: {', '.join(self.units)}."

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return core_schema.no_info_before_validator_function(
            self.parse,
            handler(source),
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(self.format),
        )


def _amplitudes(prefixes: dict[str, float], **conventions: float) -> dict[str, float]:
    return {unit + suffix: size * factor for unit, size in prefixes.items() for suffix, factor in conventions.items()}


def _spelled(sizes: dict[str, float]) -> dict[str, float]:
    return {name: size for names, size in sizes.items() for name in names.split()}


TIME = Dimension(
    "a duration",
    "5 min",
    _spelled({"s sec second seconds": 1, "ms": 1e-3, "min minute minutes": 60, "h hour hours": 3600}),
)
BRIEF_TIME = Dimension("a duration", "300 ms", TIME.units)
LAG = Dimension("a delay", "30 ms", TIME.units, signed=True)
PERCENTILE = Dimension("a range of percentiles", "80-100 %", {"%": 1})
FREQUENCY = Dimension("a frequency", "70 Hz", {"Hz": 1, "kHz": 1e3})
LENGTH = Dimension(
    "a length",
    "3.5 cm",
    _spelled(
        {
            "m meter meters metre metres": 1,
            "cm centimeters centimetres": 1e-2,
            "mm millimeter millimeters millimetre millimetres": 1e-3,
        }
    ),
)
ANGLE = Dimension("an angle", "30 deg", _spelled({"deg ° degree degrees": 1}), signed=True)
POTENTIAL = Dimension(
    "a voltage",
    "0.1 uV",
    _spelled({"uV microvolt microvolts": 1, "nV": 1e-3, "mV millivolt millivolts": 1e3, "V volt volts": 1e6}),
)
CURRENT = Dimension("a current", "1 mApp", _amplitudes({"mA": 1, "uA": 1e-3}, pp=1, peak=2, pk=2))
SWING = Dimension(
    "an alternating voltage", "2.5 Vpp", _amplitudes({"V": 1, "mV": 1e-3}, pp=1, peak=2, rms=math.sqrt(8))
)
STEADY_VOLTAGE = Dimension("a steady voltage", "0 mV", {"V": 1, "mV": 1e-3}, signed=True)
RESISTANCE = Dimension("a resistance", "5 kOhm", _spelled({"Ohm Ω": 1, "kOhm kΩ": 1e3}))
GAIN = Dimension("a gain", "2 mA/V", {"mA/V": 1})
DENSITY = Dimension("a current density", "0.2 mApeak/cm2", {"mApeak/cm2": 1, "mApp/cm2": 0.5})


def _above_zero(value: float) -> float:
    if value <= 0:
        raise InputError("This must be more than zero.")
    return value


def _within_a_day(seconds: float) -> float:
    if seconds > 86_400:
        raise InputError("This must be at most 24 h.")
    return seconds


def _range_of(dimension: Dimension) -> tuple[Any, ...]:
    return (
        BeforeValidator(dimension.parse_range),
        PlainSerializer(lambda pair: [dimension.format(value) for value in pair]),
        WithJsonSchema({"type": ["string", "array"]}),
    )


def _read_size(value: Any) -> tuple[float, float]:
    """Read ``5 x 7 cm`` or ``5 cm × 7 cm``."""
    sides = value if isinstance(value, list | tuple) else re.split(r"[xX×*]", str(value))
    if len(sides) != 2:
        raise InputError(f"'{value!s:.{_LONGEST}}' is not a size. Write it like '5 x 7 cm'.")
    width, height = (str(side).strip() for side in sides)
    if re.fullmatch(_NUMBER, width) and (last := _QUANTITY.fullmatch(height)) and last[2]:
        width = f"{width} {last[2]}"
    return _above_zero(LENGTH.parse(width)), _above_zero(LENGTH.parse(height))


Size = Annotated[
    tuple[float, float],
    BeforeValidator(_read_size),
    PlainSerializer(lambda sides: [LENGTH.format(side) for side in sides]),
    WithJsonSchema({"type": ["string", "array"]}),
]
Delay = Annotated[float, TIME, AfterValidator(_within_a_day)]
Duration = Annotated[Delay, AfterValidator(_above_zero)]
Brief = Annotated[float, BRIEF_TIME, AfterValidator(_within_a_day), AfterValidator(_above_zero)]
Lag = Annotated[float, LAG]
Frequency = Annotated[float, FREQUENCY, AfterValidator(_above_zero)]
Length = Annotated[float, LENGTH, AfterValidator(_above_zero)]
Angle = Annotated[float, ANGLE]
Current = Annotated[float, CURRENT]
Gain = Annotated[float, GAIN, AfterValidator(_above_zero)]
Density = Annotated[float, DENSITY, AfterValidator(_above_zero)]
DurationRange = Annotated[tuple[float, float], *_range_of(TIME)]
Band = Annotated[tuple[float, float], *_range_of(FREQUENCY)]
Percentiles = Annotated[tuple[float, float], *_range_of(PERCENTILE)]


def clock_text(seconds: float) -> str:
    """Return a duration as ``m:ss`` or ``h:mm:ss``."""
    minutes, second = divmod(round(max(seconds, 0)), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
