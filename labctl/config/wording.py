"""Pydantic's findings, in a user's words."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_WORDING = {
    "missing": "This key is required.",
    "model_type": "Expected 'key: value' pairs here.",
    "dict_type": "Expected 'key: value' pairs here.",
    "tuple_type": "Expected a list here, such as [a, b].",
    "string_type": "Expected text here.",
    "bool_parsing": "Expected true or false.",
    "int_parsing": "Expected a whole number.",
    "float_parsing": "Expected a number.",
    "literal_error": "Expected {expected}.",
    "greater_than": "This must be more than {gt:g}.",
    "greater_than_equal": "This must be at least {ge:g}.",
    "less_than": "This must be less than {lt:g}.",
    "less_than_equal": "This must be at most {le:g}.",
    "too_short": "List at least {min_length} here.",
    "too_long": "List at most {max_length} here, not {actual_length}.",
}


def findings(error: ValidationError) -> list[ErrorDetails]:
    """Leave out what only follows from the rest: a list whose only item is wrong also counts as too short."""
    found = error.errors()

    def has_wrong_item(one: ErrorDetails) -> bool:
        return any(other is not one and other["loc"][: len(one["loc"])] == one["loc"] for other in found)

    return [one for one in found if not (one["type"] == "too_short" and has_wrong_item(one))]


def in_words(finding: ErrorDetails) -> str:
    kind, given = finding["type"], finding["input"]
    if given is None and kind.endswith("_type"):
        return "This key has no value. Give it one, or remove it."
    message = finding["msg"].removeprefix("Value error, ")
    if kind in _WORDING:
        message = _WORDING[kind].format_map(finding.get("ctx", {}))
    if kind not in ("value_error", "missing", "too_short") and isinstance(given, str):
        return f"{message.rstrip('.')}, not '{given:.60}'."
    return message
