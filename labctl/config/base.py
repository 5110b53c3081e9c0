"""What every section of a protocol or rig has in common."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from labctl.errors import InputError, nearest, suggest

Location = tuple[str | int, ...]
MOST_SHOWN = 20
STORED = object()
"""The context in which to validate settings that come from a journal."""


def mistakes(found: list[tuple[Location, str]]) -> ValidationError:
    """Return an error for a validator to raise, so that each message gets its own line number."""
    return ValidationError.from_exception_data(
        "settings",
        [
            {"type": "value_error", "loc": location, "input": None, "ctx": {"error": message}}
            for location, message in found
        ],
    )


def is_stored(info: ValidationInfo) -> bool:
    return info.context is STORED


def rule(check: Callable[[Any], Any]) -> Any:
    """Mark a method that checks a whole section of a user's file.

    What a session has stored is not judged again: it must open however much stricter the rules become.
    """

    def unless_stored(self: Any, info: ValidationInfo) -> Any:
        return self if is_stored(info) else check(self)

    return model_validator(mode="after")(unless_stored)


def unless_given(default: Any = None) -> Any:
    """Return the default of a field that is left out of stored files while it has that value."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Settings(BaseModel):
    """A section of a user's file. Unknown keys are errors."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    stray_key_advice: ClassVar[str] = ""
    """For a key that is like none of the section's."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Turn a short form of the section into its keys. Subclasses that have one override this."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        data = cls.expand({} if data is None else data)
        if isinstance(data, dict) and (unknown := [key for key in data if key not in cls.model_fields]):
            raise mistakes([((key,), cls._about_unknown(key, data[key])) for key in unknown[:MOST_SHOWN]])
        return data

    @classmethod
    def _about_unknown(cls, key: str, value: Any) -> str:
        if value is None and not nearest(key, cls.model_fields):
            return "Unknown key. Within {…} a comma ends a value, so put a value such as '0,6 mApp' in quotes."
        advice = "" if nearest(key, cls.model_fields) else cls.stray_key_advice
        return f"Unknown key. {suggest(key, cls.model_fields)} {advice}".strip()


def check_label(text: str) -> str:
    """Return `text` if it can name a folder on every system, and in BIDS."""
    if not re.fullmatch(r"[A-Za-z0-9]{1,40}", text):
        example = re.sub(r"[^A-Za-z0-9]", "", text)[:40] or "P01"
        raise InputError(f"'{text}' must be 1 to 40 letters (A-Z) and digits, such as '{example}'.")
    return text


def split_names(value: Any) -> Any:
    """Accept ``C3, C4`` for ``[C3, C4]``."""
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _each_once(names: tuple[str, ...]) -> tuple[str, ...]:
    counts = Counter(name.casefold() for name in names)
    if twice := [name for name in names if counts[name.casefold()] > 1]:
        raise InputError(f"'{twice[0]}' is listed twice.")
    return names


Label = Annotated[str, AfterValidator(check_label)]
Names = Annotated[tuple[str, ...], BeforeValidator(split_names), AfterValidator(_each_once)]
