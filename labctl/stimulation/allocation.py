"""Who gets real stimulation first. All of it lives in the study's sealed folder."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from labctl.errors import InputError, suggest
from labctl.files import append_line, read_lines, read_record, write_durably
from labctl.messages import Record
from labctl.tables import read_table

PLACES = 1000
BLOCK_SIZES = (2, 4, 6)
UNSTRATIFIED = "all"

Name = Literal["real", "sham"]


class Allocation(Record):
    """For each stratum, the condition of block A at each place. Simulated participants have their own list."""

    format: Literal[1] = 1
    strata: dict[str, tuple[Name, ...]]
    rehearsal: tuple[Name, ...]


class Assignment(Record):
    participant: str
    stratum: str | None
    first: Name

    @property
    def order(self) -> dict[str, Name]:
        return {"A": self.first, "B": "sham" if self.first == "real" else "real"}


class IssuedCode(Record):
    code: str
    participant: str
    session: str
    step: int


def balanced_list(rng: random.Random) -> tuple[Name, ...]:
    """Draw shuffled blocks of random size, each with both orders equally often."""
    places: list[Name] = []
    while len(places) < PLACES:
        pair: list[Name] = ["real", "sham"]
        size = rng.choice(BLOCK_SIZES)
        places += rng.sample(pair * (size // 2), size)
    return tuple(places)


class Sealed:
    """The sealed folder. During a study, only the guard reads it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.codes = folder / "codes.tsv"
        self._allocation = folder / "allocation.json"
        self._assignments = folder / "assignments.jsonl"

    def draw(self, strata: Sequence[str] = (), *, rehearsal_seed: int | None = None) -> None:
        """Draw the allocation, once. Real participants' lists never come from a seed."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        secret = random.SystemRandom()
        allocation = Allocation(
            strata={name: balanced_list(secret) for name in strata or [UNSTRATIFIED]},
            rehearsal=balanced_list(secret if rehearsal_seed is None else random.Random(rehearsal_seed)),
        )
        write_durably(self._allocation, allocation.model_dump_json().encode())
        (self.folder / "README.txt").write_text(_README, encoding="utf-8")

    def assignments(self) -> dict[str, Assignment]:
        return {entry.participant: entry for entry in read_lines(self._assignments, Assignment)}

    def assign(self, participant: str, stratum: str | None) -> Assignment:
        """Return the participant's order, taking the next free place if they have none yet.

        A `stratum` of None means the list for simulated participants.
        """
        taken = self.assignments()
        if participant not in taken:
            allocation = read_record(self._allocation, Allocation)
            if stratum is not None and stratum not in allocation.strata:
                raise InputError(f"The study has no stratum '{stratum}'. {suggest(stratum, allocation.strata)}")
            places = allocation.rehearsal if stratum is None else allocation.strata[stratum]
            place = sum(entry.stratum == stratum for entry in taken.values())
            if place >= len(places):
                raise InputError(f"All {len(places)} places of the allocation are taken. Start a new study.")
            taken[participant] = Assignment(participant=participant, stratum=stratum, first=places[place])
            append_line(self._assignments, taken[participant])
        return taken[participant]

    def unused_codes(self) -> dict[str, list[str]]:
        """Return the stimulator's study codes that are left. Refuses unless both conditions have one."""
        if not self.codes.exists():
            raise InputError(
                f"A stored program is blinded by the stimulator's study codes. Have someone outside the study put "
                f"them in {self.codes} (columns: code, condition), or set 'blinded: false', or use a waveform source."
            )
        table = read_table(self.codes)
        codes, names = table.text("code"), [name.lower() for name in table.text("condition")]
        if set(names) - {"real", "sham"} or len(set(codes)) < len(codes) or not all(codes):
            raise InputError(f"{self.codes} must give each code once, with the condition 'real' or 'sham'.")
        used = {entry.code for entry in self._issued()}
        left = {
            wanted: [code for code, name in zip(codes, names, strict=True) if name == wanted and code not in used]
            for wanted in ("real", "sham")
        }
        if not all(left.values()):
            raise InputError(f"{self.codes} has run short of unused codes. Have more added.")
        return left

    def code(self, participant: str, session: str, step: int, name: Name) -> str:
        """Return the block's study code. No two blocks share one, so that codes tell nothing."""
        for entry in self._issued():
            if (entry.participant, entry.session, entry.step) == (participant, session, step):
                return entry.code
        code = random.SystemRandom().choice(self.unused_codes()[name])
        issued = IssuedCode(code=code, participant=participant, session=session, step=step)
        append_line(self.folder / "codes-issued.jsonl", issued)
        return code

    def _issued(self) -> list[IssuedCode]:
        return read_lines(self.folder / "codes-issued.jsonl", IssuedCode)


_README = """\
Opening any other file in this folder unblinds you.
Use 'labctl unblind', which logs who was unblinded and why. Back this folder up with the study.
"""
