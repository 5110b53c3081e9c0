"""A session's folder, and reading back what happened in it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from labctl.archive.codec import Entry, JournalHeader, read_entries, read_header
from labctl.archive.samples import Inspection, inspect_recording
from labctl.config.steps import Question, Questionnaire
from labctl.errors import InputError
from labctl.messages import Message
from labctl.session import events
from labctl.session.so_far import SoFar
from labctl.store.journal import PartFiles, count_parts
from labctl.store.register import Person, Session
from labctl.store.study import Study


class Answer(NamedTuple):
    step: int
    question: Question
    answer: str


class Part(PartFiles):
    """One run of a session. Each file is read once, when it is first needed."""

    @cached_property
    def header(self) -> JournalHeader:
        return read_header(self)

    @cached_property
    def entries(self) -> list[Entry]:
        """All but the idle ticks."""
        return list(read_entries(self.journal, skip_idle=True))

    @cached_property
    def inspection(self) -> Inspection:
        return inspect_recording(self)

    def messages[M: Message](self, kind: type[M]) -> list[M]:
        """Return the inputs and outputs of one kind, in order."""
        return [item for entry in self.entries for item in (entry.input, *entry.outputs) if isinstance(item, kind)]

    def bad_channels(self) -> dict[str, str]:
        """Return, with the reason, the EEG channels that were bad in every rest or that the operator left marked."""
        rests = [rest.features.bad_channels for rest in self.messages(events.RestEnded) if rest.features.samples]
        first = rests[0] if rests else {}
        found = {label: f"{fault} at rest" for label, fault in first.items() if all(label in bad for bad in rests)}
        marked = SoFar.after(self.messages(events.ChannelMarked)).bad_channels
        labels = self.header.setup.eeg.labels if self.header.setup.eeg else ()
        return found | {label: "marked by the operator" for label in labels if label in marked}

    def masked_spans(self) -> list[tuple[float, float]]:
        """Return when the EEG could betray the condition."""
        changes = self.messages(events.Masked)
        return [
            (change.time, next((later.time for later in changes[index:] if not later.on), math.inf))
            for index, change in enumerate(changes)
            if change.on
        ]


@dataclass(frozen=True)
class RecordedSession:
    """``STUDY/sub-ID/ses-NAME``."""

    folder: Path
    parts: tuple[Part, ...]

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open a session by its folder, or by any file in it."""
        folder = path.parent if path.is_file() else path
        parts = tuple(Part(folder, number + 1) for number in range(count_parts(folder)))
        if not parts:
            raise InputError(
                f"{path} is not a session: it has no journal.jsonl. "
                "Give its folder, STUDY/sub-ID/ses-NAME, such as sub-P01/ses-day1."
            )
        for part in (part for part in parts if part.is_stray):
            raise InputError(f"{part.journal} is of another session. Move it back to that one, or out of the way.")
        return cls(folder, parts)

    @property
    def header(self) -> JournalHeader:
        return self.parts[0].header

    @property
    def study(self) -> Study:
        return Study.around(self.folder)

    @property
    def registered(self) -> tuple[Person, Session] | None:
        """What that study's register has on it."""
        with suppress(InputError):
            if person := self.study.register().owners.get(self.header.session):
                return person, person.sessions[self.header.session]
        return None

    @property
    def participant(self) -> str:
        """Their ID as it is now."""
        return registered[0].id if (registered := self.registered) else self.header.participant

    def answers(self) -> dict[tuple[int, str], str]:
        """Return the last answer to each question, by step and question, with any corrections."""
        given = {(answer.step, answer.question): answer.answer for answer in self.messages(events.Answered)}
        corrections = registered[1].corrections if (registered := self.registered) else {}
        return given | {question: correction.answer for question, correction in corrections.items()}

    def answered(self) -> list[Answer]:
        """Return those answers with their questions, in the protocol's order."""
        answers, found = self.answers(), {}
        for part in self.parts:  # an amendment may have taken a question away
            for index, step in enumerate(part.header.setup.protocol.steps):
                for question in step.questions if isinstance(step, Questionnaire) else ():
                    if (key := (index, question.id)) in answers:
                        found[key] = Answer(index, question, answers[key].strip())
        return list(found.values())

    @property
    def ending(self) -> events.SessionEnded | None:
        """How the last part ended, or None if it crashed or is still running."""
        return next(iter(self.parts[-1].messages(events.SessionEnded)), None)

    @property
    def outcome(self) -> str:
        return self.ending.outcome if self.ending else "interrupted"

    def messages[M: Message](self, kind: type[M]) -> list[M]:
        return [item for part in self.parts for item in part.messages(kind)]

    def open_label_order(self) -> dict[str, str]:
        """Return the conditions that the journal itself names, by their labels."""
        given: list[events.CurrentOn | events.Train] = [*self.messages(events.CurrentOn), *self.messages(events.Train)]
        return {one.label: one.condition for one in given if one.condition}

    def history(self, n_parts: int | None = None) -> Iterator[events.Event]:
        return (event for part in self.parts[:n_parts] for event in part.messages(events.Event))

    def so_far(self, n_parts: int | None = None) -> SoFar:
        """Return how far the session had come after its first `n_parts`, or all."""
        return SoFar.after(self.history(n_parts))
