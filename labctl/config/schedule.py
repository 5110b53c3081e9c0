"""When a study's sessions are due."""

import datetime
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import PlainSerializer, PlainValidator

from labctl.errors import InputError

_UNITS: dict[str, tuple[Literal["days", "h"], int]] = {
    **dict.fromkeys(["d", "day", "days"], ("days", 1)),
    **dict.fromkeys(["week", "weeks"], ("days", 7)),
    **dict.fromkeys(["h", "hour", "hours"], ("h", 1)),
}
_FORM = re.compile(r"(?:(at least|at most)\s*)?([0-9]{1,4})(?:\s*(?:-|–|—|to)\s*([0-9]{1,4}))?\s*([a-z]+)")


@dataclass(frozen=True)
class Window:
    """In Unix seconds. It is open from `opens` on, and late from `closes` on."""

    opens: float
    closes: float | None
    by_date: bool

    def __str__(self) -> str:
        return f"from {self.first}" + (f" to {self.last}" if self.last else "")

    @property
    def first(self) -> str:
        return self._text(self.opens)

    @property
    def last(self) -> str | None:
        return None if self.closes is None else self._text(self.closes - self.by_date)

    def is_late(self, wall: float) -> bool:
        return self.closes is not None and wall >= self.closes

    def _text(self, wall: float) -> str:
        return datetime.datetime.fromtimestamp(wall).strftime("%Y-%m-%d" if self.by_date else "%Y-%m-%d %H:%M")


@dataclass(frozen=True)
class Interval:
    """Days are counted on the calendar, so that Monday noon to Tuesday morning is one. Hours are counted exactly."""

    least: int
    most: int | None
    unit: Literal["days", "h"]

    @classmethod
    def parse(cls, value: Any) -> Self:
        form = _FORM.fullmatch(" ".join(str(value).lower().split()))
        if not form or form[4] not in _UNITS or (form[1] and form[3]):
            examples = "'5-9 days', 'at least 48 h' or 'at most 2 weeks'"
            raise InputError(f"'{value!s:.60}' is not an interval. Write it in whole numbers, like {examples}.")
        unit, size = _UNITS[form[4]]
        low, high = size * int(form[2]), size * int(form[3] or form[2])
        if low > high:
            raise InputError(f"'{value}' runs backwards. Put the smaller value first.")
        if unit == "h" and low == high and not form[1]:
            raise InputError(f"Nobody can keep to exactly '{value}'. Write 'at least {low} h', or a range.")
        return cls(0 if form[1] == "at most" else low, None if form[1] == "at least" else high, unit)

    def __str__(self) -> str:
        if self.most is None:
            return f"at least {self.least} {self.unit}"
        return f"{self.least} {self.unit}" if self.least == self.most else f"{self.least}-{self.most} {self.unit}"

    def after(self, wall: float) -> Window:
        """Return when the next session may begin, if the last was at this time."""
        if self.unit == "h":
            return Window(wall + 3600 * self.least, None if self.most is None else wall + 3600 * self.most, False)
        midnight = datetime.datetime.fromtimestamp(wall).replace(hour=0, minute=0, second=0, microsecond=0)

        def days_on(days: int) -> float:
            return (midnight + datetime.timedelta(days)).timestamp()

        return Window(days_on(self.least), None if self.most is None else days_on(self.most + 1), True)


WrittenInterval = Annotated[Interval, PlainValidator(Interval.parse, json_schema_input_type=str), PlainSerializer(str)]
