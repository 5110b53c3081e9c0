"""Adverse events and sensations over a whole study."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from labctl.archive.incidents import blocks_text, incidents
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import revealed_order
from labctl.errors import InputError
from labctl.session.events import CurrentOn
from labctl.store.register import Person
from labctl.store.study import Study

Row = dict[str, Any]
_SENSATION = re.compile(r"(sensation.*?)(?:_([a-z]))?", re.IGNORECASE)
BLINDED, SEVERAL = "still blinded", "whole session"


class Sensation(NamedTuple):
    question: str
    condition: str
    answer: str
    choices: tuple[str, ...]


def incident_rows(study: Study, person: Person, opened: Sequence[RecordedSession]) -> list[Row]:
    """Whoever was harmed is the likeliest to be left out of the results. So this reads every session that they began.

    Those that are `opened` already are not read again.
    """
    by_folder = {session.folder: session for session in opened}
    rows = []
    for registered in () if person.erased else person.sessions.values():
        folder = study.folder_of(person, registered)
        name = registered.folder.removeprefix("ses-")
        try:
            session = by_folder.get(folder) or RecordedSession.open(folder)
            order = revealed_order(session)
            rows += [
                _row(person, one.kind, one.text, name, one.step, blocks_text(one.blocks, order))
                for one in incidents(session)
            ]
        except InputError, OSError:
            rows.append(_row(person, "unknown", "Its journal is lost or damaged. Any event in it is not here.", name))
    if reason := study.withdrawal(person):
        erased = " Their sessions were erased, with any event in them." if person.erased else ""
        rows.append(_row(person, "withdrawal", reason + erased))
    return rows


def _row(person: Person, kind: str, text: str, session: str = "", step: int | None = None, blocks: str = "") -> Row:
    return {
        "participant": person.id,
        "session": session,
        "step": step,
        "blocks_so_far": blocks,
        "kind": kind,
        "text": text,
    }


def sensations_in(session: RecordedSession) -> Iterator[Sensation]:
    """Yield the answers to questions such as `sensation_a`. In a session with one condition, all are about that."""
    labels = {label for label, _ in session.header.setup.protocol.stimulated_blocks.values()}
    had = {on.label for on in session.messages(CurrentOn)}
    order = revealed_order(session)
    for _, question, answer in session.answered():
        if not (named := _SENSATION.fullmatch(question.id)) or not answer:
            continue
        label = min(labels) if len(labels) == 1 else (named[2] or "").upper()
        if label in labels - had or not labels:
            condition = "no stimulation"
        elif order is None:
            condition = BLINDED
        else:
            condition = order.get(label, SEVERAL)
        yield Sensation(named[1], condition, answer, question.choices)


def sensation_rows(sensations: Iterable[Sensation]) -> list[Row]:
    """Count each answer to each question by condition, in the order of its choices."""
    counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    answers: dict[str, dict[str, None]] = defaultdict(dict)
    for one in sensations:
        counts[one.question][one.condition, one.answer] += 1
        answers[one.question] |= dict.fromkeys([*one.choices, one.answer])
    return [
        {"question": question, "condition": condition, "answer": answer, "count": own[condition, answer]}
        for question, own in counts.items()
        for condition in sorted({condition for condition, _ in own})
        for answer in answers[question]
    ]
