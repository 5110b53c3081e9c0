"""Run, resume or check a session."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from labctl import progress
from labctl.config.bundled import find_protocol
from labctl.config.loading import load_settings, parse_settings
from labctl.config.rig import Rig
from labctl.config.simulation import Simulation
from labctl.errors import InputError
from labctl.runner.attendant import SCRIPTED
from labctl.runner.experiment import Experiment
from labctl.runner.job import Job, Options
from labctl.runner.loop import conduct, run_checks
from labctl.runner.room import Room
from labctl.runner.simulator import check_faults, simulator_process
from labctl.session.events import SessionEnded
from labctl.store.journal import Check
from labctl.store.sessions import RecordedSession
from labctl.store.study import Participant, Study
from labctl.store.tables import write_tables
from labctl.streams import xdf

CRASHES = ("display-crash", "console-crash", "guard-crash", "runner-crash")


def run(
    protocol: str | Path,
    participant: str,
    *,
    study: Path,
    rig: Path | Simulation,
    options: Options = Options(),
    seed: int | None = None,
    left_handed: bool | None = None,
    stratum: str | None = None,
) -> RecordedSession:
    """Run a protocol, given by path or name, on a rig file or on the simulator.

    `seed` decides targets and timing, and the simulated participant; by default it is drawn. It never
    decides a real participant's allocation. A folder that is no study yet becomes one, except for real
    stimulation: a mistyped folder would know neither the allocation nor the dose so far.
    """
    experiment, place = Experiment.load(find_protocol(protocol, study)), Study(study)
    if seed is not None and not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    drawn = secrets.randbits(32) if seed is None else seed
    simulation = None
    if isinstance(rig, Simulation):
        simulation = rig.model_copy(
            update={"seed": drawn, "participant": participant, "session": experiment.protocol.name}
        )
    simulated = isinstance(rig, Simulation) or bool(load_settings(rig, Rig)[0].simulator_token)
    with place.lock():
        who = place.admit(participant, left_handed=left_handed, stratum=stratum, simulated=simulated)
        job = Job(
            experiment=experiment, study=place, participant=who, seed=drawn, options=options, simulation=simulation
        )
        if job.part.folder.exists():
            advice = f"Check the ID, or go on with: labctl resume {job.part.folder}"
            raise InputError(f"Participant {participant} has a session '{experiment.protocol.name}' already. {advice}")
        if not place.exists and (simulated or not experiment.protocol.blocks):
            place.create(rehearsal_seed=seed)
        return carry_out(job, rig)


def resume(session: Path, *, rig: Path | None = None, options: Options = Options()) -> RecordedSession:
    """Go on with a session that crashed or was ended early, in a new part.

    The protocol and model are the session's own. So is the rig, unless `rig` names another.
    """
    place = Study(RecordedSession.open(session).study_folder)
    with place.lock():
        earlier = RecordedSession.open(session)
        header, last = earlier.header, earlier.parts[-1]
        if earlier.outcome in ("completed", "excluded"):
            raise InputError(f"{earlier.folder} cannot be resumed: it is {earlier.outcome}.")
        if (
            not place.exists
            or place.session_folder(header.participant, header.setup.protocol.name) != earlier.folder.resolve()
        ):
            raise InputError(
                f"{earlier.folder} is not in its study, whose allocation and doses it needs. Move it back."
            )
        simulation = None if rig else last.header.simulation
        simulated = bool(simulation or load_settings(rig or last.file("rig.yaml"), Rig)[0].simulator_token)
        job = Job(
            experiment=Experiment(header.setup.protocol, header.setup.models, {}),
            study=place,
            participant=place.admit(header.participant, left_handed=None, stratum=None, simulated=simulated),
            seed=header.setup.seed,
            options=options,
            simulation=simulation,
            part_number=last.number + 1,
            history=list(earlier.history()),
        )
        return carry_out(job, simulation or rig or last.file("rig.yaml"))


def check_rig(
    experiment: Experiment, rig: Path, *, study: Path, participant: str = "", headless: bool = False
) -> list[Check]:
    """Run preflight alone, and write nothing. It opens the stimulator's port, and makes sure that it is off."""
    place, simulated = Study(study), bool(load_settings(rig, Rig)[0].simulator_token)
    known = place.participants().get(participant) or Participant(id=participant, simulated=simulated)
    job = Job(
        experiment=experiment, study=place, participant=known, seed=0, options=Options(headless=headless), dry=True
    )
    with _room(job, rig) as room:
        return run_checks(job, room)


def rebuild(session: RecordedSession, *, report: bool = True) -> None:
    """Write what is derived from the journal, and a whole copy of any recording that a crash tore."""
    write_tables(session)
    for part in session.parts:
        if not part.messages(SessionEnded) and part.recording.exists():
            xdf.repair(part.recording)
    if report:
        from labctl.report.session import write_report

        write_report(session)


def carry_out(job: Job, rig: Path | Simulation) -> RecordedSession:
    """Run a job whose participant has been admitted, with the study's lock held."""
    options = job.options
    if not job.simulation and (options.fast or options.faults):
        raise InputError("--fast and --fault work only with --sim.")
    if options.fast and options.manual:
        raise InputError("--manual needs real time, so it cannot go with --fast.")
    if job.simulation:
        job = replace(job, simulation=job.simulation.model_copy(update={"faults": options.faults}))
        assert job.simulation
        check_faults(job.simulation, also=(*SCRIPTED, *CRASHES))
    with _room(job, rig) as room:
        conduct(job, room)
    session = RecordedSession.open(job.part.folder)
    with progress.shown("Writing the report") if options.terminal else nullcontext():
        rebuild(session, report=options.report)
    return session


@contextmanager
def _room(job: Job, rig: Path | Simulation) -> Iterator[Room]:
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # spinning BLAS threads would take the windows' core
        if job.options.fast:
            from labctl.runner.fast import FastRoom

            yield stack.enter_context(closing(FastRoom(job)))
            return
        if job.simulation:
            source = stack.enter_context(simulator_process(job.simulation))
            settings = parse_settings(source, Rig, "the simulator's rig")
        else:
            assert isinstance(rig, Path)
            settings, source = load_settings(rig, Rig)
        from labctl.runner.live import LiveRoom

        yield stack.enter_context(closing(LiveRoom(job, settings, source)))
