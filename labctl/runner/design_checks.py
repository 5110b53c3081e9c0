"""Preflight's checks of a session against its study's design and allocation."""

import math
from collections.abc import Iterator

from labctl.config.design import FILE_NAME, Design
from labctl.predictor.spec import FeatureSpec
from labctl.runner.job import Job
from labctl.runner.preflight import fail, ok, warn
from labctl.session.setup import peak_spec
from labctl.stimulation.sequences import Scheme
from labctl.store import visits
from labctl.store.declarations import new_declaration, orphan_objection
from labctl.store.journal import SCHEDULE, Check
from labctl.streams.layouts import EegLayout


def design_checks(job: Job, wall: float) -> Iterator[Check]:
    protocol, design, register = job.experiment.protocol, job.experiment.design, job.study.register()
    if protocol.stimulation and protocol.stimulated_blocks:
        scheme = Scheme.of(protocol.stimulation)
        objection = register.scheme_objection(job.participant, scheme, by_design=bool(design))
        if protocol.blinded and objection:
            yield fail("allocation", objection)
        yield from _frequency_checks(job)
    is_sealed = bool(register.declarations(simulated=job.participant.simulated))
    if is_sealed and not (job.study.folder / FILE_NAME).exists():
        yield fail("design", f"The study's {FILE_NAME} is gone.", "Put it back. Each session's folder has a copy.")
    if design and (objection := orphan_objection(register, design, simulated=job.participant.simulated)):
        yield fail("design", objection)
    if design and job.part_number == 1:
        yield from _schedule_checks(job, design, wall)
    if design and is_sealed and new_declaration(job.study, design, job.participant):
        yield warn("design", f"{FILE_NAME} has changed since it was sealed.", "The study's report will say so.")
    elif design and not is_sealed:
        declaration = design.declaration
        yield ok("design", f"The first session seals it: {declaration.outcome}; {', '.join(declaration.contrasts)}.")


def _schedule_checks(job: Job, design: Design, wall: float) -> Iterator[Check]:
    """A rehearsal keeps to the schedule too, or it would not show what a real session does."""
    person, visit = job.person(), design.visit(job.experiment.protocol.name)
    assert visit
    window = visits.window(design, visit, person)
    if not window:
        return
    session = f"Session {visit.name} of participant {person.id}"
    if wall < window.opens:
        rehearsal = _how_to_rehearse(job, window.opens - wall) if job.participant.simulated else ""
        yield fail(
            SCHEDULE, f"It is too early. {session} is due {window}.", f"Check the ID, or wait until then.{rehearsal}"
        )
    elif window.is_late(wall):
        yield warn(SCHEDULE, f"{session} is late: it was due {window}.", "That is logged as a deviation.")
    else:
        yield ok(SCHEDULE, f"{session} is due {window}.")


def _how_to_rehearse(job: Job, seconds_early: float) -> str:
    days_already = job.simulation.days_later if job.simulation else 0.0
    options = f"--fast --days-later {math.ceil(days_already + seconds_early / 86_400)}"
    if job.simulation:
        return f" To rehearse it now, give {options}."
    return f" To rehearse it now, give --sim {options} in place of --rig."


def _frequency_checks(job: Job) -> Iterator[Check]:
    protocol, kept = job.experiment.protocol, job.kept_frequencies()
    for key, own in protocol.peaks.items():
        if key in kept:
            yield ok("own frequency", f"{kept[key]:g} Hz, as it was kept.")
        elif own.rest not in protocol.rests_before_current:
            problem = f"No frequency was kept for {key}, and this session has no such rest before its stimulation."
            yield fail("own frequency", problem, "Run the session that has it, if need be with --again.")


def channel_checks(job: Job, eeg: EegLayout) -> Iterator[Check]:
    """An own frequency and a band's outcome each need their channels."""
    protocol, design, left_handed = job.experiment.protocol, job.experiment.design, job.participant.left_handed
    specs = [peak_spec(own, eeg.labels, left_handed=left_handed) for own in protocol.peaks.values()]
    outcome = design.declaration.outcome if design and protocol.stimulated_blocks else None
    if outcome and outcome.band:
        spec = FeatureSpec(band=outcome.band, channels=outcome.channels)
        specs.append(spec.mirrored(eeg.labels) if left_handed else spec)
    reasons = dict.fromkeys(reason for spec in specs for reason in spec.objections(eeg.labels, eeg.sfreq))
    yield from (fail("design", reason) for reason in reasons)
