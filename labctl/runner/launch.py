"""Run, resume or check a session."""

import secrets
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from threadpoolctl import threadpool_limits

from labctl import progress
from labctl.archive.current import recorded_current, trains_table
from labctl.archive.derived import table_files
from labctl.archive.sessions import RecordedSession
from labctl.config.loading import load_settings, parse_settings
from labctl.config.rig import Rig
from labctl.config.simulation import Simulation
from labctl.console.printing import say
from labctl.errors import HeldError, InputError
from labctl.io import log
from labctl.io.children import has_screen
from labctl.io.files import replace_each
from labctl.runner import advice, preflight
from labctl.runner.amendments import Holds
from labctl.runner.bookkeeping import close_part
from labctl.runner.experiment import Experiment
from labctl.runner.job import Job, Options
from labctl.runner.loop import conduct, run_checks
from labctl.runner.operator_stand_in import SCRIPTED
from labctl.runner.resuming import Ask, resumed_job, stop_device_left_running
from labctl.runner.room import Room
from labctl.runner.simulator import check_faults, fit_for, simulator_process
from labctl.session.events import SessionEnded
from labctl.store import reconciliation
from labctl.store.adoption import free_folder
from labctl.store.journal import Check
from labctl.store.register import Participant, Session
from labctl.store.study import Study, require_reason
from labctl.store.visits import visit_to_run
from labctl.streams import xdf

CRASHES = ("display-crash", "console-crash", "guard-crash", "controller-crash", "runner-crash")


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
    again: str | None = None,
) -> RecordedSession:
    """Run a protocol, given by path or name, on a rig file or on the simulator.

    `seed` decides targets and timing, and the simulated participant; by default it is drawn. It never
    decides a real participant's allocation. For a rehearsal, a folder that is no study yet becomes one. `again` is the
    reason for running a session that the participant has had already. The earlier one is kept.
    """
    place = Study(study)
    Experiment.find(protocol, study)  # so that a mistake in the files is told before a folder is made
    if isinstance(rig, Simulation):
        seed = _seed_of(rig, seed, participant)
        options = replace(options, faults=(*rig.faults, *options.faults))
    if seed is not None and not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    drawn = secrets.randbits(32) if seed is None else seed
    simulated = isinstance(rig, Simulation) or bool(load_settings(rig, Rig)[0].simulator_token)
    with place.lock():
        if place.ever_existed:
            reconciliation.catch_up(place, participant)
        person = place.register().by_id.get(participant)
        experiment = Experiment.find(protocol, study, person, again=again is not None)
        name = experiment.protocol.name
        simulation = None
        if isinstance(rig, Simulation):
            simulation = rig.model_copy(update={"seed": drawn, "participant": participant, "session": name})
        job = Job(
            experiment=experiment,
            study=place,
            participant=place.admit(participant, left_handed=left_handed, stratum=stratum, simulated=simulated),
            seed=drawn,
            options=options,
            rig_path=None if isinstance(rig, Simulation) else rig,
            simulation=simulation,
            folder_name=free_folder(person, name),
            again=again or "",
        )
        _require_new_session(job, again)
        if not place.exists and simulated:
            if study.resolve() == Path.cwd() and place.enclosing:  # which would then pass for the study
                raise InputError(
                    f"This folder lies in a study. Give {advice.study_option(place.enclosing)}, or a new folder."
                )
            place.create(rehearsal_seed=seed)
        return carry_out(job)


def resume(
    session: Path,
    *,
    rig: Path | None = None,
    options: Options = Options(),
    protocol: Path | None = None,
    holds: Holds | None = None,
    ask: Ask | None = None,
) -> RecordedSession:
    """Go on with a session that crashed or was ended early, in a new part.

    The rig and protocol files are read as they stand now; `rig` and `protocol` name them if they have moved. If the
    protocol has changed, `holds` says which one does, or else `ask` puts that question. The model is the session's own.
    """
    earlier = RecordedSession.open(session)
    if not earlier.study.exists and not earlier.study.sealed.folder.exists():
        stop_device_left_running(earlier, rig)
        raise InputError(advice.not_in_study(earlier.folder))
    with earlier.study.lock():
        earlier = RecordedSession.open(session)  # it may have gone on until the lock was free
        stop_device_left_running(earlier, rig)
        return carry_out(resumed_job(earlier, options=options, rig=rig, protocol=protocol, holds=holds, ask=ask))


def check_rig(
    experiment: Experiment, rig: Path, *, study: Path, participant: str = "", headless: bool = False
) -> list[Check]:
    """Run preflight alone, and write nothing. It opens the stimulator's port, and makes sure that it is off."""
    place, simulated = Study(study), bool(load_settings(rig, Rig)[0].simulator_token)
    books = list(preflight.books_checks(place, participant))
    if any(check.status == "fail" for check in books):
        return books
    known = place.register().by_id.get(participant)
    job = Job(
        experiment=experiment,
        study=place,
        participant=known.participant if known else Participant(id=participant, simulated=simulated),
        seed=0,
        options=Options(headless=headless),
        rig_path=rig,
        dry=True,
    )
    with _room(job) as room:
        return [*books, *run_checks(job, room)]


