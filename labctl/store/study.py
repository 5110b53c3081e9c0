"""A study's folder: its register, its allocation, and where each participant's files belong."""

import datetime
import getpass
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from filelock import FileLock, Timeout

from labctl.config.base import check_label
from labctl.errors import InputError, command_line, suggest
from labctl.io.files import append_line, computer_folder, replace, write_durably
from labctl.io.reading import read_record
from labctl.messages import Record
from labctl.stimulation.allocation import UNSTRATIFIED, Sealed
from labctl.store import entries, format1
from labctl.store.copies import Copy, unite
from labctl.store.register import Participant, Person, Register, Session

if TYPE_CHECKING:
    from labctl.predictor.unmixing import Unmixing


class Manifest(Record):
    """``study.json``. `id` is the checksum of the allocation."""

    format: Literal[1, 2] = 2
    id: str = ""
    strata: tuple[str, ...] = ()


class Unblinding(Record):
    """`orders` gives each revealed participant's conditions, as ``{"A": "real", "B": "sham"}``."""

    date: str
    user: str
    reason: str
    orders: dict[str, dict[str, str]]


class Study:
    """The register is kept three times, so that no one restore can turn it back unnoticed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sealed = Sealed(folder / "sealed")
        self.manifest_path = folder / "study.json"
        self.own_copy = Copy(folder / "register.jsonl")
        self.sealed_copy = Copy(self.sealed.folder / "register.jsonl")
        self.register_lock = FileLock(folder / ".register.lock")
        """Held while the copies are written or compared. A cohort is simulated by many processes at once."""

    @classmethod
    def around(cls, session: Path) -> Study:
        """Return the study in whose folder a session lies, if any. A participant's folder may be a link."""
        as_given = cls(Path(os.path.abspath(session)).parent.parent)  # noqa: PTH100
        return as_given if as_given.exists else cls(session.resolve().parent.parent)

    def __reduce__(self) -> tuple[type[Study], tuple[Path]]:
        return Study, (self.folder,)

    @property
    def exists(self) -> bool:
        return self.manifest_path.exists() or self.own_copy.path.exists()

    @property
    def ever_existed(self) -> bool:
        """Whether the folder holds anything of a study, though it may have lost the files that make it one."""
        return self.exists or self.sealed.folder.exists() or any(self.folder.glob("sub-*/ses-*/journal.jsonl"))

    @property
    def manifest(self) -> Manifest:
        self.require()
        if not self.manifest_path.exists():
            raise InputError(f"{self.manifest_path} is missing. To mend it, run: {self.repair_command}")
        return read_record(self.manifest_path, Manifest)

    @property
    def id(self) -> str:
        """Tells this study from any other, wherever its folder lies. Empty if nothing says it any more."""
        with suppress(InputError):
            return self.manifest.id or self.sealed.checksum()
        with suppress(InputError):
            return self.sealed.checksum()
        return ""

    @property
    def computer_copy(self) -> Copy:
        """The entries about real participants. It lies outside the study, so it outlasts a restore of all of it."""
        return Copy(computer_folder() / "studies" / f"{self.id or 'unknown'}.jsonl")

    def create(self, strata: Sequence[str] = (), *, rehearsal_seed: int | None = None) -> None:
        """Make the folder and draw the allocation."""
        if self.ever_existed:
            advice = "" if self.manifest_path.exists() else f" To mend it, run: {self.repair_command}"
            raise InputError(f"{self.folder} is a study already, and its allocation must not be drawn again.{advice}")
        if len({name.casefold() for name in strata}) < len(strata):
            raise InputError("A stratum is listed twice.")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.sealed.draw(strata, rehearsal_seed=rehearsal_seed)
        self.write_manifest()
        write_durably(self.own_copy.path, b"")

    def write_manifest(self) -> None:
        strata = tuple(name for name in self.sealed.allocation().strata if name != UNSTRATIFIED)
        replace(self.manifest_path, Manifest(id=self.sealed.checksum(), strata=strata).model_dump_json().encode())

    @property
    def repair_command(self) -> str:
        return command_line("repair", self.folder, "--reason", "TEXT")

    def require(self) -> None:
        if self.exists:
            return
        if self.ever_existed:  # so 'labctl init' would refuse it
            lost = f"The study {self.folder} has lost study.json and its register."
            raise InputError(f"{lost} To mend it, run: {self.repair_command}")
        advice = f"It lies in the study {outer}." if (outer := self.enclosing) else "Make one with 'labctl init'."
        raise InputError(f"{self.folder} is not a study: it has no study.json. {advice}")

    @property
    def enclosing(self) -> Path | None:
        """The folder of another study that this one lies in."""
        return next((outer for outer in self.folder.resolve().parents if (outer / "study.json").exists()), None)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other runs out. The system releases the lock if this process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another labctl is running a session in {self.folder.resolve()}. Wait for it.") from None
        try:
            yield
        finally:
            lock.release()

    @property
    def is_format_1(self) -> bool:
        """Whether it has no register yet. Reading leaves it so; the first entry upgrades it."""
        if self.own_copy.path.exists() or self.sealed_copy.path.exists():
            return False
        return self.manifest_path.exists() and self.manifest.format == 1

    def register(self) -> Register:
        return format1.register_of(self.folder) if self.is_format_1 else self.own_copy.whole().register

    def record(self, *new: entries.Entry) -> None:
        """Add entries to each copy of the register, and wait for the disk."""
        with self.register_lock:
            self.upgrade()
            self.own_copy.append(new)
            if self.sealed.folder.is_dir():  # if it has gone, nothing may stand in the way of putting it back
                self.sealed_copy.append(new)
            self._remember_on_computer(new)

    def _remember_on_computer(self, new: Sequence[entries.Entry]) -> None:
        # If the study's own copy has been lost, this computer's still knows who is real.
        people = self.computer_copy.read().register.people | self.own_copy.read().register.people
        real = [entry for entry in new if entry.person in people and not people[entry.person].participant.simulated]
        if real and self.id:
            with suppress(OSError):  # the study's own two copies are the ones that must be written
                self.computer_copy.path.parent.mkdir(parents=True, exist_ok=True)
                self.computer_copy.append(real)

    def upgrade(self) -> None:
        """Give a study of format 1 its register."""
        with self.register_lock:
            if self.is_format_1:
                self.require_own_allocation()
                known = self.register().entries
                self.own_copy.rewrite(known)
                self.sealed_copy.rewrite(known)
                self.write_manifest()
                self._remember_on_computer(known)

    def participant_folder(self, participant: str) -> Path:
        return self.folder / f"sub-{participant}"

    def folder_of(self, person: Person, session: Session) -> Path:
        return self.participant_folder(person.id) / session.folder

    def session_folder(self, participant: str, name: str) -> Path:
        """Return the folder of their latest session of this name, or where a first one would go."""
        person = self.register().by_id.get(participant)
        session = person.counting_sessions().get(name) if person else None
        return self.participant_folder(participant) / (session.folder if session else f"ses-{name}")

    def unmixing_path(self, participant: str) -> Path:
        return self.participant_folder(participant) / "ica.json"

    def unmixing(self, participant: str) -> Unmixing | None:
        from labctl.predictor.unmixing import Unmixing  # which loads NumPy, as the books need not

        path = self.unmixing_path(participant)
        return read_record(path, Unmixing) if path.exists() else None

    def withdrawal(self, person: Person) -> str | None:
        """Return why a participant withdrew, by the register or by a ``withdrawn.txt`` in their folder."""
        if person.withdrawal:
            return person.withdrawal.reason
        path = self.participant_folder(person.id) / "withdrawn.txt"
        if not path.exists():
            return None
        return " ".join(path.read_text(encoding="utf-8-sig", errors="replace").split()) or "no reason given"

    def select(self, only: Sequence[str] = ()) -> list[str]:
        """Return the IDs in `only`, or all if it is empty. Refuses a folder that is no study, and unknown IDs."""
        self.require()
        register = self.register()
        wanted = {register.person(id).id for id in only}
        return [id for id in register.by_id if id in wanted or not only]

    def participant(self, id: str) -> Participant:
        return self.register().person(id).participant

    def check_new_id(self, id: str, *, but: str = "") -> None:
        """Refuse an ID that could be taken for anyone else's."""
        check_label(id)
        for other in self.register().by_id:
            if other != but and _sound(other) == _sound(id):
                raise InputError(
                    f"The study has a participant '{other}'. Use that ID, or one less like it than '{id}'."
                )

    def admit(self, id: str, *, left_handed: bool | None, stratum: str | None, simulated: bool) -> Participant:
        """Return who this is, refusing an ID or details that clash with what the study knows. Writes nothing."""
        if person := self.register().by_id.get(id):
            given = {"left_handed": left_handed, "stratum": stratum, "simulated": simulated}
            for key, value in given.items():
                if value not in (None, stored := getattr(person.participant, key)):
                    raise InputError(f"Participant {id} is recorded with {key} = {stored}, not {value}. Check the ID.")
            return person.participant
        self.check_new_id(id)
        strata = self.manifest.strata if self.exists else ()
        if stratum is None and strata and not simulated:
            raise InputError(f"This study is stratified. Give --stratum, one of: {', '.join(strata)}.")
        if stratum is not None and stratum not in strata:
            raise InputError(f"The study has no stratum '{stratum}'. {suggest(stratum, strata) if strata else ''}")
        return Participant(
            id=id,
            left_handed=bool(left_handed),
            stratum=stratum or UNSTRATIFIED,
            simulated=simulated,
            key=entries.new_key(),
        )

    def write_card(self, participant: Participant) -> None:
        """Write ``participant.json``, by which their folder is known again under any name."""
        path = self.participant_folder(participant.id) / "participant.json"
        path.parent.mkdir(exist_ok=True)
        replace(path, participant.model_dump_json().encode())

    def unblind(self, reason: str, participant: str | None = None) -> Unblinding:
        """Reveal one participant's order, or that of everyone allocated so far. It is logged first.

        This is also for emergencies, so it works while a session runs, and whatever else is wrong with the books.
        """
        self.require()
        require_reason(reason, "unblinding")
        self.upgrade()
        register = Register(unite(self.own_copy, self.sealed_copy, self.computer_copy))
        people = [person for person in register.by_id.values() if person.places and participant in (None, person.id)]
        if participant is not None and not people:
            placed = [person.id for person in register.by_id.values() if person.places]
            advice = suggest(participant, placed) if placed else "Nobody has been."
            raise InputError(f"Participant '{participant}' has not been allocated. {advice} See 'labctl status'.")
        orders = {person.id: self._order(person) for person in people}
        revealed = [
            entries.Unblinded(person=person.key, order=orders[person.id], reason=reason)
            for person in people
            if "blinded" in person.places
        ]
        self.record(*revealed)
        date = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        unblinding = Unblinding(date=date, user=getpass.getuser(), reason=reason, orders=orders)
        append_line(self.folder / "unblinding.jsonl", unblinding)
        return unblinding

    def require_own_allocation(self) -> None:
        """Refuse a sealed folder that is missing, damaged or another study's."""
        self.sealed.allocation()
        if self.id != self.sealed.checksum() or (self.is_format_1 and not format1.fits_allocation(self.sealed)):
            raise InputError(
                f"{self.sealed.folder} holds another study's allocation. Put back this study's own, from any backup."
            )

    def _order(self, person: Person) -> dict[str, str]:
        self.require_own_allocation()
        placed = person.places.get("blinded") or person.places["open"]
        return self.sealed.order(placed.drawn_from, person.participant.list_name, placed.place, placed.scheme)


def require_reason(reason: str, what: str) -> None:
    if not reason.strip():
        raise InputError(f"Give a reason for {what}. It goes into the study's register.")


def _sound(id: str) -> str:
    """Return what is left of an ID without letter case and leading zeros: P01, p01 and P1 are one person."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", id.casefold())
