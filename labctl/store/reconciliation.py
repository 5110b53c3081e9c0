"""Compare the register with its copies, the allocation, the folders and the journals."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from labctl.errors import InputError, command_line
from labctl.store import adoption, entries
from labctl.store.entries import Entry
from labctl.store.journal import PartFiles, count_parts, read_header, session_key
from labctl.store.register import Person, Register, Session
from labctl.store.study import Study
from labctl.store.testimony import read_testimony

_REPAIR = "{repair}"  # `describe` puts the command in its place
_DECIDES_WHO_COUNTS = entries.Withdrew | entries.Excluded | entries.Corrected
_WRITTEN_AT_THE_END = entries.Closed | entries.Excluded | entries.Settled | entries.Tuned
_MOST_SHOWN = 10


@dataclass(frozen=True)
class Disagreement:
    """It stops the participants whom it `concerns`, or everyone. An analysis stops only if it is `misleading`."""

    problem: str
    remedy: str = f"Run: {_REPAIR}"
    concerns: frozenset[str] = frozenset()
    misleading: bool = False


@dataclass
class Findings:
    disagreements: list[Disagreement] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Things that do no harm, such as a copy of a folder."""
    routine: list[Entry] = field(default_factory=list)
    """Entries that only a crash kept from being written. They are added without asking."""
    forgotten: list[Entry] = field(default_factory=list)
    """Entries that the register has lost, as the journals give them."""
    stray_journals: list[Path] = field(default_factory=list)
    """Those that lie among another session's parts, as when a backup is copied over a folder."""
    misplaced_people: dict[Path, Path] = field(default_factory=dict)
    misplaced_sessions: dict[Path, Path] = field(default_factory=dict)
    broken: list[tuple[Person, Session]] = field(default_factory=list)


def reconcile(study: Study, *, only: str | None = None) -> Findings:
    """Return what does not fit. `only` spares reading other people's journals, which may be being written."""
    findings = Findings()
    homes, folders = _survey(study.folder)
    _compare_copies(study, findings)
    if any(disagreement.misleading for disagreement in findings.disagreements):
        return findings  # everything else would be judged by a register that is known to be wrong
    register = study.register()
    for key, places in folders.items():
        if key not in register.owners:
            _adopt(study, places[0], findings, only_if_stimulated=only is not None)
    for person in register.people.values():
        if only in (None, person.id):
            _find_home(study, person, homes.get(person.key, []), findings)
            _require_places(person, findings)
            for session in person.sessions.values():
                _find_session(study, person, session, folders.get(session.key, []), findings)
    return findings


def refuse(study: Study, disagreements: list[Disagreement]) -> None:
    if disagreements:
        lines = [describe(study, disagreement) for disagreement in disagreements[:_MOST_SHOWN]]
        raise InputError("\n".join(["The study's books disagree.", *lines]))


def describe(study: Study, disagreement: Disagreement) -> str:
    remedy = disagreement.remedy.replace(_REPAIR, study.repair_command)
    return f"{disagreement.problem} {remedy}".strip()


def stopping(findings: Findings, *ids: str) -> list[Disagreement]:
    """Return the disagreements that stand in the way of anything that is done for these participants."""
    return [one for one in findings.disagreements if not one.concerns or one.concerns & set(ids)]


def catch_up(study: Study, *ids: str) -> None:
    """Refuse if the books disagree about these participants, and add what a crash left out. Needs the study's lock."""
    with study.register_lock:
        findings = reconcile(study)
        refuse(study, stopping(findings, *ids))
        if not study.is_format_1:
            mirrored = study.sealed_copy.read().entries
            if behind := [entry for entry in study.register().entries if entry.id not in mirrored]:
                study.sealed_copy.append(behind)
        if findings.routine:
            study.record(*findings.routine)


@contextmanager
def agreed(study: Study, *ids: str) -> Iterator[Register]:
    """Hold a study whose books agree about these participants, in order to change them."""
    study.require()
    with study.lock():
        catch_up(study, *ids)
        yield study.register()


def require_readable(study: Study) -> None:
    """Refuse to analyse by a register that has lost something. Whose files are missing is only left out."""
    study.require()
    refuse(study, [one for one in reconcile(study).disagreements if one.misleading])


