"""What a study's register says, once its entries are added up."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from labctl.errors import InputError, suggest
from labctl.messages import Record
from labctl.stimulation.allocation import REAL_AND_SHAM, UNSTRATIFIED, Use
from labctl.stimulation.sequences import Scheme
from labctl.store import entries
from labctl.store.entries import Entry

NIGHT_S = 12 * 3600


class Participant(Record):
    """Who someone is. `key` stays when the ID is corrected. In a study of format 1 it is the first ID."""

    id: str
    left_handed: bool = False
    stratum: str = UNSTRATIFIED
    simulated: bool = False
    key: str = ""

    @property
    def list_name(self) -> str | None:
        """Names the list in the allocation from which they take a place. Simulated participants have their own."""
        return None if self.simulated else self.stratum

    def enrolment(self) -> entries.Enrolled:
        return entries.Enrolled(person=self.key, participant=self.id, **self.model_dump(exclude={"id", "key"}))


@dataclass
class Dose:
    intended: entries.Intended
    settled: entries.Settled | None = None

    @property
    def at_most(self) -> float:
        return self.settled.at_most if self.settled else self.intended.planned

    @property
    def over_at(self) -> float:
        """Trains are spread over much longer than they last together."""
        return max(self.intended.wall + self.at_most, self.settled.wall if self.settled else 0.0)


@dataclass
class Session:
    key: str
    name: str
    folder: str
    requires: tuple[str, ...]
    use: Use
    parts: dict[int, entries.Closed | None] = field(default_factory=dict)
    """None while a part runs, or after it crashed."""
    corrections: dict[tuple[int, str], entries.Corrected] = field(default_factory=dict)
    lost: bool = False
    opened: float = 0.0
    """When its latest part began, in Unix seconds."""

    @property
    def outcome(self) -> str:
        last = self.parts[max(self.parts)]
        return last.outcome if last else "interrupted"


@dataclass
class Person:
    participant: Participant
    places: dict[Use, entries.Placed] = field(default_factory=dict)
    sessions: dict[str, Session] = field(default_factory=dict)
    """By key. Of several with one name, the last counts."""
    doses: dict[str, Dose] = field(default_factory=dict)
    codes: dict[tuple[str, int], str] = field(default_factory=dict)
    tunings: list[entries.Tuned] = field(default_factory=list)
    exclusions: set[tuple[str, str]] = field(default_factory=set)
    """The session and the question of each answer that excludes them."""
    excluding_parts: set[tuple[str, int]] = field(default_factory=set)
    withdrawal: entries.Withdrew | None = None
    former_ids: set[str] = field(default_factory=set)
    order: dict[str, str] | None = None
    """Of their blinded blocks, once it has been revealed."""

    @property
    def id(self) -> str:
        return self.participant.id

    @property
    def key(self) -> str:
        return self.participant.key

    @property
    def erased(self) -> bool:
        return bool(self.withdrawal and self.withdrawal.erased)

    @property
    def exclusion(self) -> str:
        """Why they are excluded, if they are."""
        answers = (f"'{question}' in session {self.sessions[key].name}" for key, question in sorted(self.exclusions))
        return f"by the answer to {' and '.join(answers)}" if self.exclusions else ""

    @property
    def current_over_at(self) -> float:
        """When their last current ended, at the latest, in Unix seconds."""
        return max((dose.over_at for dose in self.doses.values()), default=0.0)

    def counting_sessions(self) -> dict[str, Session]:
        """Return the session that counts, for each name."""
        return {session.name: session for session in self.sessions.values()}

    def first_frequencies(self) -> dict[str, float]:
        """Return the own frequency that was first settled on, by its peak's key."""
        return {tuned.peak: tuned.hz for tuned in reversed(self.tunings)}

    def last_active(self, session: Session) -> float:
        """Return when a session last began, or its last current ended."""
        return max([session.opened, *(dose.intended.wall + dose.at_most for dose in self.doses_in(session.key))])

    def sessions_without_place(self) -> list[Session]:
        """Return those with current whose order nothing remembers. Only a study of format 1 can come to that."""
        return [one for key, one in self.sessions.items() if one.use not in self.places and self.doses_in(key)]

    def doses_in(self, session: str, step: int | None = None) -> list[Dose]:
        own = [dose for dose in self.doses.values() if dose.intended.session == session]
        return [dose for dose in own if step in (None, dose.intended.step)]

    def most_in_block(self, session: str, step: int) -> float:
        return sum(dose.at_most for dose in self.doses_in(session, step))

    def most_today(self, session: str, wall: float, *, boot: str, uptime: float) -> float:
        """Return the seconds that can have flowed since midnight or in the last twelve hours.

        The date may be wrong. So doses also count if they are of this `session`, or dated in the future, or if the
        computer has run for under twelve hours since.
        """
        midnight = datetime.datetime.fromtimestamp(wall).replace(hour=0, minute=0, second=0).timestamp()
        since = min(midnight, wall - NIGHT_S)

        def counts(dose: entries.Intended) -> bool:
            recent_by_uptime = bool(boot) and dose.boot == boot and uptime - dose.steady - dose.slept < NIGHT_S
            return dose.wall >= since or dose.session == session or recent_by_uptime

        return sum(dose.at_most for dose in self.doses.values() if counts(dose.intended))


