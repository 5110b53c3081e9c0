"""A whole simulated cohort, through the production engine, with the truth kept beside it."""

import datetime
import random
import secrets
import shutil
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from labctl.config.design import Design
from labctl.config.simulation import Simulation
from labctl.errors import InputError, suggest
from labctl.io.files import replace
from labctl.io.tables import format_table
from labctl.runner import launch
from labctl.runner.experiment import Experiment
from labctl.runner.job import Job, Options
from labctl.runner.simulator import world_class
from labctl.stimulation.allocation import Use
from labctl.stimulation.sequences import Scheme
from labctl.store import entries
from labctl.store.declarations import new_declaration
from labctl.store.register import Participant
from labctl.store.study import Study
from labctl.study import rehearsal
from labctl.study.create import copy_design
from labctl.study.parallel import Workers

FULL, SMALL = ("day1", "day2"), ("day1-small", "day2-small")
LINKS = ("beta-cause", "beta-mediator")
_ANSWERS = {
    "sex": ("female", "male"),
    "sensation_a": ("none", "none", "mild"),
    "sensation_b": ("none", "none", "mild"),
    "strongest": ("neither", "second", "third"),
    "participant_guess_a": ("unknown", "real", "sham"),
    "operator_guess_a": ("unknown", "unknown", "real", "sham"),
}


class Day(NamedTuple):
    """One session that everyone has. With no `date`, it is now."""

    experiment: Experiment
    date: datetime.datetime | None = None


def simulate(
    folder: Path,
    participants: int = 41,
    *,
    protocols: Sequence[str | Path] = FULL,
    channels: int = 128,
    seed: int | None = None,
    reports: bool = False,
    planted: Sequence[str] = (),
    workers: Workers = Workers(),
) -> list[dict[str, Any]]:
    """Run each protocol for each participant, and return the rows of ``truth.tsv``.

    Each ten participants have the simulator's shares of responders exactly, in random order.
    Gamma is a state: the planted value holds in sessions with stimulation, and is drawn afresh for the
    others. Answers to questions are drawn at random, so the blinding is perfect.
    """
    _require_room(folder, planted, LINKS)
    days = [Day(Experiment.find(name, folder)) for name in protocols]
    if len({day.experiment.protocol.name for day in days}) < len(days):
        raise InputError("Two of the protocols have one name, and a participant has each session once.")
    traits = {link.replace("-", "_"): 1.0 for link in planted}
    people = _people(participants, channels=channels, seed=seed, traits=traits)
    return _simulate(Study(folder), people, days, reports, workers)


def simulate_design(
    folder: Path,
    design_path: Path,
    participants: int = 24,
    *,
    effect: float = 0.1,
    small: bool = False,
    seed: int | None = None,
    reports: bool = False,
    planted: Sequence[str] = (),
    workers: Workers = Workers(),
) -> list[dict[str, Any]]:
    """Run a design's sessions on their dates, and return the rows of ``truth.tsv``.

    The first contrast's condition raises everyone's outcome by the share `effect`. With `responders` among what is
    `planted`, it does so only in those whose gamma is high.
    """
    _require_room(folder, planted, ["responders"])
    traits = rehearsal.planted_traits(Design.load(design_path), effect)
    design = copy_design(design_path, folder)
    experiments = [Experiment.load(visit.path, design, visit.name) for visit in design.visits]
    if small:
        experiments = [rehearsal.shortened(experiment, design) for experiment in experiments]
    days = list(map(Day, experiments, rehearsal.dates(design, experiments), strict=True))
    people = []
    for person in _people(participants, channels=32 if small else 128, seed=seed, traits={}):
        own = world_class().truth(person)
        gains = not planted or own["responder"]
        own_traits = (traits if gains else {"effect": 0.0}) | {"gamma": own["gamma"]}
        people.append(person.model_copy(update={"traits": own_traits}))
    return _simulate(Study(folder), people, days, reports, workers)


