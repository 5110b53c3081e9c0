"""What each place in the allocation means, and the stimulator's study codes. Both live in the study's sealed folder."""

import hashlib
import random
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from labctl.config.conditions import LABELS
from labctl.errors import InputError, matching, suggest
from labctl.io.files import write_durably
from labctl.messages import Record
from labctl.stimulation.sequences import Scheme, mixed_labels

PLACES = 1000
BLOCK_SIZES = (2, 4, 6)
UNSTRATIFIED = "all"

Name = Literal["real", "sham"]
Use = Literal["blinded", "open"]
REAL_AND_SHAM = Scheme()


class Allocation(Record):
    """For each stratum, the condition of block A at each place. Simulated participants have their own list.

    It is drawn before a study's conditions are known. For any but real and sham, a list serves as the secret from
    which their sequences are drawn.
    """

    format: Literal[1] = 1
    strata: dict[str, tuple[Name, ...]]
    rehearsal: tuple[Name, ...]


class SealedEntry(Record):
    """One line of a session's sealed log."""

    wall: float
    what: str
    details: dict[str, Any]


def balanced_list(rng: random.Random) -> tuple[Name, ...]:
    """Draw shuffled blocks of random size, each with both orders equally often."""
    places: list[Name] = []
    while len(places) < PLACES:
        pair: list[Name] = ["real", "sham"]
        size = rng.choice(BLOCK_SIZES)
        places += rng.sample(pair * (size // 2), size)
    return tuple(places)


class Sealed:
    """The sealed folder. Until unblinding, only the guard looks up what a place means."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.codes = folder / "codes.tsv"
        self._allocation = folder / "allocation.json"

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

    def allocation(self) -> Allocation:
        try:
            return _parse_allocation(self._allocation.read_bytes())
        except (OSError, ValidationError) as error:
            state = "is missing" if isinstance(error, FileNotFoundError) else "cannot be read"
            raise InputError(
                f"The study's allocation, {self._allocation}, {state}. Put back the sealed folder from a backup of any "
                "age: the allocation never changes."
            ) from None

    def checksum(self) -> str:
        return hashlib.sha256(self.allocation().model_dump_json().encode()).hexdigest()[:16]

    def order(self, drawn_from: Use, stratum: str | None, place: int, scheme: Scheme = REAL_AND_SHAM) -> dict[str, str]:
        """Return the condition of each block's label. A `stratum` of None means the list for simulated participants."""
        places = self._list(drawn_from, stratum)
        if place >= len(places):
            raise InputError(f"All {len(places)} places of the allocation are taken. Start a new study.")
        if scheme.conditions == REAL_AND_SHAM.conditions:
            sequence = next(one for one in scheme.sequences() if one[0] == places[place])
        else:
            sequence = scheme.sequence_at(place, _secret(places, "sequences"))
        return dict(zip(LABELS, sequence, strict=False))

    def train_labels(self, stratum: str | None, block: str, *, conditions: int, trains: int) -> str:
        """Return the labels of a mixed block's trains. `block` tells it from every other."""
        return mixed_labels(conditions, trains, _secret(self._list("blinded", stratum), f"trains {block}"))

    def train_phases(self, stratum: str | None, block: str, *, trains: int) -> list[float]:
        """Return a random phase in degrees for each train of a block."""
        rng = random.Random(_secret(self._list("blinded", stratum), f"phases {block}"))
        return [rng.uniform(0, 360) for _ in range(trains)]

    def _list(self, drawn_from: Use, stratum: str | None) -> tuple[Name, ...]:
        allocation = self.allocation()
        if stratum is not None and stratum not in allocation.strata:
            raise InputError(f"The study has no stratum '{stratum}'. {suggest(stratum, allocation.strata)}")
        places = allocation.rehearsal if stratum is None else allocation.strata[stratum]
        return _open_list(places) if drawn_from == "open" else places

    def log(self, session: str) -> Path:
        """Return the file for a session's true settings, and its devices' replies."""
        return self.folder / f"session-{session}.jsonl"

    def requests(self, session: str) -> Path:
        """Return the file for what a session's controller asked. The phases there tell the conditions."""
        return self.folder / f"requests-{session}.jsonl"

    def unused_codes(self, used: Collection[str], conditions: Sequence[str]) -> dict[str, list[str]]:
        """Return the stimulator's study codes that are left. Refuses unless each condition has one."""
        from labctl.io.tables import read_table  # which loads NumPy, as the books need not

        if not self.codes.exists():
            raise InputError(
                f"A stored program is blinded by the stimulator's study codes. Have someone outside the study put "
                f"them in {self.codes} (columns: code, condition), or set 'blinded: false', or use a waveform source."
            )
        table = read_table(self.codes)
        codes = table.text("code")
        meanings = [matching(name, conditions) for name in table.text("condition")]
        if not all(meanings) or len(set(codes)) < len(codes) or not all(codes):
            choices = " or ".join(f"'{name}'" for name in conditions)
            raise InputError(f"{self.codes} must give each code once, with the condition {choices}.")
        left: dict[str, list[str]] = {name: [] for name in conditions}
        for code, meaning in zip(codes, meanings, strict=True):
            if code not in used:
                left[conditions[meaning[0]]].append(code)
        if not all(left.values()):
            raise InputError(f"{self.codes} has run short of unused codes. Have more added.")
        return left

    def draw_code(self, name: str, used: Collection[str], conditions: Sequence[str]) -> str:
        """No two blocks share a code, so that codes tell nothing."""
        return random.SystemRandom().choice(self.unused_codes(used, conditions)[name])


@lru_cache(maxsize=1)
def _parse_allocation(source: bytes) -> Allocation:
    return Allocation.model_validate_json(source.removeprefix(b"\xef\xbb\xbf"))


def _secret(places: tuple[Name, ...], purpose: str) -> bytes:
    return hashlib.sha256(" ".join([purpose, *places]).encode()).digest()


def _open_list(blinded: tuple[Name, ...]) -> tuple[Name, ...]:
    """Return the list for open-label blocks. Its seed is a hash of the blinded list, so it tells nothing of that."""
    return balanced_list(random.Random(hashlib.sha256(" ".join(blinded).encode()).digest()))


_README = """\
Opening any other file in this folder unblinds you.
Use 'labctl unblind', which logs who was unblinded and why. Back this folder up with the study.
"""