class Register:
    """Read it, and do not change it: one instance serves everyone who reads the same file."""

    def __init__(self, lines: Iterable[Entry]) -> None:
        self.entries = list(lines)
        self.people: dict[str, Person] = {}
        """By key."""
        for entry in self.entries:
            if isinstance(entry, entries.Enrolled):
                details = entry.model_dump(include={"left_handed", "stratum", "simulated"})
                participant = Participant(id=entry.participant, key=entry.person, **details)
                self.people.setdefault(entry.person, Person(participant))
        for entry in self.entries:
            if entry.person in self.people:
                _apply(entry, self.people[entry.person])
        self.by_id = {person.id: person for person in sorted(self.people.values(), key=_natural_order)}
        self.owners = {key: person for person in self.people.values() for key in person.sessions}
        """By a session's key."""

    def person(self, id: str) -> Person:
        if id not in self.by_id:
            advice = suggest(id, self.by_id) if self.by_id else "Nobody is enrolled yet."
            raise InputError(f"The study has no participant '{id}'. {advice}")
        return self.by_id[id]

    def last_current_ended(self) -> float:
        """Return when anybody's did, at the latest, in Unix seconds.

        A settled dose goes by the real clock, since that of a fast rehearsal runs far into the future.
        """
        doses = (dose for person in self.people.values() for dose in person.doses.values())
        return max((dose.settled.wall if dose.settled else dose.over_at for dose in doses), default=0.0)

    def next_place(self, participant: Participant, use: Use, scheme: Scheme = REAL_AND_SHAM) -> entries.Placed:
        taken = [
            placed.place
            for person in self.people.values()
            if person.participant.list_name == participant.list_name
            for placed in person.places.values()
            if (placed.drawn_from, placed.scheme) == (use, scheme)
        ]
        place = max(taken, default=-1) + 1
        return entries.Placed(person=participant.key, use=use, drawn_from=use, place=place, scheme=scheme)

    def scheme_objection(self, participant: Participant, scheme: Scheme, *, by_design: bool) -> str | None:
        """Return why their blinded blocks cannot have these conditions. A letter has one meaning in a whole study.

        Only rehearsals that follow no design are free to differ from each other.
        """
        for person in self.people.values():
            is_alike = person.participant.simulated == participant.simulated
            is_bound = person.key == participant.key or (is_alike and (by_design or not participant.simulated))
            if is_bound and (placed := person.places.get("blinded")) and placed.scheme != scheme:
                return (
                    f"Participant {person.id} was allocated among {placed.scheme}, and this protocol has {scheme}. "
                    "Put those back, or start a new study for these."
                )
        return None

    def declarations(self, *, simulated: bool) -> list[entries.Declared]:
        """Return the designs that real sessions, or rehearsals, have run by."""
        declared = [entry for entry in self.entries if isinstance(entry, entries.Declared)]
        whose = {key for key, person in self.people.items() if person.participant.simulated == simulated}
        return [entry for entry in declared if entry.person in whose]

    def codes(self) -> set[str]:
        return {code for person in self.people.values() for code in person.codes.values()}


def _apply(entry: Entry, person: Person) -> None:
    """An entry about a session that the register has lost is passed over. Reconciling finds the loss."""
    session = person.sessions.get(getattr(entry, "session", ""))
    match entry:
        case entries.Placed():
            person.places.setdefault(entry.use, entry)
        case entries.Opened():
            new = Session(entry.session, entry.name, entry.folder, entry.requires, entry.use)
            session = person.sessions.setdefault(entry.session, new)
            session.parts.setdefault(entry.part, None)
            session.opened = max(session.opened, entry.wall)
        case entries.Tuned():
            person.tunings.append(entry)
        case entries.Closed() if session:
            session.parts[entry.part] = entry
        case entries.Intended():
            person.doses.setdefault(entry.id, Dose(entry))
        case entries.Settled() if entry.dose in person.doses:
            person.doses[entry.dose].settled = entry
        case entries.CodeIssued():
            person.codes[entry.session, entry.step] = entry.code
        case entries.Excluded() if session and (entry.session, entry.part) not in person.excluding_parts:
            person.excluding_parts.add((entry.session, entry.part))
            person.exclusions.add((entry.session, entry.question))
        case entries.Corrected() if session:
            session.corrections[entry.step, entry.question] = entry
            change = person.exclusions.add if entry.excludes else person.exclusions.discard
            change((entry.session, entry.question))
        case entries.RunAgain() if session:
            person.sessions[entry.session] = person.sessions.pop(entry.session)
        case entries.Lost() if session:
            session.lost = True
        case entries.Renamed():
            person.former_ids.add(person.id)
            person.participant = person.participant.model_copy(update={"id": entry.participant})
        case entries.Withdrew() if not person.erased:
            person.withdrawal = entry
        case entries.Reinstated() if not person.erased:
            person.withdrawal = None
        case entries.Unblinded():
            person.order = entry.order


def _natural_order(person: Person) -> str:
    """P2 comes before P10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), person.id)
