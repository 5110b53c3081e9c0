"""The lines of a study's register. None tells anyone's condition until someone is unblinded."""

import getpass
import hashlib
import secrets
import time
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field

from labctl.config.base import unless_given
from labctl.messages import Record
from labctl.stimulation.allocation import REAL_AND_SHAM, Use
from labctl.stimulation.sequences import Scheme


def new_key() -> str:
    return secrets.token_hex(8)


class Entry(Record):
    """`id` is the same in each copy of the register. `person` is a participant's key, which outlasts their ID."""

    model_config = ConfigDict(extra="forbid")

    kind: str
    id: str = Field(default_factory=new_key)
    wall: float = Field(default_factory=time.time)
    person: str

    def derived(self) -> Self:
        """Return it with an `id` that follows from its content, so that deriving it twice gives one entry."""
        content = self.model_dump_json(exclude={"id", "wall"})
        return self.model_copy(update={"id": hashlib.sha256(content.encode()).hexdigest()[:16]})


class Enrolled(Entry):
    kind: Literal["enrolled"] = "enrolled"
    participant: str
    left_handed: bool
    stratum: str
    simulated: bool


class Placed(Entry):
    """Their `use` blocks follow this place in the list `drawn_from`. The two differ only in a study of format 1."""

    kind: Literal["placed"] = "placed"
    use: Use
    drawn_from: Use
    place: int
    scheme: Scheme = unless_given(REAL_AND_SHAM)


class Declared(Entry):
    """The study's design, as it stood when this participant's session began. The first is the one that is sealed."""

    kind: Literal["declared"] = "declared"
    design: dict[str, Any]
    sessions: tuple[str, ...]


class Tuned(Entry):
    """A person's own frequency, as a session settled on it. `peak` is its key."""

    kind: Literal["tuned"] = "tuned"
    session: str
    peak: str
    hz: float


class Opened(Entry):
    """A part of a session has begun. `folder` lies in the participant's."""

    kind: Literal["opened"] = "opened"
    session: str
    part: int
    name: str
    folder: str
    requires: tuple[str, ...]
    use: Use


class Closed(Entry):
    """The register now has all that this part's journal, of this size and checksum, has to tell."""

    kind: Literal["closed"] = "closed"
    session: str
    part: int
    outcome: str
    size: int
    sha256: str


class Excluded(Entry):
    kind: Literal["excluded"] = "excluded"
    session: str
    part: int
    step: int
    question: str


class Intended(Entry):
    """A stretch of current, written before it flows. `boot`, `steady` and `slept` are the guard's clocks then."""

    kind: Literal["intended"] = "intended"
    session: str
    part: int
    step: int
    planned: float
    boot: str = ""
    steady: float
    slept: float = 0.0


class Settled(Entry):
    """The stretch is known to be over. The two figures differ only after a mishap."""

    kind: Literal["settled"] = "settled"
    dose: str
    at_least: float
    at_most: float


class CodeIssued(Entry):
    kind: Literal["code"] = "code"
    session: str
    step: int
    code: str


class Decision(Entry):
    """Something that a person at the keyboard decided."""

    user: str = Field(default_factory=getpass.getuser)
    reason: str


class RunAgain(Decision):
    """`session` counts in place of any other of its name."""

    kind: Literal["again"] = "again"
    session: str


class Renamed(Decision):
    kind: Literal["renamed"] = "renamed"
    participant: str


class Corrected(Decision):
    kind: Literal["corrected"] = "corrected"
    session: str
    step: int
    question: str
    answer: str
    excludes: bool


class Withdrew(Decision):
    kind: Literal["withdrew"] = "withdrew"
    erased: bool


class Reinstated(Decision):
    kind: Literal["reinstated"] = "reinstated"


class Unblinded(Decision):
    kind: Literal["unblinded"] = "unblinded"
    order: dict[str, str]


class Lost(Decision):
    """A session's files are gone or cut short, and the study goes on without them. Its dose still counts."""

    kind: Literal["lost"] = "lost"
    session: str


class Repaired(Decision):
    """It is about the study, so its `person` is empty."""

    kind: Literal["repaired"] = "repaired"
    mended: tuple[str, ...]


AnyEntry = Annotated[
    Enrolled
    | Placed
    | Declared
    | Tuned
    | Opened
    | Closed
    | Excluded
    | Intended
    | Settled
    | CodeIssued
    | RunAgain
    | Renamed
    | Corrected
    | Withdrew
    | Reinstated
    | Unblinded
    | Lost
    | Repaired,
    Field(discriminator="kind"),
]
