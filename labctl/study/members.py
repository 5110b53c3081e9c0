"""A participant's sessions as a study uses them: the first day, and the crossover."""

import hashlib
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from labctl.archive.samples import read_rests
from labctl.archive.sessions import RecordedSession
from labctl.config.protocol import Protocol
from labctl.errors import InputError
from labctl.predictor.rest import RestData
from labctl.predictor.unmixing import Unmixing
from labctl.session import events
from labctl.store.reconciliation import require_readable, trouble
from labctl.store.register import Participant
from labctl.store.study import Study
from labctl.study.analysis.drift import Trials
from labctl.study.analysis.statistics import inliers
from labctl.tasks.reach.records import TrialEnded
from labctl.tasks.reach.settings import Practice, Reach


@dataclass(frozen=True)
class Member:
    """`crossover` is their first session of real against sham, a blinded one before an open-label try-out.

    `first_day` is their first without stimulation. Of a session that was run again, only the last is here.
    """

    participant: Participant
    sessions: list[RecordedSession]
    first_day: RecordedSession | None
    crossover: RecordedSession | None

    @classmethod
    def open(cls, study: Study, id: str) -> Member:
        """Raises `InputError` for a participant who has withdrawn or is excluded, or whose files are damaged."""
        person = study.register().person(id)
        if reason := study.withdrawal(person):
            raise InputError(f"withdrew: {reason}")
        if person.exclusion:
            raise InputError(f"excluded {person.exclusion}")
        sessions = []
        for session in person.counting_sessions().values():
            if lack := trouble(study, person, session):
                raise InputError(f"{session.folder} {lack}")
            sessions.append(RecordedSession.open(study.folder_of(person, session)))
        sessions.sort(key=lambda session: session.header.started)

        both = [session for session in sessions if is_real_against_sham(session.header.setup.protocol)]
        crossover = min(both, key=lambda session: not session.header.setup.protocol.blinded, default=None)
        required = crossover.header.setup.protocol.requires if crossover else ()
        plain = [session for session in sessions if not session.header.setup.protocol.stimulated_blocks]
        plain.sort(key=lambda session: session.header.setup.protocol.name not in required)
        return cls(person.participant, sessions, next(iter(plain), None), crossover)


def is_real_against_sham(protocol: Protocol) -> bool:
    """Return whether a session is the thesis's crossover: real and sham, each during reaching."""
    steps = protocol.stimulated_steps
    conditions = protocol.stimulation.conditions.keys() if protocol.stimulation else set()
    all_reach = all(isinstance(step, Reach) for step in steps)
    return conditions == {"real", "sham"} and {step.stimulation for step in steps} == {"A", "B"} and all_reach


def readable_ids(study: Study, only: Sequence[str] = ()) -> list[str]:
    """Return the IDs in `only`, or all, once the register has been found to agree with the journals."""
    require_readable(study)
    return study.select(only)


def fingerprint(session: RecordedSession) -> str:
    """Tell a session from any other, such as another study's with the same ID."""
    with session.parts[0].journal.open("rb") as file:
        return hashlib.sha256(file.readline()).hexdigest()[:16]


def tried_trials(session: RecordedSession) -> list[TrialEnded]:
    """Leave out practice, attempts that were repeated, and trials on a ramp."""
    steps, repeats = session.header.setup.protocol.steps, session.so_far().repeats
    return [
        trial
        for trial in session.messages(TrialEnded)
        if not trial.ramp and trial.attempt == repeats[trial.step] + 1
        if not isinstance(steps[trial.step], Practice)
    ]


def counting_trials(session: RecordedSession) -> list[TrialEnded]:
    """Leave out failed and void trials as well."""
    return [trial for trial in tried_trials(session) if trial.kinematics]


def block_trials(session: RecordedSession) -> dict[str | int, Trials]:
    """Return the trials by stimulation label, or by step index for a block with none, less each block's outliers."""
    by_step: dict[int, list[TrialEnded]] = {}
    for trial in counting_trials(session):
        by_step.setdefault(trial.step, []).append(trial)
    by_label: dict[str | int, list[np.ndarray]] = {}
    for step, trials in by_step.items():
        rows = np.array([(trial.kinematics.mean_speed_m_s, trial.distance_m) for trial in trials if trial.kinematics])
        by_label.setdefault(trials[-1].stimulation or step, []).append(rows[inliers(rows[:, 0])])
    return {label: Trials(*np.concatenate(blocks).T) for label, blocks in by_label.items()}


def block_speeds(session: RecordedSession) -> dict[str | int, np.ndarray]:
    return {label: trials.speeds for label, trials in block_trials(session).items()}


def unstimulated_rests(
    session: RecordedSession, unmixing: Unmixing | None = None
) -> Iterator[tuple[str, events.RestEnded, RestData]]:
    """Yield the rests that come before any stimulated block."""
    protocol = session.header.setup.protocol
    return rests_at(session, range(min(protocol.stimulated_blocks, default=len(protocol.steps))), unmixing)


def rests_at(
    session: RecordedSession, steps: Container[int], unmixing: Unmixing | None = None
) -> Iterator[tuple[str, events.RestEnded, RestData]]:
    """Yield, with its name, the last attempt at each rest among these steps."""
    protocol, kept = session.header.setup.protocol, session.so_far().rests
    wanted = {
        rest.step: rest for rest in session.messages(events.RestEnded) if rest.step in kept and rest.step in steps
    }
    for part in session.parts:
        if own := [rest for rest in part.messages(events.RestEnded) if rest in wanted.values()]:
            for ended, data in read_rests(part, own, unmixing):
                yield protocol.steps[ended.step].name or f"step{ended.step + 1}", ended, data