def _require_room(folder: Path, planted: Sequence[str], possible: Sequence[str]) -> None:
    if Study(folder).register().people or any(folder.glob("sub-*")):
        raise InputError(f"{folder} has participants already. Simulate into a new folder.")
    if (folder / "truth.tsv").exists():
        raise InputError(f"{folder / 'truth.tsv'} exists, and nothing is ever overwritten. Simulate into a new folder.")
    if stray := [link for link in planted if link not in possible]:
        raise InputError(f"No link '{stray[0]}' can be planted. {suggest(stray[0], possible)}")


def _people(count: int, *, channels: int, seed: int | None, traits: dict[str, float]) -> list[Simulation]:
    seed = secrets.randbits(32) if seed is None else seed
    rng, digits = random.Random(seed), max(2, len(str(count)))
    ranks = [(place + 0.5) / 10 for _ in range(0, count, 10) for place in rng.sample(range(10), 10)]
    return [
        Simulation(seed=seed, participant=f"P{number:0{digits}}", channels=channels, rank=rank, traits=traits)
        for number, rank in enumerate(ranks[:count], 1)
    ]


def _simulate(
    study: Study, people: list[Simulation], days: list[Day], reports: bool, workers: Workers
) -> list[dict[str, Any]]:
    seconds = sum(row["seconds"] for day in days for row in day.experiment.timetable())
    needed = len(people) * seconds * (500 * (13 + 4 * people[0].channels) + 960 * 61)
    with study.lock():
        if needed > (free := shutil.disk_usage(study.folder).free):
            lack = f"This needs {needed / 1e9:.0f} GB, and {free / 1e9:.0f} GB are free."
            raise InputError(f"{lack} Free some space, or simulate less: fewer participants, or --small.")
        if not study.exists:
            study.create(rehearsal_seed=people[0].seed)
        _enrol(study, people, [day.experiment for day in days])
        truth = [{"participant": person.participant} | world_class().truth(person) for person in people]
        replace(study.folder / "truth.tsv", format_table(list(truth[0]), truth))
        workers.map("Simulating", partial(_run_days, Study(study.folder.resolve()), days, reports), people)
    return truth


def _enrol(study: Study, people: list[Simulation], experiments: list[Experiment]) -> None:
    """Give out the places in order, and not as the workers happen to finish."""
    schemes: dict[Use, Scheme] = {}
    for protocol in (experiment.protocol for experiment in experiments):
        if protocol.stimulation and protocol.stimulated_blocks:
            schemes.setdefault("blinded" if protocol.blinded else "open", Scheme.of(protocol.stimulation))
    participants = [Participant(id=one.participant, simulated=True, key=entries.new_key()) for one in people]
    new: list[entries.Entry] = [participant.enrolment() for participant in participants]
    design = next((experiment.design for experiment in experiments if experiment.design), None)
    new += new_declaration(study, design, participants[0])
    new += [
        entries.Placed(person=participant.key, use=use, drawn_from=use, place=place, scheme=scheme)
        for place, participant in enumerate(participants)
        for use, scheme in sorted(schemes.items())
    ]
    study.record(*new)


def _run_days(study: Study, days: list[Day], reports: bool, person: Simulation) -> None:
    rng = random.Random(f"{person.seed} {person.participant}")
    answers = {question: rng.choice(choices) for question, choices in _ANSWERS.items()}
    answers["participant_guess"] = answers["participant_guess_a"]
    for experiment, date in days:
        name = experiment.protocol.name
        another_day = Simulation(seed=person.seed, participant=f"{person.participant} {name}")
        traits = {} if experiment.protocol.stimulated_blocks else {"gamma": world_class().truth(another_day)["gamma"]}
        days_later = (date.timestamp() - time.time()) / 86_400 if date else 0.0
        update = {"session": name, "answers": answers, "traits": person.traits | traits, "days_later": days_later}
        job = Job(
            experiment=experiment,
            study=study,
            participant=study.participant(person.participant),
            seed=rng.getrandbits(32),
            options=Options(fast=True, report=reports),
            simulation=person.model_copy(update=update),
        )
        launch.carry_out(job)
