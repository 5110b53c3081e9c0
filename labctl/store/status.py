"""Where each participant stands, and whether the books agree."""

import time
from contextlib import suppress
from typing import Any

from labctl.config.design import Design
from labctl.config.loading import load_settings
from labctl.config.protocol import Protocol
from labctl.errors import InputError
from labctl.store import reconciliation, visits
from labctl.store.journal import PartFiles
from labctl.store.register import Person, Register, Session
from labctl.store.study import Study

_JUST_WRITTEN_S = 3.0


def status(study: Study) -> dict[str, Any]:
    """Return `participants`, `disagreements` with their remedies, and harmless `notes`. It writes nothing."""
    if not study.ever_existed:
        study.require()
    findings = reconciliation.reconcile(study)
    known = study.register() if study.is_format_1 else study.own_copy.read().register
    register = Register([*known.entries, *findings.routine]) if findings.routine else known
    try:
        design = Design.of_study(study.folder)
    except InputError as error:
        design = None
        findings.notes.append(f"Who is due cannot be told by the design. {error}")
    sequels = {one.name: one.protocol.requires for one in design.visits} if design else _sequels(study, register)
    lacking = {session.key for _, session in findings.broken}
    return {
        "study": str(study.folder),
        "participants": [
            _scheduled(_standing(study, person, sequels, lacking), person, design) for person in register.by_id.values()
        ],
        "disagreements": [reconciliation.describe(study, one) for one in findings.disagreements],
        "notes": findings.notes,
    }


def _sequels(study: Study, register: Register) -> dict[str, tuple[str, ...]]:
    """Return the sessions that follow others, with those others: by the study's protocols, and by what was run."""
    requirements = {}
    for path in sorted(study.folder.glob("protocols/*.yaml")):
        with suppress(InputError, OSError):  # 'labctl check' says what is wrong with it
            protocol = load_settings(path, Protocol)[0]
            if not protocol.rehearsal_only:
                requirements[protocol.name] = protocol.requires
    for person in register.people.values():
        requirements |= {session.name: session.requires for session in person.sessions.values()}
    return {name: requires for name, requires in requirements.items() if requires}


def _standing(study: Study, person: Person, sequels: dict[str, tuple[str, ...]], lacking: set[str]) -> dict[str, Any]:
    outcomes = {}
    for key, session in person.sessions.items():
        gone = key in lacking or (session.lost and reconciliation.trouble(study, person, session))
        outcomes[key] = "erased" if person.erased else "lost" if gone else _outcome(study, person, session)
    counting = {name: outcomes[session.key] for name, session in person.counting_sessions().items()}
    completed = {name for name, outcome in counting.items() if outcome == "completed"}
    due = [name for name, requires in sequels.items() if name not in counting and completed.issuperset(requires)]
    if person.withdrawal:
        state, detail = "withdrawn", person.withdrawal.reason
    elif person.exclusion:
        state, detail = "excluded", person.exclusion
    elif len(completed) < len(counting):
        state = "unfinished"
        detail = "run it again" if {"lost", "damaged"} & {*counting.values()} else "resume it"
        if _is_being_recorded(study, person):
            detail = "it was being recorded a moment ago; if it has broken off, resume it"
        if any(not dose.settled for dose in person.doses.values()):
            detail += "; its last block was never seen to end, so see that the stimulator is off"
    elif due:
        state, detail = "due", f"next: {', '.join(due)}"
    else:
        state, detail = "done" if counting else "enrolled", ""
    return {
        "id": person.id,
        "state": state,
        "detail": detail,
        "due": due if state == "due" else [],
        "simulated": person.participant.simulated,
        "unblinded": person.order is not None,
        "sessions": [
            {"name": session.name, "folder": session.folder, "outcome": outcomes[key]}
            for key, session in person.sessions.items()
        ],
    }


def _is_being_recorded(study: Study, person: Person) -> bool:
    """To try the study's lock would tell for sure, but could keep a session from starting."""
    for session in (one for one in person.sessions.values() if one.outcome == "interrupted"):
        with suppress(OSError):
            journal = PartFiles(study.folder_of(person, session), max(session.parts)).journal
            if time.time() - journal.stat().st_mtime < _JUST_WRITTEN_S:
                return True
    return False


def _scheduled(standing: dict[str, Any], person: Person, design: Design | None) -> dict[str, Any]:
    """Add when their next session is due. Until then they are waiting."""
    visit = design.visit(standing["due"][0]) if design and standing["due"] else None
    window = visits.window(design, visit, person) if design and visit else None
    if not window:
        return standing | {"due_from": None, "due_by": None}
    now = time.time()
    state = "waiting" if now < window.opens else "overdue" if window.is_late(now) else "due"
    detail = f"{standing['detail']}, {window}"
    return standing | {"state": state, "detail": detail, "due_from": window.first, "due_by": window.last}


def _outcome(study: Study, person: Person, session: Session) -> str:
    """What is in the recordings takes too long to check here. That is for 'report' and 'analyze'."""
    folder = study.folder_of(person, session)
    lacks_recording = any(not PartFiles(folder, number).recording.exists() for number in session.parts)
    return "damaged" if lacks_recording and folder.exists() else session.outcome
