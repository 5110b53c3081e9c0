"""Work out how a session goes on: from its own history, and from the rig and protocol files as they stand now."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from labctl.archive.sessions import RecordedSession
from labctl.config.design import Design, read_session
from labctl.config.loading import load_settings
from labctl.config.rig import Rig
from labctl.config.steps import MissingStep
from labctl.errors import InputError, command_line
from labctl.runner import advice, amendments
from labctl.runner.amendments import Holds
from labctl.runner.experiment import Experiment, with_thresholds
from labctl.runner.job import Job, Options
from labctl.stimulation.emergency import cut_output
from labctl.store import reconciliation
from labctl.store.register import Person, Session
from labctl.store.testimony import read_testimony
from labctl.store.visits import how_to_run_anew
from labctl.streams.clock import LiveClock

Ask = Callable[[str], str]


def stop_device_left_running(earlier: RecordedSession, rig: Path | None) -> None:
    """This comes before anything that could refuse or ask: after a crash, a generator may still be playing."""
    last = earlier.parts[-1]
    if last.header.simulation or all(stretch.surely_over for stretch in read_testimony(last).stretches):
        return
    for path in filter(None, [rig, _stored_path(earlier, last.header.rig_path), last.file("rig.yaml")]):
        with suppress(InputError, OSError):
            if stimulator := load_settings(path, Rig)[0].stimulator:
                cut_output(stimulator, LiveClock())
                return


def resumed_job(
    earlier: RecordedSession,
    *,
    options: Options,
    rig: Path | None = None,
    protocol: Path | None = None,
    holds: Holds | None = None,
    ask: Ask | None = None,
) -> Job:
    """Return the job for the session's next part. The study's lock must be held."""
    study, last = earlier.study, earlier.parts[-1]
    person, session = _resumable(earlier)
    simulation = None if rig else last.header.simulation
    rig_path = None if simulation else _rig_path(earlier, rig)
    simulated = rig_path is None or bool(load_settings(rig_path, Rig)[0].simulator_token)
    experiment, changes = _experiment(earlier, protocol, holds, ask)
    return Job(
        experiment=experiment,
        study=study,
        participant=study.admit(person.id, left_handed=None, stratum=None, simulated=simulated),
        seed=earlier.header.setup.seed,
        options=replace(options, mouse=last.header.mouse),  # its calibration holds for no other tracker
        rig_path=rig_path,
        simulation=simulation,
        session=session.key,
        folder_name=session.folder,
        part_number=last.number + 1,
        earlier_parts=earlier.parts,
        amendments=changes,
    )


def _resumable(earlier: RecordedSession) -> tuple[Person, Session]:
    study = earlier.study
    reconciliation.catch_up(study, earlier.participant)
    registered = earlier.registered
    if not registered:
        raise InputError(advice.not_in_study(earlier.folder))
    person, session = registered
    if (own := study.folder_of(person, session)).resolve() != earlier.folder.resolve():
        raise InputError(f"{earlier.folder} is a copy. Resume the session itself: {command_line('resume', own)}")
    lack = reconciliation.trouble(study, person, session)
    latest = person.counting_sessions()[session.name]
    # What no command can lift comes first, or the user would change the books for nothing.
    if lack:
        way_on = how_to_run_anew(session.name) if latest is session else f"{latest.folder} counts in its place."
        raise InputError(f"{own} {lack}, so it cannot be resumed. {way_on}")
    if earlier.outcome == "completed":
        raise InputError(f"{own} cannot be resumed: it is completed.")
    if bars := advice.bars(study, person):
        raise InputError("\n".join([f"{own} cannot be resumed.", *chain(*bars)]))
    if latest is not session:
        prefer = command_line("prefer", own, "--reason", "TEXT")
        raise InputError(
            f"{own} cannot be resumed: {latest.folder} counts in its place. To make this one count, run: {prefer}"
        )
    return person, session


def _stored_path(earlier: RecordedSession, stored: str | None) -> Path | None:
    return earlier.study.folder / stored if stored else None


def _rig_path(earlier: RecordedSession, given: Path | None) -> Path:
    """The session's copy says what was. Only the file itself has today's limits and calibration."""
    last = earlier.parts[-1]
    path = given or _stored_path(earlier, last.header.rig_path)
    if path and path.is_file():
        return path
    if given:
        raise InputError(f"There is no rig file {given}.")
    if last.header.setup.protocol.stimulated_blocks:
        lack = (
            f"The session's rig file, {path}, is gone." if path else "This session did not note where its rig file is."
        )
        raise InputError(f"{lack} Its limits and calibration decide, so name it with --rig.")
    return last.file("rig.yaml")


def _experiment(
    earlier: RecordedSession, given: Path | None, holds: Holds | None, ask: Ask | None
) -> tuple[Experiment, tuple[str, ...]]:
    """Return what the session goes on by, and the amendments to log."""
    header = earlier.parts[-1].header
    own, models = header.setup.protocol, header.setup.models
    finished = earlier.so_far().finished
    for index, step in enumerate(own.steps):
        if isinstance(step, MissingStep) and index not in finished:
            raise InputError(f"Step {index + 1} is a '{step.kind}', and the package that has it is not installed.")
    # Format 1 did not note the file. A study keeps its protocols in one folder, mostly under their names.
    guess = f"protocols/{own.name}.yaml" if header.engine == 1 else None
    path = given or _stored_path(earlier, header.protocol_path or guess)
    if path is None or not (given or path.is_file()):
        return Experiment(own, models, {}, path), ()
    of_study = Design.of_study(earlier.study.folder)
    design = of_study if of_study and of_study.visit(own.name) else None
    in_file, sources = read_session(path, own.name, design)
    in_file = with_thresholds(in_file, models)
    changes = amendments.differences(own, in_file)
    if not changes:
        return Experiment(own, models, {}, path, in_file, design), ()
    holds = _which_holds(path, changes, amendments.why_file_cannot_hold(own, in_file), holds, ask)
    amended = amendments.amend(own, in_file, holds)
    logged = (f"{path.name} has changed; the {holds}'s protocol holds.", *amendments.differences(own, amended))
    return Experiment(amended, models, sources, path, in_file, design), logged


def _which_holds(path: Path, changes: list[str], obstacle: str | None, holds: Holds | None, ask: Ask | None) -> Holds:
    choices: tuple[Holds, ...] = ("session",) if obstacle else ("session", "file")
    lines = [f"{path} differs from the protocol that this session ran by:", *(f"  {change}" for change in changes)]
    if obstacle:
        lines.append(f"The file cannot hold, since {obstacle}.")
    lines.append("Whichever holds, each amplitude and each stimulated block's length is the lower of the two.")
    while holds is None and ask:
        question = "\n".join([*lines, f"Which holds? Type {' or '.join(choices)}"])
        lines = []
        try:
            typed = ask(question).strip().lower()
        except InputError:  # nobody is there, and only this function knows which options would do
            break
        holds = next((choice for choice in choices if choice == typed), None)
    if holds not in choices:
        raise InputError("\n".join([*lines, f"Say which holds, with {' or '.join(f'--holds {c}' for c in choices)}."]))
    return holds
