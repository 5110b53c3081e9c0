"""Errors whose message is meant for the user, and help with the names that they type."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Self
from unicodedata import normalize

_MOST_LISTED = 60
_LEAST_LIKENESS = 0.7
"""Just over two thirds: with one letter of three changed, 'emg' is no slip for 'eeg', nor 'P02' for 'P01'."""


class LabctlError(Exception):
    """Something went wrong, and the message says what to do about it."""

    exit_status = 1


class InputError(LabctlError, ValueError):
    """A file, option or rig cannot be used as given."""

    exit_status = 2


class HeldError(InputError):
    """Files could not be replaced, as happens on Windows while another program has them open."""

    @classmethod
    def of(cls, paths: Sequence[Path]) -> Self:
        verb = "is" if len(paths) == 1 else "are"
        names = " and ".join(map(str, paths))
        return cls(f"{names} {verb} open in another program, such as Excel, or read-only, and so not written anew.")


class DeviceError(LabctlError):
    """A device did not answer as it should."""


class LeaseError(DeviceError):
    """A lease was not renewed in time, so the device has ended its output by itself."""


def command_line(*words: object) -> str:
    """Return a labctl command that can be pasted into this system's terminal, whatever its paths hold."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["labctl", *map(str, words)])


def matching(word: str, names: Sequence[str]) -> list[int]:
    """Return where `word` stands among `names`: as it is written, or else in any letter case."""
    exact = [index for index, name in enumerate(names) if name == word]
    wanted = normalize("NFKC", word).casefold()
    return exact or [index for index, name in enumerate(names) if normalize("NFKC", name).casefold() == wanted]


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `word` is most likely a slip for, if any."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_lower, n=1, cutoff=_LEAST_LIKENESS)
    return by_lower[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `choices`, or else lists them."""
    names = list(dict.fromkeys(choices))
    if close := nearest(word, names):
        return f"Did you mean '{close}'?"
    return f"Choose from: {', '.join(names[:_MOST_LISTED])}{', …' * (len(names) > _MOST_LISTED)}."
