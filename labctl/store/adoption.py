"""The entries that a session's journals call for, and that the register lacks."""

import datetime
from collections.abc import Iterator
from pathlib import Path

from labctl.stimulation.allocation import Use
from labctl.stimulation.sequences import Scheme
from labctl.store import entries
from labctl.store.entries import Entry
from labctl.store.journal import Json, PartFiles, checksum, read_header
from labctl.store.register import Participant, Person
from labctl.store.testimony import Stretch, Testimony


def participant_in(header: Json) -> Participant:
    return Participant(
        id=header["participant"],
        left_handed=header["setup"]["left_handed"],
        stratum=header.get("stratum", "all"),
        simulated=header["simulated"],
        key=header["person"],
    )


def use_in(header: Json) -> Use:
    stimulation = header["setup"]["protocol"]["stimulation"]
    return "blinded" if stimulation and stimulation["blinded"] else "open"


def _scheme_in(header: Json) -> Scheme:
    stimulation = header["setup"]["protocol"]["stimulation"]
    conditions = tuple(sorted(stimulation["conditions"]))
    return Scheme(conditions=conditions, allocation=stimulation.get("allocation", "crossover"))


def start_of(header: Json) -> float:
    return datetime.datetime.fromisoformat(header["started"]).timestamp()


def free_folder(person: Person | None, name: str) -> str:
    """Return ``ses-NAME``, or for a session that is run again ``ses-NAME_2``, and so on."""
    earlier = sum(session.name == name for session in person.sessions.values()) if person else 0
    return f"ses-{name}_{earlier + 1}" if earlier else f"ses-{name}"


def missing_entries(part: PartFiles, testimony: Testimony, person: Person) -> Iterator[Entry]:
    """Yield what the register does not yet say of a part, ending with the entry that closes it."""
    header = read_header(part)
    key, protocol = header["session"], header["setup"]["protocol"]
    about: Json = {"person": person.key, "wall": start_of(header)}
    session, use = person.sessions.get(key), use_in(header)
    known_part = bool(session and part.number in session.parts)
    if not known_part:
        folder = session.folder if session else free_folder(person, protocol["name"])
        requires = tuple(protocol["requires"])
        yield entries.Opened(
            session=key, part=part.number, name=protocol["name"], folder=folder, requires=requires, use=use, **about
        ).derived()
    if testimony.place is not None and use not in person.places:
        yield entries.Placed(
            use=use, drawn_from=use, place=testimony.place, scheme=_scheme_in(header), **about
        ).derived()
    tuned = {(one.session, one.peak) for one in person.tunings}
    for peak, hz in testimony.frequencies.items():
        if (key, peak) not in tuned:
            yield entries.Tuned(session=key, peak=peak, hz=hz, **about).derived()
    # Format 1 names no doses. Those of a part that the register knows were paired when it was first read.
    for stretch in (one for one in testimony.stretches if one.dose or not known_part):
        known = person.doses.get(stretch.dose)
        began = start_of(header) + stretch.start - (testimony.first_time or stretch.start)
        intended = known.intended if known else _intention(stretch, person.key, key, part.number, began)
        if not known:
            yield intended
        if stretch.surely_over and not (known and known.settled):
            figures: Json = {"at_least": stretch.at_least, "at_most": stretch.at_most}
            yield entries.Settled(person=person.key, dose=intended.id, **figures).derived()
    if testimony.excluded_by and (key, part.number) not in person.excluding_parts:
        step, question = testimony.excluded_by
        yield entries.Excluded(session=key, part=part.number, step=step, question=question, **about).derived()
    yield _closing(part.journal, testimony, session=key, part=part.number, person=person.key)


def _intention(stretch: Stretch, person: str, session: str, part: int, wall: float) -> entries.Intended:
    intended = entries.Intended(
        person=person,
        wall=wall,
        session=session,
        part=part,
        step=stretch.step,
        planned=stretch.planned,
        steady=stretch.start,
    )
    return intended.model_copy(update={"id": stretch.dose}) if stretch.dose else intended.derived()


def _closing(journal: Path, testimony: Testimony, *, session: str, part: int, person: str) -> Entry:
    size, sha256 = journal.stat().st_size, checksum(journal)
    return entries.Closed(
        person=person, session=session, part=part, outcome=testimony.outcome, size=size, sha256=sha256
    ).derived()
