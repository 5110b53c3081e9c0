"""Advice that several refusals share. Each piece must get the user further in the state that it is given in."""

import re
from pathlib import Path

from labctl.errors import command_line
from labctl.store.journal import session_key
from labctl.store.register import Person
from labctl.store.study import Study


def resume_command(session: Path, *, fast: bool, manual: bool = False) -> str:
    """A rehearsal on the virtual clock goes on as one, since on another date it can run on no other."""
    return command_line("resume", session, *["--fast"] * fast, *["--manual"] * manual)


def report_again(session: Path) -> str:
    return f"Nothing is lost. Close that program, and run: {command_line('report', session)}"


def not_in_study(session: Path) -> str:
    """A session that was moved cannot be told from one whose study has lost all its books."""
    return (
        f"{session} is not in its study, whose allocation and doses it needs. Move it back. "
        "If it was not moved, 'labctl status' says what is wrong with the study."
    )


def bars(study: Study, person: Person) -> list[tuple[str, str]]:
    """Return what keeps someone from every session, each with its remedy."""
    found = []
    whom = study.folder, "--participant", person.id
    if reason := study.withdrawal(person):
        undo = command_line("withdraw", *whom, "--undo", "--reason", "TEXT")
        way_back = "Their data were erased, so to return they need a new one."
        way_back = way_back if person.erased else f"If the withdrawal was a mistake, run: {undo}"
        found.append((f"Participant {person.id} has withdrawn: {reason}", f"Check the ID. {way_back}"))
    if person.exclusion and not person.erased:
        _, question = min(person.exclusions)
        correct = command_line("correct", *whom, "--question", question, "--answer", "ANSWER", "--reason", "TEXT")
        remedy = f"Check the ID. If the answer was a mistake, run: {correct}"
        found.append((f"Participant {person.id} is excluded {person.exclusion}.", remedy))
    return found


def naming_rig(text: str, rig: Path | None) -> str:
    """Add the whole command to advice to calibrate or self-test. Typed bare, it would work on ``rig.yaml``."""
    advised = re.search(r"'labctl (calibrate|selftest)'", text)
    if not advised or not rig or rig.resolve() == Path("rig.yaml").resolve():
        return text
    if session_key(rig.resolve().parent):  # a session's copy is a record, and must not be written to
        return text
    return f"{text} For this rig: {command_line(advised[1], '--rig', rig)}"


def study_option(folder: Path) -> str:
    """Return ``--study FOLDER``, quoted so that it can be pasted."""
    return command_line("--study", folder).removeprefix("labctl ")
