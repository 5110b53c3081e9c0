"""What to simulate."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field

from labctl.config.base import unless_given
from labctl.config.rig import Amplifier
from labctl.errors import InputError
from labctl.messages import Record


class Fault(Record):
    """A mishap, so many seconds after the session starts."""

    name: str
    seconds: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ``NAME@SECONDS``."""
        name, _, when = text.partition("@")
        try:
            seconds = float(when.removesuffix("s"))
        except ValueError:
            seconds = math.nan
        if not 0 <= seconds < math.inf:
            raise InputError(f"A fault is written NAME@SECONDS, such as eeg-stop@20, not '{text}'.")
        return cls(name=name.strip(), seconds=seconds)


def _read_fault(value: Any) -> Any:
    return Fault.parse(value) if isinstance(value, str) else value


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


class Simulation(Record):
    """The participant's traits follow from `seed` and `participant`; the day's noise also from `session`.

    `run` fills in the last two. A fault may be given as ``"eeg-stop@20"``.
    """

    model_config = ConfigDict(extra="forbid")

    seed: int = 0
    participant: str = "sim"
    session: str = ""
    driver: str = "waveplayer"
    eeg_from: Annotated[str | None, BeforeValidator(_path_as_text)] = None
    eeg_source: Amplifier | None = None
    """Picks the stream of `eeg_from`, or supplies what that does not state."""
    faults: tuple[Annotated[Fault, BeforeValidator(_read_fault)], ...] = ()
    channels: int = 128
    days_later: float = unless_given(0.0)
    """Sets the virtual clock's date forward, to rehearse a later visit."""
    monitor: bool = unless_given(False)
    """Use an amplifier that has a monitor channel. A protocol with locked trains always does."""
    delay: Annotated[float, Field(ge=0, le=1)] = unless_given(0.03)
    """By how many seconds that amplifier's timestamps are late."""
    self_tested: bool = unless_given(True)
    """Its rig comes with the result of a self-test, and so with that delay."""
    rank: float | None = None
    """Where they stand, from 0 to 1, among responders, then those who slow down, then the rest. By default drawn."""
    answers: dict[str, str] = {}
    """Replies to questions, by their ID. Others get their first harmless choice."""
    traits: dict[str, float] = {}
    """Overrides of the drawn traits, such as ``{"effect": 0}``."""
