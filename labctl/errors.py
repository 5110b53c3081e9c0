"""Errors whose message is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class LabctlError(Exception):
    """Something went wrong, and the message says what to do about it."""

    exit_status = 1


class InputError(LabctlError, ValueError):
    """A file, option or rig cannot be used as given."""

    exit_status = 2


class DeviceError(LabctlError):
    """A device did not answer as it should."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `choices`, or else lists them."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}."
