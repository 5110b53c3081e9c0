"""What a study's analysis is to test: by its design, or if it has none, by what its sessions ran."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from labctl.archive.codec import read_header
from labctl.config.conditions import is_sham
from labctl.config.design import FILE_NAME, Contrast, Declaration, Design
from labctl.config.outcomes import SPEED, Outcome, readings
from labctl.config.protocol import Protocol
from labctl.errors import InputError
from labctl.stimulation.sequences import Scheme
from labctl.store.declarations import allocated_before, orphan_objection, read_declaration
from labctl.store.journal import PartFiles
from labctl.store.study import Study
from labctl.study.members import is_real_against_sham


class Aim(NamedTuple):
    outcome: Outcome
    contrasts: tuple[Contrast, ...]


@dataclass(frozen=True, kw_only=True)
class AnalysisPlan:
    conditions: tuple[str, ...]
    is_parallel: bool
    sessions: tuple[str, ...]
    """The names of those that count, in order."""
    aim: Aim
    tests_each_person: bool
    """Real and sham lie in one session, and the outcome is speed. Only then can one person's response be tested."""
    is_declared: bool = False
    was_sealed_in_time: bool = False
    sealed_aim: Aim | None = None
    """If it differs from `aim`."""
    departures: tuple[str, ...] = ()
    """Each way in which it was not laid down beforehand."""

    @property
    def aims(self) -> list[Aim]:
        return [self.aim, *filter(None, [self.sealed_aim])]


def plan_of(study: Study) -> AnalysisPlan | None:
    """Return None if nobody has had a session with stimulation, and there is no design."""
    register = study.register()
    has_real_people = any(not person.participant.simulated for person in register.people.values())
    declared = register.declarations(simulated=not has_real_people)
    design = Design.of_study(study.folder)
    if design is None and declared:
        raise InputError(f"The study's {FILE_NAME} is gone. Put it back: each session's folder has a copy.")
    if design is None:
        return _as_it_was_run(_protocols(study, simulated=not has_real_people))
    if objection := orphan_objection(register, design, simulated=not has_real_people):
        raise InputError(objection)
    plan = plan_of_design(design)
    if not declared:
        return replace(plan, departures=("The design was not sealed: no session has run by it.",))
    sealed = read_declaration(declared[0])
    departures = _changes(sealed, design.declaration)
    if count := allocated_before(register, declared[0]):
        departures.append(f"The design was sealed only after {count} participant(s) had been stimulated.")
    sealed_aim = None
    with suppress(InputError):  # its conditions may have had other names
        sealed_aim = Aim(sealed.outcome, tuple(Contrast.parse(text, plan.conditions) for text in sealed.contrasts))
    in_time = not count and sealed_aim is not None
    sealed_aim = None if sealed_aim == plan.aim else sealed_aim
    return replace(plan, was_sealed_in_time=in_time, sealed_aim=sealed_aim, departures=tuple(departures))


def plan_of_design(design: Design) -> AnalysisPlan:
    protocols, outcome = [visit.protocol for visit in design.visits], design.declaration.outcome
    stimulated = [protocol for protocol in protocols if protocol.stimulated_blocks]
    return AnalysisPlan(
        conditions=tuple(design.conditions),
        is_parallel=design.declaration.allocation == "parallel",
        sessions=tuple(protocol.name for protocol in protocols),
        aim=Aim(outcome, design.contrasts),
        tests_each_person=outcome == SPEED and len(stimulated) == 1 and is_real_against_sham(stimulated[0]),
        is_declared=True,
    )


def _changes(sealed: Declaration, now: Declaration) -> list[str]:
    before, after = _in_words(sealed), _in_words(now)
    return [
        f"{what} sealed as {before.get(what, 'none')}, and now {after.get(what, 'none')}."
        for what in before | after
        if before.get(what) != after.get(what)
    ]


def _in_words(declaration: Declaration) -> dict[str, str]:
    return {
        "The outcome was": str(declaration.outcome),
        "The contrasts were": "; ".join(declaration.contrasts),
        "The allocation was": declaration.allocation,
        "The sessions were": "; ".join(map(str, declaration.sessions)),
        **{f"The condition '{name}' was": str(condition) for name, condition in declaration.conditions.items()},
    }


def _protocols(study: Study, *, simulated: bool) -> list[Protocol]:
    """Return that of each stimulated session that counts. Whose files are damaged is reported later."""
    protocols = []
    for person in study.register().people.values():
        for session in person.counting_sessions().values() if person.participant.simulated == simulated else ():
            with suppress(InputError, OSError):
                protocols.append(read_header(PartFiles(study.folder_of(person, session), 1)).setup.protocol)
    return [protocol for protocol in protocols if protocol.stimulated_blocks]


def _as_it_was_run(protocols: list[Protocol]) -> AnalysisPlan | None:
    """Go by the commonest conditions, blinded ones before any open-label try-out. The outcome is speed."""
    protocols = [protocol for protocol in protocols if protocol.blinded] or protocols
    schemes = [Scheme.of(protocol.stimulation) for protocol in protocols if protocol.stimulation]
    if not schemes:
        return None
    ((scheme, _),) = Counter(schemes).most_common(1)
    by_name = {protocol.name: protocol for protocol, own in zip(protocols, schemes, strict=True) if own == scheme}
    crossovers = [protocol for protocol in by_name.values() if is_real_against_sham(protocol)]
    counting = crossovers or list(by_name.values())
    departure = f"The study has no {FILE_NAME}, so its outcome and contrasts were not declared beforehand."
    try:
        readings(counting, SPEED)
    except InputError as error:
        departure += f" {error} To name another outcome, give the study one."
    labels = {label for protocol in counting for label, _ in protocol.stimulated_blocks.values()}
    stimulation = counting[0].stimulation
    assert stimulation
    return AnalysisPlan(
        conditions=tuple(stimulation.conditions),
        is_parallel=labels == {"A"},
        sessions=tuple(protocol.name for protocol in counting),
        aim=Aim(SPEED, _usual_contrasts(list(stimulation.conditions))),
        tests_each_person=bool(crossovers),
        departures=(departure,),
    )


def _usual_contrasts(names: list[str]) -> tuple[Contrast, ...]:
    """Each condition against the sham, or without exactly one sham, against each other."""
    shams = [name for name in names if is_sham(name)]
    if len(shams) == 1:
        return tuple(Contrast(name, shams[0]) for name in names if name not in shams)
    return tuple(Contrast(*pair) for pair in combinations(names, 2))
