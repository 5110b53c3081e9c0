"""The ways to change a study's books by hand. Each is logged with its reason."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from labctl.errors import InputError
from labctl.io.files import set_aside
from labctl.store import entries, format1
from labctl.store.copies import Copy, unite
from labctl.store.entries import Entry
from labctl.store.journal import session_key
from labctl.store.ledger import write_ledger
from labctl.store.reconciliation import agreed, card_key, reconcile, refuse, trouble
from labctl.store.register import Person
from labctl.store.study import Study, require_reason
from labctl.store.visits import how_to_run_anew

_ERASED = "erased"


def repair(study: Study, reason: str) -> list[str]:
    """Make the books agree, and return what was done. Nothing that any record remembers is dropped or deleted."""
    if not study.ever_existed:
        study.require()
    require_reason(reason, "the repair")
    with study.lock(), study.register_lock:
        study.require_own_allocation()
        done = [*_restore_manifest(study), *_unite_copies(study), *_set_aside_strays(study)]
        done += [*_adopt_journals(study), *_move_back(study)]
        done += _recover_places(study)
        findings = reconcile(study)
        for person, session in findings.broken:
            study.record(entries.Lost(person=person.key, session=session.key, reason=reason))
            done.append(
                f"Noted that session {session.name} of participant {person.id} is lost. Its dose still counts. "
                f"{how_to_run_anew(session.name)}"
            )
        study.record(*findings.routine)
        if done:
            study.record(entries.Repaired(person="", reason=reason, mended=tuple(done)))
        for person in study.register().people.values():
            if study.participant_folder(person.id).is_dir() and not person.erased:
                study.write_card(person.participant)
                write_ledger(study, person)
        refuse(study, reconcile(study).disagreements)
    return done


def rename(study: Study, old: str, new: str, reason: str) -> None:
    """Give a participant another ID. Their place, doses and sessions go with them; journals keep the old one."""
    require_reason(reason, "renaming")
    with agreed(study, old, new) as register:
        person = register.person(old)
        if new in register.by_id:
            raise InputError(f"The study has a participant '{new}' already. Two people cannot be made one.")
        study.check_new_id(new, but=old)
        source, target = study.participant_folder(old), study.participant_folder(new)
        if target.exists() and not (source.exists() and target.samefile(source)):
            raise InputError(f"{target} exists, and nothing is ever overwritten. Move it out of the way.")
        if source.exists():  # first, since it fails while a file in it is open. Should the entry fail, repair undoes it
            source.rename(target)
        study.record(entries.Renamed(person=person.key, participant=new, reason=reason))
        if not person.erased:
            study.write_card(study.participant(new))


def withdraw(study: Study, id: str, reason: str, *, erase: bool = False) -> list[Path]:
    """Take a participant out of every later session and analysis. Return the folders that were erased.

    Their ID, place and seconds of current stay in the register, which the allocation and the daily limit need.
    """
    require_reason(reason, "the withdrawal")
    with agreed(study) as register:
        person = register.person(id)
        folders = _folders_of(study, person) if erase else []
        study.record(entries.Withdrew(person=person.key, reason=reason, erased=erase))
        if erase:
            _erase(study, person, folders)
    return folders


def prefer(session: Path, reason: str) -> None:
    """Make this session count, in place of the others of its name."""
    require_reason(reason, "the choice")
    study, key = Study.around(session), session_key(session)
    if key is None or key not in study.register().owners:
        raise InputError(f"{session} is not a session of a study. Give STUDY/sub-ID/ses-NAME.")
    with agreed(study, study.register().owners[key].id) as register:
        person = register.owners[key]
        if lack := trouble(study, person, person.sessions[key]):
            raise InputError(f"{session} {lack}.")
        study.record(entries.RunAgain(person=person.key, session=key, reason=reason))


def reinstate(study: Study, id: str, reason: str) -> None:
    """Take back a withdrawal that was entered by mistake."""
    require_reason(reason, "taking back the withdrawal")
    with agreed(study, id) as register:
        person = register.person(id)
        if not person.withdrawal:
            raise InputError(f"Participant {id} has not withdrawn. To lift an exclusion, use 'labctl correct'.")
        if person.erased:
            raise InputError(
                f"The data of participant {id} were erased, which cannot be undone. Enrol them under a new ID."
            )
        set_aside(study.participant_folder(id) / "withdrawn.txt")
        study.record(entries.Reinstated(person=person.key, reason=reason))


def _restore_manifest(study: Study) -> Iterator[str]:
    with suppress(InputError):
        if study.manifest:
            return
    study.write_manifest()
    yield "Wrote study.json anew."


def _unite_copies(study: Study) -> Iterator[str]:
    study.upgrade()
    copies = {"register.jsonl": study.own_copy, "the register in sealed/": study.sealed_copy}
    united = unite(*copies.values(), study.computer_copy)
    for name, copy in copies.items():
        had = copy.read()
        if had.damage:
            yield f"Kept the damaged {name} as {set_aside(copy.path)}."
        if had.damage or len(had.entries) < len(united):
            copy.rewrite(united)
            yield f"Gave {name} back {len(united) - len(had.entries)} of its entries."


def _set_aside_strays(study: Study) -> Iterator[str]:
    for journal in reconcile(study).stray_journals:
        yield f"Kept {journal}, which is of another session, as {set_aside(journal)}."


def _adopt_journals(study: Study) -> Iterator[str]:
    findings = reconcile(study)
    if findings.forgotten:
        study.record(*findings.routine, *findings.forgotten)
        yield f"Took {len(findings.forgotten)} entries from the journals."


def _move_back(study: Study) -> Iterator[str]:
    yield from _move(reconcile(study).misplaced_people)
    yield from _move(reconcile(study).misplaced_sessions)


def _recover_places(study: Study) -> Iterator[str]:
    for person in study.register().people.values():
        for session in {session.use: session for session in person.sessions_without_place()}.values():
            if placed := format1.recover_place(study.folder, study.register(), person, session):
                study.record(placed)
                yield f"Gave participant {person.id} a place with the order that session {session.name} had."


def _move(moves: dict[Path, Path]) -> Iterator[str]:
    """In two steps, since two folders may have changed places."""
    spare_names = (f".moving-{number}" for number in count())
    lifted = {}
    for source in moves:
        spare = next(path for name in spare_names if not (path := source.with_name(name)).exists())
        lifted[source] = source.rename(spare)
    for source, target in moves.items():
        if aside := set_aside(target):
            yield f"Moved what was in the way to {aside}."
        target.parent.mkdir(exist_ok=True)
        lifted[source].rename(target)
        yield f"Moved {source} to {target}."


def _folders_of(study: Study, person: Person) -> list[Path]:
    """Return their folder, and every copy of it or of one of their sessions, at any depth in the study."""
    home = study.participant_folder(person.id)
    walked = [Path(root) for top in (study.folder, home) for root, _, _ in os.walk(top)]
    sessions = {folder: key for folder in walked if (key := session_key(folder))}
    own = [folder for folder, key in sessions.items() if key in person.sessions]
    candidates = dict.fromkeys([home, *(folder.parent for folder in own)])
    homes = [folder for folder in candidates if card_key(folder) == person.key]
    for folder in sessions.keys() - own:
        if folder.parent in homes:
            # A repair moves a session back to its owner, but leaves a copy or a stranger where it is.
            is_misplaced = folder in reconcile(study).misplaced_sessions
            advice = f"To move it back, run: {study.repair_command}" if is_misplaced else "Move it out of that folder."
            raise InputError(f"Nothing was done: {folder} is someone else's. {advice}")
    return [*(folder for folder in own if folder.parent not in homes), *homes]


def _erase(study: Study, person: Person, folders: list[Path]) -> None:
    for folder in folders:
        _delete(folder)
    for key in person.sessions:
        study.sealed.log(key).unlink(missing_ok=True)
        study.sealed.requests(key).unlink(missing_ok=True)
    for log in study.sealed.folder.glob(f"sub-{person.key}_ses-*.jsonl"):  # as format 1 named them
        log.unlink()
    for copy in (study.own_copy, study.sealed_copy, study.computer_copy):
        _blank_answers(copy, person)


def _delete(folder: Path) -> None:
    """A folder that was moved to another disk, and linked, is deleted there.

    What tells whose it is goes last. So if a file cannot be deleted, the next try still finds the folder.
    """
    for root, _, names in folder.resolve().walk():
        for name in set(names) - {"participant.json", "journal.jsonl"}:
            (root / name).unlink()
    shutil.rmtree(folder.resolve(), ignore_errors=not folder.exists())
    folder.unlink(missing_ok=True)


def _blank_answers(copy: Copy, person: Person) -> None:
    """The one change that is ever made to lines of the register: they may tell of someone's health."""

    def blanked(entry: Entry) -> Entry:
        if entry.person == person.key and isinstance(entry, entries.Corrected | entries.Excluded):
            private = {"question", "answer", "reason"} & type(entry).model_fields.keys()
            return entry.model_copy(update=dict.fromkeys(private, _ERASED))
        if entry.person == person.key and isinstance(entry, entries.Tuned):
            return entry.model_copy(update={"hz": 0.0})
        return entry

    before = list(copy.read().entries.values())
    if (after := [*map(blanked, before)]) != before:
        copy.rewrite(after)
