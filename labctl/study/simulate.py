"""A whole simulated cohort, through the production engine, with the truth kept beside it."""

import random
import secrets
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from labctl.config.bundled import find_protocol
from labctl.config.simulation import Simulation
from labctl.errors import InputError, suggest
from labctl.io.files import replace
from labctl.io.tables import format_table
from labctl.runner import launch
from labctl.runner.experiment import Experiment
from labctl.runner.job import Job, Options
from labctl.runner.simulator import world_class
from labctl.stimulation.allocation import Use
from labctl.store import entries
from labctl.store.register import Participant
from labctl.store.study import Study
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
    study, seed = Study(folder), secrets.randbits(32) if seed is None else seed
    if study.register().people or any(folder.glob("sub-*")):
        raise InputError(f"{folder} has participants already. Simulate into a new folder.")
    if (folder / "truth.tsv").exists():
        raise InputError(f"{folder / 'truth.tsv'} exists, and nothing is ever overwritten. Simulate into a new folder.")
    if stray := [link for link in planted if link not in LINKS]:
        raise InputError(f"No link '{stray[0]}' can be planted. {suggest(stray[0], LINKS)}")
    experiments = [Experiment.load(find_protocol(name, folder)) for name in protocols]
    if len({experiment.protocol.name for experiment in experiments}) < len(experiments):
        raise InputError("Two of the protocols have one name, and a participant has each session once.")
    seconds = sum(row["seconds"] for experiment in experiments for row in experiment.timetable())
    needed = participants * seconds * (500 * (13 + 4 * channels) + 960 * 61)
    with study.lock():
        if needed > (free := shutil.disk_usage(folder).free):
            raise InputError(f"This needs {needed / 1e9:.0f} GB, and {free / 1e9:.0f} GB are free. Try --small.")
        if not study.exists:
            study.create(rehearsal_seed=seed)
        traits = {link.replace("-", "_"): 1.0 for link in planted}
        rng, digits = random.Random(seed), max(2, len(str(participants)))
        ranks = [(place + 0.5) / 10 for _ in range(0, participants, 10) for place in rng.sample(range(10), 10)]
        people = [
            Simulation(seed=seed, participant=f"P{number:0{digits}}", channels=channels, rank=rank, traits=traits)
            for number, rank in enumerate(ranks[:participants], 1)
        ]
        _enrol(study, people, experiments)
        truth = [{"participant": person.participant} | world_class().truth(person) for person in people]
        replace(folder / "truth.tsv", format_table(list(truth[0]), truth))
        workers.map("Simulating", partial(_run_days, Study(folder.resolve()), experiments, reports), people)
    return truth


def _enrol(study: Study, people: list[Simulation], experiments: list[Experiment]) -> None:
    """Give out the places in order, and not as the workers happen to finish."""
    stimulated = [experiment.protocol for experiment in experiments if experiment.protocol.stimulated_blocks]
    uses: set[Use] = {"blinded" if protocol.blinded else "open" for protocol in stimulated}
    new: list[entries.Entry] = []
    for place, person in enumerate(people):
        participant = Participant(id=person.participant, simulated=True, key=entries.new_key())
        new.append(participant.enrolment())
        new += [entries.Placed(person=participant.key, use=use, drawn_from=use, place=place) for use in sorted(uses)]
    study.record(*new)


def _run_days(study: Study, experiments: list[Experiment], reports: bool, person: Simulation) -> None:
    rng = random.Random(f"{person.seed} {person.participant}")
    answers = {question: rng.choice(choices) for question, choices in _ANSWERS.items()}
    for experiment in experiments:
        another_day = person.model_copy(
            update={"participant": f"{person.participant} {experiment.protocol.name}", "rank": None}
        )
        traits = {} if experiment.protocol.stimulated_blocks else {"gamma": world_class().truth(another_day)["gamma"]}
        simulation = person.model_copy(
            update={"session": experiment.protocol.name, "answers": answers, "traits": person.traits | traits}
        )
        job = Job(
            experiment=experiment,
            study=study,
            participant=study.participant(person.participant),
            seed=rng.getrandbits(32),
            options=Options(fast=True, report=reports),
            simulation=simulation,
        )
        launch.carry_out(job)
