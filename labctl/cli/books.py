"""Commands on a study's books: ``status``, the ways to mend them, and ``unblind``."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labctl.cli import common
from labctl.errors import InputError, command_line

if TYPE_CHECKING:
    from labctl.store.study import Study

Who = Annotated[str, typer.Option("--participant", metavar="ID", help="Whom it is about.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def status(study: common.StudyFolder = Path(), json: common.Json = False) -> None:
    """Show who is enrolled, done, due and excluded, and any disagreement in the books."""
    from labctl.store.status import status as read_status
    from labctl.store.study import Study

    found = read_status(Study(study))
    if json:
        common.print_json(found)
    else:
        _print_status(found)
    raise typer.Exit(int(bool(found["disagreements"])))


def _print_status(found: dict[str, Any]) -> None:
    from collections import Counter

    from labctl.console.printing import say

    # Plain lines, since laying out a table of hundreds of rows takes longer than reading the books.
    width = max((len(row["id"]) for row in found["participants"]), default=0)
    lines = []
    for row in found["participants"]:
        sessions = ", ".join(f"{session['folder'][4:]} {session['outcome']}" for session in row["sessions"])
        details = "; ".join(filter(None, [sessions, row["detail"], "simulated" * row["simulated"]]))
        lines.append(f"{row['id']:{width}}  {row['state']:10}  {details}")
    counts = Counter(row["state"] for row in found["participants"])
    say(
        "\n".join([*lines, ""])
        + (", ".join(f"{n} {state}" for state, n in counts.items()) or "Nobody is enrolled")
        + "."
    )
    for note in found["notes"]:
        say(note, "dim")
    for disagreement in found["disagreements"]:
        say(disagreement, "red")
    if not found["disagreements"]:
        say("The books agree.", "green")


def repair(study: common.StudyFolder, reason: common.Reason, json: common.Json = False) -> None:
    """Make the books agree after a restore, a move or a loss. It deletes nothing."""
    from labctl.store import mending
    from labctl.store.study import Study

    done = mending.repair(Study(study), reason)
    _conclude("\n".join([*done, "The books agree."]), {"mended": done}, json)


def rename(
    study: common.StudyFolder,
    participant: Who,
    to: Annotated[str, typer.Option(metavar="ID", help="Their right ID.")],
    reason: common.Reason,
    json: common.Json = False,
) -> None:
    """Correct a participant's ID. Their place, doses and sessions go with them."""
    from labctl.store import mending
    from labctl.store.study import Study

    mending.rename(Study(study), participant, to, reason)
    _conclude(f"Participant {participant} is now {to}.", {"participant": to}, json)


def prefer(session: common.Session, reason: common.Reason, json: common.Json = False) -> None:
    """Of a session that was run more than once, make this attempt count."""
    from labctl.store import mending

    mending.prefer(session, reason)
    _conclude(f"{session} counts from now on.", {"session": str(session)}, json)


def correct(
    study: common.StudyFolder,
    participant: Who,
    question: Annotated[str, typer.Option(metavar="ID", help="The question's id in the protocol.")],
    answer: Annotated[str, typer.Option(metavar="TEXT", help="The right answer.")],
    reason: common.Reason,
    session: Annotated[
        str | None, typer.Option(metavar="NAME", help="If several sessions asked it: its name or folder.")
    ] = None,
    step: Annotated[int | None, typer.Option(help="If several steps asked it, this one.")] = None,
    json: common.Json = False,
) -> None:
    """Correct an answer, and with it a mistaken exclusion."""
    from labctl.store.study import Study
    from labctl.study.corrections import correct_answer

    was_excluded = (known := Study(study).register().by_id.get(participant)) and known.exclusion
    person = correct_answer(Study(study), participant, question, answer, reason, session=session, step=step)
    standing = f"is excluded {person.exclusion}" if person.exclusion else "is not excluded"
    text = f"Corrected. Participant {participant} {standing}." if was_excluded or person.exclusion else "Corrected."
    _conclude(text, {"excluded": bool(person.exclusion)}, json)


def withdraw(
    study: common.StudyFolder,
    participant: Who,
    reason: common.Reason,
    erase: Annotated[bool, typer.Option("--erase", help="Also delete their data, for good.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back a withdrawal that was a mistake.")] = False,
    yes: Yes = False,
    json: common.Json = False,
) -> None:
    """Take a participant out of all later sessions and analyses."""
    from labctl.store import mending
    from labctl.store.study import Study

    place = Study(study)
    if undo:
        if erase:
            raise InputError("Give either --erase or --undo.")
        mending.reinstate(place, participant, reason)
        _conclude(f"Participant {participant} takes part again.", {"withdrawn": False, "erased": []}, json)
        return
    place.select([participant])
    if erase and not yes:
        ask = common.asker("Nothing was erased. With no terminal to ask on, --erase needs --yes.")
        if ask(f"This deletes every recording of participant {participant}. To go on, type their ID") != participant:
            raise InputError("That is not their ID. Nothing was done.")
    erased = mending.withdraw(place, participant, reason, erase=erase)
    lines = [f"Participant {participant} has withdrawn.", *(f"Erased {folder}" for folder in erased)]
    if erase:
        lines.append("Backups, exports and earlier analyses may still hold their data. Those are yours to erase.")
    _conclude("\n".join(lines), {"withdrawn": True, "erased": [str(folder) for folder in erased]}, json)


def unblind(
    study: common.StudyFolder,
    reason: common.Reason,
    participant: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this one; by default everyone so far.")
    ] = None,
    yes: Yes = False,
    json: common.Json = False,
) -> None:
    """Reveal which block had which condition."""
    from labctl.console.printing import say, show_table
    from labctl.store.study import Study

    place = Study(study)
    place.require()
    if participant is None and not yes and sys.stdin.isatty():
        count = sum(bool(person.places) for person in place.register().people.values())
        question = f"This unblinds all {count} participant(s), for good. For one, use --participant. To go on, type all"
        if to_come := _still_to_come(place):
            question = f"Not yet done: {to_come}. Their sessions would be less well blinded.\n{question}"
        if common.asker("Nobody was unblinded.")(question).lower() != "all":
            raise InputError("Nobody was unblinded.")
    entry = place.unblind(reason, participant)
    if json:
        common.print_json(entry.model_dump())
    else:
        labels = sorted({label for order in entry.orders.values() for label in order})
        show_table(
            ["Participant", *(f"Block {label}" for label in labels)],
            [(who, *map(order.get, labels)) for who, order in entry.orders.items()],
        )
        say(f"To put the conditions into the sessions' tables and reports, run: {command_line('report', study)}")


def _still_to_come(study: Study) -> str:
    """The allocation is balanced, so the places that are known hint at the next."""
    from labctl.store.status import status as read_status

    with suppress(InputError, OSError):  # nothing that is wrong with the books may stand in the way of unblinding
        open_states = "due", "waiting", "overdue", "unfinished"
        return ", ".join(row["id"] for row in read_status(study)["participants"] if row["state"] in open_states)
    return ""


def _conclude(text: str, result: dict[str, Any], json: bool) -> None:
    from labctl.console.printing import say

    if json:
        common.print_json(result)
    else:
        say(text)
