"""A study's folder: its participants, its sealed allocation, and who has been unblinded."""

import datetime
import getpass
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from labctl.config.base import check_label
from labctl.errors import InputError, suggest
from labctl.files import append_line, read_lines, read_record, write_durably
from labctl.messages import Record
from labctl.predictor.unmixing import Unmixing
from labctl.stimulation.allocation import UNSTRATIFIED, Sealed
from labctl.stimulation.ledger import Ledger


class Design(Record):
    format: Literal[1] = 1
    strata: tuple[str, ...] = ()


class Participant(Record):
    id: str
    left_handed: bool = False
    stratum: str = UNSTRATIFIED
    simulated: bool = False


class Unblinding(Record):
    """`orders` gives each revealed participant's conditions, as ``{"A": "real", "B": "sham"}``."""

    date: str
    user: str
    reason: str
    orders: dict[str, dict[str, str]]


class Study:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sealed = Sealed(folder / "sealed")
        self._design = folder / "study.json"
        self._unblindings = folder / "unblinding.jsonl"

    @property
    def exists(self) -> bool:
        return self._design.exists()

    @property
    def design(self) -> Design:
        self.require()
        return read_record(self._design, Design)

    def create(self, strata: Sequence[str] = (), *, rehearsal_seed: int | None = None) -> None:
        """Make the folder and draw the allocation."""
        if self.exists or self.sealed.folder.exists():
            raise InputError(f"{self.folder} is a study already, and its allocation must not be drawn again.")
        if len({name.casefold() for name in strata}) < len(strata):
            raise InputError("A stratum is listed twice.")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.sealed.draw(strata, rehearsal_seed=rehearsal_seed)
        write_durably(self._design, Design(strata=tuple(strata)).model_dump_json().encode())

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other runs out. The system releases the lock if this process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another labctl is running a session in {self.folder}. Wait for it.") from None
        try:
            yield
        finally:
            lock.release()

    def participant_folder(self, participant: str) -> Path:
        return self.folder / f"sub-{participant}"

    def session_folder(self, participant: str, session: str) -> Path:
        return self.participant_folder(participant) / f"ses-{session}"

    def ledger(self, participant: str) -> Ledger:
        return Ledger(self.participant_folder(participant) / "dose.jsonl")

    def unmixing_path(self, participant: str) -> Path:
        return self.participant_folder(participant) / "ica.json"

    def unmixing(self, participant: str) -> Unmixing | None:
        path = self.unmixing_path(participant)
        return read_record(path, Unmixing) if path.exists() else None

    def withdrawal(self, participant: str) -> str | None:
        """Return why a participant withdrew, if their folder has a ``withdrawn.txt``."""
        path = self.participant_folder(participant) / "withdrawn.txt"
        text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else None
        return text if text is None else " ".join(text.split()) or "no reason given"

    def participant_ids(self) -> list[str]:
        """Return the IDs in natural order, P2 before P10."""
        ids = [path.name.removeprefix("sub-") for path in self.folder.glob("sub-*") if path.is_dir()]
        return sorted(ids, key=lambda id: re.sub(r"\d+", lambda digits: digits[0].zfill(12), id))

    def require(self) -> None:
        if not self.exists:
            raise InputError(f"{self.folder} is not a study: it has no study.json. Make one with 'labctl init'.")

    def select(self, only: Sequence[str] = ()) -> list[str]:
        """Return the IDs in `only`, or all if it is empty. Refuses a folder that is no study, and unknown IDs."""
        self.require()
        ids = self.participant_ids()
        if stray := [id for id in only if id not in ids]:
            raise InputError(f"The study has no participant '{stray[0]}'. {suggest(stray[0], ids)}")
        return [id for id in ids if id in only or not only]

    def participant(self, id: str) -> Participant:
        return read_record(self.participant_folder(id) / "participant.json", Participant)

    def participants(self) -> dict[str, Participant]:
        records = (read_record(path, Participant) for path in sorted(self.folder.glob("sub-*/participant.json")))
        return {record.id: record for record in records}

    def admit(self, id: str, *, left_handed: bool | None, stratum: str | None, simulated: bool) -> Participant:
        """Return who this is, refusing an ID or details that clash with what the study knows. Writes nothing."""
        known = self.participants()
        if twin := next((other for other in known if other != id and _sound(other) == _sound(id)), None):
            raise InputError(f"The study has a participant '{twin}'. Use that ID, or one less like it than '{id}'.")
        if participant := known.get(check_label(id)):
            given = {"left_handed": left_handed, "stratum": stratum, "simulated": simulated}
            for key, value in given.items():
                if value not in (None, stored := getattr(participant, key)):
                    raise InputError(f"Participant {id} is recorded with {key} = {stored}, not {value}. Check the ID.")
            return participant
        strata = self.design.strata if self.exists else ()
        if stratum is None and strata and not simulated:
            raise InputError(f"This study is stratified. Give --stratum, one of: {', '.join(strata)}.")
        if stratum is not None and stratum not in strata:
            raise InputError(f"The study has no stratum '{stratum}'. {suggest(stratum, strata) if strata else ''}")
        return Participant(id=id, left_handed=bool(left_handed), stratum=stratum or UNSTRATIFIED, simulated=simulated)

    def enrol(self, participant: Participant) -> None:
        path = self.participant_folder(participant.id) / "participant.json"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_durably(path, participant.model_dump_json().encode())

    def orders(self) -> dict[str, dict[str, str]]:
        """Return the conditions of each participant who has been unblinded."""
        return {
            who: order for entry in read_lines(self._unblindings, Unblinding) for who, order in entry.orders.items()
        }

    def unblind(self, reason: str, participant: str | None = None) -> Unblinding:
        """Reveal one participant's order, or that of everyone allocated so far. It is logged first."""
        self.require()
        if not reason.strip():
            raise InputError("Give a reason for unblinding. It goes into the study's log.")
        assigned = self.sealed.assignments()
        if participant is not None and participant not in assigned:
            advice = suggest(participant, assigned) if assigned else "Nobody has been."
            raise InputError(f"Participant '{participant}' has not been allocated. {advice}")
        entry = Unblinding(
            date=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            user=getpass.getuser(),
            reason=reason,
            orders={who: dict(one.order) for who, one in assigned.items() if participant in (None, who)},
        )
        append_line(self._unblindings, entry)
        return entry


def _sound(id: str) -> str:
    """Return what is left of an ID without letter case and leading zeros: P01, p01 and P1 are one person."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", id.casefold())
