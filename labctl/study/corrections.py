"""Correct an answer. The journal keeps what was entered, and the register says what holds."""

from collections.abc import Iterator
from typing import NamedTuple

from labctl.archive.derived import table_files
from labctl.archive.sessions import RecordedSession
from labctl.config.steps import Question, Questionnaire
from labctl.errors import HeldError, InputError, matching, suggest
from labctl.io.files import replace_each
from labctl.runner.advice import report_again
from labctl.session import events
from labctl.store import entries
from labctl.store.reconciliation import agreed, trouble
from labctl.store.register import Person, Session
from labctl.store.study import Study, require_reason


class _Asked(NamedTuple):
    session: Session
    step: int
    question: Question
    recorded: RecordedSession | None


def correct_answer(
    study: Study,
    id: str,
    question: str,
    answer: str,
    reason: str,
    *,
    session: str | None = None,
    step: int | None = None,
) -> Person:
    """Replace an answer, which may lift an exclusion or bring one about. `step` counts from 1."""
    require_reason(reason, "the correction")
    with agreed(study, id) as register:
        person = register.person(id)
        asked = _the_one(list(_asked(study, person)), question, session, step)
        if choices := asked.question.choices:
            if not (found := matching(answer.strip(), choices)):
                raise InputError(f"'{answer}' is not an answer to '{question}'. Choose from: {', '.join(choices)}.")
            answer = choices[found[0]]
        study.record(
            entries.Corrected(
                person=person.key,
                session=asked.session.key,
                step=asked.step,
                question=question,
                answer=answer,
                excludes=answer in asked.question.end_if,
                reason=reason,
            )
        )
        if asked.recorded:
            try:
                replace_each(table_files(asked.recorded))
            except HeldError as error:
                raise HeldError(f"The answer is corrected. {error} {report_again(asked.recorded.folder)}") from None
    return study.register().person(id)


def _asked(study: Study, person: Person) -> Iterator[_Asked]:
    """Yield each question that the participant was asked, and whose answer still counts."""
    counting = person.counting_sessions()
    excluding = {key for key, _ in person.exclusions}
    for session in person.sessions.values():
        if trouble(study, person, session):
            yield from _remembered(study, session)
        elif counting[session.name] is session or session.key in excluding:
            yield from _recorded(session, RecordedSession.open(study.folder_of(person, session)))


def _recorded(session: Session, recorded: RecordedSession) -> Iterator[_Asked]:
    asked, step = set(), 0
    for event in recorded.history():
        if isinstance(event, events.StepStarted):
            step = event.step
        elif isinstance(event, events.Prompt):
            asked.add((step, event.question))
    for index, one in enumerate(recorded.parts[-1].header.setup.protocol.steps):
        for question in one.questions if isinstance(one, Questionnaire) else ():
            if (index, question.id) in asked:
                yield _Asked(session, index, question, recorded)


def _remembered(study: Study, session: Session) -> Iterator[_Asked]:
    """Of a lost session, the register knows only the question that excluded. Any correction takes that back."""
    excluded = [entry for entry in study.register().entries if isinstance(entry, entries.Excluded)]
    # One question may have excluded them in several parts.
    for step, id in dict.fromkeys((one.step, one.question) for one in excluded if one.session == session.key):
        yield _Asked(session, step, Question(id=id, text=""), None)


def _the_one(asked: list[_Asked], question: str, session: str | None, step: int | None) -> _Asked:
    found = [
        one
        for one in asked
        if one.question.id == question and step in (None, one.step + 1)
        if session in (None, one.session.name, one.session.folder)
    ]
    if not found:
        advice = suggest(question, [one.question.id for one in asked]) if asked else "They were asked none."
        where = " there" if session or step else ""
        raise InputError(f"The participant was not asked '{question}'{where}. {advice}")
    if len(found) > 1:
        places = "; ".join(f"--session {_own_name(one.session, found)} --step {one.step + 1}" for one in found)
        raise InputError(f"'{question}' was asked more than once. Say where: {places}.")
    return found[0]


def _own_name(session: Session, among: list[_Asked]) -> str:
    """Attempts at one session share its name, so only their folders tell them apart."""
    has_namesake = any(one.session.name == session.name and one.session is not session for one in among)
    return session.folder if has_namesake else session.name
