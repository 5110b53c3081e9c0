"""What a typed line means. Stopping is made easy, and starting hard."""

import re
from typing import get_args

from labctl.errors import InputError, suggest
from labctl.session.inputs import Action, Operator

ACTIONS: tuple[str, ...] = get_args(Action)
_ALONE = ("arm", "confirm")
"""These let current flow, or end its alarm. A sentence may merely begin with them."""
_ARROW_KEYS = re.compile(r"\x1b[\[O][0-9;]*[A-Z~]")


def means_stop(line: str) -> bool:
    """Return whether a line starts with "stop" or the word "s", or is Esc. Stray keys before it do not count.

    It may also end in "stop", as when that is typed after half a note.
    """
    typed = _ARROW_KEYS.sub("", line).casefold().strip()
    starts = re.match(r"[\W_]*(s*stop|s+\b)", typed)
    ends = re.search(r"stop\W*$", typed) and not typed.startswith("answer")
    return bool(starts or ends or (typed and not typed.strip("\x1b")))


def read_command(line: str) -> Operator | None:
    """Return None for an empty line. Raises `InputError` for one that is no command."""
    word, *rest = line.split(maxsplit=1) or [""]
    word, text = word.lower(), "".join(rest).strip()
    if means_stop(line):
        return Operator(action="stop", text=text if means_stop(word) else line.strip())
    if word in _ALONE and text:
        raise InputError(f"Nothing was done. To {word}, type '{word}' alone. For a note, begin with 'note'.")
    if word and word not in ACTIONS:
        raise InputError(f"Unknown command '{word}'. {suggest(word, ACTIONS)}")
    return Operator.model_validate({"action": word, "text": text}) if word else None