def damage(folder: Path, session: Session) -> str:
    """Return how the journals in a folder fall short of what the register knows of the session, if they do."""
    for number, closed in sorted(session.parts.items()):
        journal = PartFiles(folder, number).journal
        try:
            if journal.stat().st_size < (closed.size if closed else 1):
                return f"has lost the end of {journal.name}"
        except OSError:
            return f"has lost {journal.name}"
    return ""


def trouble(study: Study, person: Person, session: Session) -> str:
    """Return what is wrong with a session's folder, if anything."""
    folder = study.folder_of(person, session)
    return damage(folder, session) if session_key(folder) == session.key else "is missing"


def _survey(folder: Path) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    """Return the folders of each person and of each session, by what is in them."""
    homes, sessions = defaultdict(list), defaultdict(list)
    for outer in _subfolders(folder):
        if key := card_key(outer):
            homes[key].append(outer)
        for inner in (outer, *_subfolders(outer)):
            with suppress(PermissionError):
                if key := session_key(inner):
                    sessions[key].append(inner)
    return homes, sessions


def _subfolders(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as found:
        return [folder / name for name in sorted(entry.name for entry in found if entry.is_dir())]
    return []


def card_key(home: Path) -> str | None:
    with suppress(OSError, ValueError, KeyError, AttributeError):
        card = json.loads((home / "participant.json").read_bytes())
        return str(card.get("key") or card["id"])
    return None


def _compare_copies(study: Study, findings: Findings) -> None:
    report = findings.disagreements.append
    try:
        study.require_own_allocation()
    except InputError as error:
        # Without sealed/ a study can still be analysed, by the orders that were unblinded.
        report(Disagreement(str(error), remedy=""))
    try:
        study.manifest  # noqa: B018
    except InputError:
        report(Disagreement("study.json is missing or damaged."))

    # Entries are written in the opposite order, so a session that runs meanwhile cannot make the register look short.
    computer = study.computer_copy.read()
    sealed = study.sealed_copy.read()
    own = study.own_copy.read()
    if own.damage:
        report(Disagreement(f"register.jsonl, {own.damage}", misleading=True))
        return
    known = [entry.id for entry in study.register().entries]
    if lost := sealed.entries.keys() - set(known):
        problem = f"register.jsonl lacks {_count(lost)} of those in sealed/, as if it were restored from a backup."
        report(Disagreement(problem, misleading=True))
    elif lost := computer.entries.keys() - set(known):
        report(
            Disagreement(
                f"The register lacks {_count(lost)} that this computer has written for this study, as if the study "
                "were restored from a backup, or this were a copy of it.",
                f"If this is the folder to go on with, run: {_REPAIR}",
                misleading=any(isinstance(computer.entries[id], _DECIDES_WHO_COUNTS) for id in lost),
            )
        )
    # A crash between the two writes leaves out one entry.
    behind = set(known[:-1]) - sealed.entries.keys()
    if behind and study.sealed.folder.is_dir() and not study.is_format_1:
        report(Disagreement(f"sealed/ lacks {_count(behind)} of the register, as if it were restored from a backup."))


def _count(ids: set[str]) -> str:
    return "1 entry" if len(ids) == 1 else f"{len(ids)} entries"


def _require_places(person: Person, findings: Findings) -> None:
    for session in () if person.withdrawal else person.sessions_without_place():
        findings.disagreements.append(
            Disagreement(
                f"Participant {person.id} was stimulated in session {session.name}, but holds no place in the "
                "allocation, as if sealed/ were restored from an older backup.",
                "If no record has their order, put back a later sealed/, or withdraw them. "
                f"To look for it, run: {_REPAIR}",
                frozenset({person.id}),
            )
        )


def _find_home(study: Study, person: Person, homes: list[Path], findings: Findings) -> None:
    expected = study.participant_folder(person.id)
    if person.erased:
        if homes:
            erase = command_line("withdraw", study.folder, "--participant", person.id, "--erase", "--reason", "TEXT")
            problem = f"{homes[0].name} holds data of participant {person.id}, which were to be erased."
            findings.disagreements.append(Disagreement(problem, f"Run: {erase}", frozenset({person.id})))
        return
    if not person.withdrawal and (reason := study.withdrawal(person)) and expected in homes:
        findings.routine.append(entries.Withdrew(person=person.key, reason=reason, erased=False))
    if expected in homes:
        findings.notes += [
            f"{home.name} is a copy of {expected.name}, and is ignored." for home in homes if home != expected
        ]
    elif homes:
        findings.misplaced_people[homes[0]] = expected
        findings.disagreements.append(
            Disagreement(
                f"Participant {person.id}'s files are in {homes[0].name}, not in {expected.name}.",
                f"An ID is changed with 'labctl rename'. First, to move them back, run: {_REPAIR}",
                frozenset({person.id, homes[0].name.removeprefix("sub-")}),
            )
        )


def _find_session(study: Study, person: Person, session: Session, places: list[Path], findings: Findings) -> None:
    if person.erased:
        return
    expected = study.folder_of(person, session)
    title = f"Session {session.name} of participant {person.id}"
    whole = [place for place in places if not damage(place, session)]
    # Of a session and its copies, the one that went furthest counts.
    best = max(whole, key=lambda place: (_length(place) if len(whole) > 1 else 0, place == expected), default=None)
    if best is None:
        if not session.lost:
            findings.broken.append((person, session))
            problem = f"{title} {trouble(study, person, session)}: {expected}."
            remedy = f"Put it back. To go on without it, run: {_REPAIR}"
            findings.disagreements.append(Disagreement(problem, remedy, frozenset({person.id})))
        return
    if best != expected and best.parent not in findings.misplaced_people:
        findings.misplaced_sessions[best] = expected
        concerns = frozenset({person.id, best.parent.name.removeprefix("sub-")})
        findings.disagreements.append(Disagreement(f"{title} is in {best}, not in {expected}.", concerns=concerns))
    unread = [number for number, closed in session.parts.items() if not closed or _size(best, number) != closed.size]
    if PartFiles(best, max(session.parts) + 1).journal.exists():
        unread += range(max(session.parts) + 1, count_parts(best) + 1)
    _hear_journals(person, best, sorted(unread), findings)


def _size(folder: Path, part: int) -> int:
    return PartFiles(folder, part).journal.stat().st_size


def _length(folder: Path) -> int:
    return sum(_size(folder, number) for number in range(1, count_parts(folder) + 1))


def _hear_journals(person: Person, folder: Path, numbers: list[int], findings: Findings) -> None:
    """Find what these parts' journals remember and the register does not."""
    for number in numbers:
        part = PartFiles(folder, number)
        try:
            if part.is_stray:  # its doses must not be booked to the owner of the folder
                findings.stray_journals.append(part.journal)
                problem = f"{part.journal} is of another session, as if a backup were copied over its folder."
                findings.disagreements.append(Disagreement(problem, misleading=True))
                continue
            testimony = read_testimony(part)
            missing = list(adoption.missing_entries(part, testimony, person))
        except InputError as error:
            findings.notes.append(str(error))  # the register's doses stand, and the session will not open
            return
        after_a_crash = all(isinstance(entry, _WRITTEN_AT_THE_END) for entry in missing)
        if after_a_crash or testimony.first_time is None:
            findings.routine += missing
        else:
            findings.forgotten += missing
            problem = f"{part.journal} tells of things that the register lacks, as if that were restored from a backup."
            findings.disagreements.append(Disagreement(problem, misleading=True))


def _adopt(study: Study, folder: Path, findings: Findings, *, only_if_stimulated: bool) -> None:
    """Judge a session that the register does not know."""
    numbers = list(range(1, count_parts(folder) + 1))
    try:
        if not numbers:
            return
        header = read_header(PartFiles(folder, 1))
        testimonies = [read_testimony(PartFiles(folder, number)) for number in numbers]
        participant = adoption.participant_in(header)
    except InputError, KeyError, TypeError:
        findings.notes.append(f"{folder} is a session that cannot be read, and is ignored.")
        return
    if only_if_stimulated and not any(testimony.stretches for testimony in testimonies):
        return
    register = Register([*study.register().entries, *findings.routine, *findings.forgotten])
    person = register.people.get(participant.key)
    placed = person.places.get(adoption.use_in(header)) if person else None
    other_place = placed and any(testimony.place not in (None, placed.place) for testimony in testimonies)
    other_person = not person and participant.id in register.by_id
    if header["study"] not in ("", study.id) or other_person or other_place:
        findings.notes.append(
            f"{folder} is a session of another study, or of another copy of this one, and is ignored."
        )
        return
    if not person:
        nothing_recorded = all(testimony.first_time is None for testimony in testimonies)
        (findings.routine if nothing_recorded else findings.forgotten).append(participant.enrolment().derived())
    _hear_journals(person or Person(participant), folder, numbers, findings)