def _seed_of(simulation: Simulation, seed: int | None, participant: str) -> int | None:
    """Return the seed that was given to either. Nothing that a simulation says may be ignored."""
    given = simulation.model_fields_set
    if "session" in given or ("participant" in given and simulation.participant != participant):
        raise InputError("Leave 'participant' and 'session' out of the Simulation. They are those of the run.")
    if "seed" in given and seed not in (None, simulation.seed):
        raise InputError(f"The seed is given twice, as {seed} and as {simulation.seed}.")
    return simulation.seed if "seed" in given else seed


def _require_new_session(job: Job, again: str | None) -> None:
    person, name = job.person(), job.experiment.protocol.name
    earlier = person.counting_sessions().get(name)
    if again is not None:
        require_reason(again, "running it again")
        if not earlier:
            raise InputError(f"Participant {person.id} has no session '{name}' to run again. Check the ID.")
    elif earlier:
        _refuse_repeat(job, earlier)
    if job.part.begun:
        raise InputError(f"{job.part.folder} holds a session that is not this participant's. Move it out of the way.")


def _refuse_repeat(job: Job, earlier: Session) -> NoReturn:
    person = job.person()
    folder = job.study.folder_of(person, earlier)
    lack = reconciliation.trouble(job.study, person, earlier)
    if not lack and earlier.outcome != "completed":
        stop_device_left_running(RecordedSession.open(folder), job.rig_path)
    if bars := advice.bars(job.study, person):  # which neither a resume nor --again would get past
        raise InputError("\n".join(f"{problem}\n{remedy}" for problem, remedy in bars))
    again = _how_to_run_again(job)
    if lack:
        had = f"Participant {person.id} has had the session '{earlier.name}' already, though it {lack}."
        raise InputError(f"{had} To run it anew, {again}.")
    has = f"Participant {person.id} has a session '{earlier.name}' already"
    anew = f"To run it anew, and keep the first, {again}."
    if earlier.outcome == "completed":
        raise InputError(f"{has}, which is complete. Check the ID.\n{anew}")
    resume = advice.resume_command(folder, fast=job.options.fast)
    raise InputError(f"{has}. Check the ID, or go on with: {resume}\n{anew}")


def _how_to_run_again(job: Job) -> str:
    """With --again, a protocol that the design repeats stands for the last of its sessions that they had."""
    design, name = job.experiment.design, job.experiment.protocol.name
    visit = design.visit(name) if design else None
    if design and visit and visit_to_run(design, visit.in_file, job.person(), again=True) != visit:
        return f"give {name} as the protocol, and add --again REASON"
    return "add --again REASON"


def rebuild(session: RecordedSession, *, report: bool = True) -> None:
    """Write what is derived from the journal, and a whole copy of any recording that a crash tore.

    Raises `HeldError` if another program has one of them open, once the others are written.
    """
    try:
        replace_each(_derived_files(session, report=report))
    except HeldError as error:
        raise HeldError(f"{error} {advice.report_again(session.folder)}") from None


def _derived_files(session: RecordedSession, *, report: bool) -> Iterator[tuple[Path, bytes]]:
    yield from table_files(session)
    for part in session.parts:
        if not part.messages(SessionEnded) and part.recording.exists():
            with suppress(InputError):  # the report says that it is damaged
                xdf.repair(part.recording)
    current = recorded_current(session)
    if current.trains:
        yield session.folder / "trains.tsv", trains_table(current.trains)
    if report:
        from labctl.report.session import session_page

        yield session.folder / "report.html", session_page(session, current)


def carry_out(job: Job) -> RecordedSession:
    """Run a job whose participant has been admitted, with the study's lock held."""
    options = job.options
    if not job.simulation and (options.fast or options.faults):
        raise InputError("--fast and --fault work only with --sim. On a rig, leave them out.")
    if job.simulation and job.simulation.days_later and (options.manual or options.mouse):
        raise InputError("A rehearsal on another date needs --fast, so it cannot go with --manual or --mouse.")
    if job.simulation and job.simulation.days_later and not options.fast:
        raise InputError("A rehearsal on another date needs the virtual clock. Add --fast.")
    if options.fast and options.manual:
        raise InputError("--manual needs real time, so it cannot go with --fast.")
    if options.mouse and (options.fast or options.headless or not has_screen()):
        raise InputError("The mouse needs the participant's window: a screen, and neither --fast nor --headless.")
    if job.simulation:
        job = replace(job, simulation=fit_for(job.simulation, job.experiment.protocol, options.faults))
        assert job.simulation
        check_faults(job.simulation, also=(*SCRIPTED, *CRASHES))
    with log.collected():
        with _room(job) as room:
            conduct(job, room)
        with suppress(InputError, OSError):  # the next run does it, or says what is wrong
            close_part(job)  # only now has the guard left, and written all that it knows
        session = RecordedSession.open(job.part.folder)
        try:
            with progress.shown("Writing the report") if options.terminal else nullcontext():
                rebuild(session, report=options.report)
        except HeldError as error:  # the session itself is whole
            if options.terminal:
                say(error, "yellow", stderr=True)
            else:
                warnings.warn(str(error), stacklevel=2)
    return session


@contextmanager
def _room(job: Job) -> Iterator[Room]:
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
            assert job.rig_path
            settings, source = load_settings(job.rig_path, Rig)
        from labctl.runner.live.room import LiveRoom

        yield stack.enter_context(closing(LiveRoom(job, settings, source)))
