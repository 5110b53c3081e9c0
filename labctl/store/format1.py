"""The register of a study from before there was one, derived from the files that such a study kept."""

import datetime
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from labctl.errors import InputError
from labctl.io.files import read_lines
from labctl.io.reading import read_record
from labctl.messages import Record
from labctl.stimulation.allocation import Name, Sealed, Use
from labctl.store import adoption, entries
from labctl.store.entries import Entry
from labctl.store.journal import Json, PartFiles, count_parts, read_header
from labctl.store.register import Participant, Person, Register, Session
from labctl.store.testimony import Stretch, Testimony, read_testimony

_SAME_START_S = 5.0


class _Assignment(Record):
    participant: str
    stratum: str | None
    first: Name


class _Logged(Record):
    wall: float
    what: str
    details: Json


class _Dose(Record):
    number: int
    session: str
    step: int
    wall: float
    steady: float
    planned: float
    delivered: float | None = None


class _Code(Record):
    code: str
    participant: str
    session: str
    step: int


class _Unblinding(Record):
    date: datetime.datetime
    user: str
    reason: str
    orders: dict[str, dict[str, str]]


def register_of(folder: Path) -> Register:
    """Deriving it reads every journal, so the result is kept for as long as no file changes."""
    files = [path for pattern in ("*.jsonl", "*/*.json*", "*/*/journal*.jsonl") for path in folder.glob(pattern)]
    return _derive(folder.resolve(), frozenset((path, path.stat().st_size, path.stat().st_mtime_ns) for path in files))


def fits_allocation(sealed: Sealed) -> bool:
    """Return whether each order that was given out is what the allocation has at that place."""
    try:
        return all(sealed.order("blinded", one.stratum, place)["A"] == one.first for one, place in _places(sealed))
    except InputError:
        return False


def recover_place(study_folder: Path, register: Register, person: Person, session: Session) -> Entry | None:
    """Find a place with the order that a session had, by the assignments or else by the guard's sealed log."""
    sealed = Sealed(study_folder / "sealed")
    first = next((one.first for one, _ in _places(sealed) if one.participant == person.key), None)
    part = PartFiles(study_folder / f"sub-{person.id}" / session.folder, 1)
    if not first and part.begun and (prescribed := _prescriptions(sealed, person.key).get(session.name)):
        ((_, block),) = read_header(part)["setup"]["protocol"]["steps"][prescribed[0].details["step"]].items()
        real_first = (block["stimulation"] == "A") == (prescribed[0].details["condition"] == "real")
        first = "real" if real_first else "sham"
    if not first:
        return None
    place = register.next_place(person.participant, "blinded").place
    while sealed.order("blinded", person.participant.list_name, place)["A"] != first:
        place += 1
    return entries.Placed(person=person.key, use=session.use, drawn_from="blinded", place=place)


@lru_cache(maxsize=1)
def _derive(folder: Path, state_of_files: frozenset[object]) -> Register:
    sealed, homes = Sealed(folder / "sealed"), _homes(folder)
    places = {}
    for assignment, place in _places(sealed):
        id, stratum = assignment.participant, assignment.stratum
        places[id] = place
        # Someone whose folder is gone still holds their place.
        absent = Participant(id=id, key=id, stratum=stratum or "all", simulated=stratum is None)
        homes.setdefault(id, (absent, folder / f"sub-{id}"))
    found: list[Entry] = []
    for key, (participant, home) in homes.items():
        found += _Participant(participant, home, sealed).entries(places.get(key))
    for unblinding in read_lines(folder / "unblinding.jsonl", _Unblinding):
        decided: Json = {"user": unblinding.user, "reason": unblinding.reason, "wall": unblinding.date.timestamp()}
        for id, order in unblinding.orders.items():
            found.append(entries.Unblinded(person=id, order=order, **decided).derived())
    return Register(found)


def _places(sealed: Sealed) -> Iterator[tuple[_Assignment, int]]:
    """Each participant took the next place of their stratum."""
    taken: Counter[str | None] = Counter()
    for assignment in read_lines(sealed.folder / "assignments.jsonl", _Assignment):
        yield assignment, taken[assignment.stratum]
        taken[assignment.stratum] += 1


def _prescriptions(sealed: Sealed, id: str) -> dict[str, list[_Logged]]:
    """Return what the guard prepared for a participant, by the session's name."""
    logs = {path.stem.partition("_ses-")[2]: path for path in sealed.folder.glob(f"sub-{id}_ses-*.jsonl")}
    return {name: [one for one in read_lines(log, _Logged) if one.what == "prescribed"] for name, log in logs.items()}


def _homes(folder: Path) -> dict[str, tuple[Participant, Path]]:
    """Return each participant with their folder. Of a folder and its copies, the one that bears their ID counts."""
    homes: dict[str, tuple[Participant, Path]] = {}
    for card in sorted(folder.glob("*/participant.json")):
        with suppress(InputError):  # their journals say who they are
            participant = read_record(card, Participant)
            key = participant.key or participant.id
            if key not in homes or card.parent.name == f"sub-{participant.id}":
                homes[key] = participant.model_copy(update={"key": key}), card.parent
    return homes


class _Participant:
    def __init__(self, participant: Participant, home: Path, sealed: Sealed) -> None:
        self._participant, self._home, self._sealed = participant, home, sealed
        self._found: list[Entry] = [participant.enrolment().derived()]
        self._ledger: list[_Dose] = []
        with suppress(InputError):  # the journals have their doses too
            self._ledger = list({dose.number: dose for dose in read_lines(home / "dose.jsonl", _Dose)}.values())
        self._uses: set[Use] = set()

    def entries(self, place: int | None) -> list[Entry]:
        key = self._participant.key
        for journal in sorted(self._home.glob("*/journal.jsonl")):
            with suppress(InputError):  # a damaged journal is found again when the books are reconciled
                self._add_session(journal.parent)
        self._add_lost_sessions()
        sessions = {name: session.key for name, session in self._person.counting_sessions().items()}
        for dose in self._ledger:  # those that no journal remembers
            self._found += self._dose_entries(dose, sessions.get(dose.session, dose.session), part=1, at_least=0.0)
        for code in read_lines(self._sealed.folder / "codes-issued.jsonl", _Code):
            if code.participant == key:
                session = sessions.get(code.session, code.session)
                self._found.append(entries.CodeIssued(person=key, session=session, step=code.step, code=code.code))
        if place is not None:
            # Open-label blocks showed the order at this place. So blinded ones take a new one, unless they have begun.
            uses: set[Use] = self._uses or {"blinded"}
            self._found += [
                entries.Placed(person=key, use=use, drawn_from="blinded", place=place) for use in sorted(uses)
            ]
        return [entry if isinstance(entry, entries.Intended) else entry.derived() for entry in self._found]

    def _add_lost_sessions(self) -> None:
        """The guard's sealed log outlasts a session's folder. With no ledger, all that it prepared counts."""
        for name, prescribed in _prescriptions(self._sealed, self._participant.key).items():
            if not prescribed or name in self._person.counting_sessions():
                continue
            about: Json = {"person": self._participant.key, "session": f"{self._participant.key}-{name}", "part": 1}
            self._uses.add("blinded")
            self._found.append(entries.Opened(name=name, folder=f"ses-{name}", requires=(), use="blinded", **about))
            for one in prescribed if not any(dose.session == name for dose in self._ledger) else ():
                step, seconds = one.details["step"], one.details["seconds"]
                self._found.append(
                    entries.Intended(step=step, planned=seconds, steady=one.wall, wall=one.wall, **about).derived()
                )

    @property
    def _person(self) -> Person:
        return Register(self._found).people[self._participant.key]

    def _add_session(self, folder: Path) -> None:
        for number in range(1, count_parts(folder) + 1):
            part = PartFiles(folder, number)
            header, testimony = read_header(part), read_testimony(part)
            is_copy = number == 1 and header["session"] in self._person.sessions
            if is_copy or header["engine"] > 1:  # a later part is found when the books are reconciled
                return
            if testimony.stretches:
                self._uses.add(adoption.use_in(header))
            self._pair_doses(testimony, header["setup"]["protocol"]["name"], header["session"], number)
            self._found += adoption.missing_entries(part, testimony, self._person)

    def _pair_doses(self, testimony: Testimony, name: str, session: str, part: int) -> None:
        """The ledger knew the most that had flowed. The journal knows the least."""
        for stretch in testimony.stretches:
            if dose := next((dose for dose in self._ledger if dose.session == name and _same(dose, stretch)), None):
                self._ledger.remove(dose)
                intended, *settled = self._dose_entries(dose, session, part, stretch.at_least)
                self._found += [intended, *settled]
                stretch.dose = intended.id

    def _dose_entries(self, dose: _Dose, session: str, part: int, at_least: float) -> Iterator[Entry]:
        about: Json = {"person": self._participant.key, "wall": dose.wall}
        intended = entries.Intended(
            session=session, part=part, step=dose.step, planned=dose.planned, steady=dose.steady, **about
        ).derived()
        yield intended
        if dose.delivered is not None:
            at_least = min(at_least, dose.delivered)
            yield entries.Settled(dose=intended.id, at_least=at_least, at_most=dose.delivered, **about)


def _same(dose: _Dose, stretch: Stretch) -> bool:
    return dose.step == stretch.step and abs(dose.steady - stretch.start) < _SAME_START_S
