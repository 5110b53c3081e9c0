"""Checks before a session. Each has a status, a message and, unless all is well, a remedy."""

import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from labctl.archive.sessions import RecordedSession
from labctl.config.protocol import Protocol
from labctl.config.quantities import clock_text
from labctl.config.rig import Display, Limits, Rig
from labctl.config.roles import EEG
from labctl.config.steps import Predict, Rest
from labctl.display.messages import DisplayReady
from labctl.eeg.names import mirror
from labctl.errors import InputError
from labctl.predictor.rest import MAX_VALUES
from labctl.predictor.spec import FeatureSpec
from labctl.predictor.unmixing import unmixing_objections
from labctl.runner import advice
from labctl.runner.experiment import Experiment
from labctl.runner.job import Job, claims_simulator
from labctl.runner.prescribing import given_today
from labctl.session.setup import rest_specs
from labctl.stimulation import limits
from labctl.stimulation.interface import Clock, driver_for
from labctl.stimulation.measurements import outdated_calibration
from labctl.stimulation.requests import Stopped
from labctl.store import reconciliation
from labctl.store.journal import Check, session_key
from labctl.store.study import Study
from labctl.store.visits import how_to_run_anew
from labctl.streams.header import FORMATS, Header
from labctl.streams.layouts import EegLayout

REFRESH_TOLERANCE = 0.1
DISK_MARGIN = 1.5


class PreflightError(InputError):
    """At least one check failed."""

    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks
        failed = [f"{check.name}: {check.message} {check.remedy}".strip() for check in checks if check.status == "fail"]
        super().__init__("\n".join(["The session cannot start.", *failed]))

    def __reduce__(self) -> tuple[type[PreflightError], tuple[list[Check]]]:
        return PreflightError, (self.checks,)  # so that it reaches the parent of a worker


def ok(name: str, message: str) -> Check:
    return Check(name=name, status="ok", message=message)


def warn(name: str, message: str, remedy: str) -> Check:
    return Check(name=name, status="warn", message=message, remedy=remedy)


def fail(name: str, problem: object, remedy: str = "") -> Check:
    """With no `remedy`, the problem's own last sentence is taken for it."""
    message, _, last = str(problem).rpartition(". ")
    if remedy or not message:
        return Check(name=name, status="fail", message=str(problem), remedy=remedy)
    return Check(name=name, status="fail", message=f"{message}.", remedy=last)


def books_checks(study: Study, participant: str) -> Iterator[Check]:
    """A run does not come as far as preflight unless these pass."""
    if not study.ever_existed:
        return
    disagreements = reconciliation.stopping(reconciliation.reconcile(study), participant)
    yield from (fail("books", reconciliation.describe(study, disagreement)) for disagreement in disagreements)
    if not disagreements:
        yield ok("books", "The register, the allocation and the journals agree.")


def rig_checks(job: Job, rig: Rig) -> Iterator[Check]:
    """What can be told from the files alone."""
    experiment, protocol = job.experiment, job.experiment.protocol
    if rig.simulator_token and not claims_simulator(rig):
        yield fail("simulator", "The rig has a simulator's token, but a port that is not a simulator's.", _NO_TOKEN)
    if not rig.simulator_token:
        if protocol.rehearsal_only:
            problem = f"'{protocol.name}' is for rehearsal only, and this rig is real."
            yield fail("protocol", problem, "Use --sim in place of --rig, with an ID that no real participant has.")
        if any(model.simulated for model in experiment.models.values()):
            yield fail("model", "The model was trained on simulated data.", "Train one on real participants.")
    reasons = limits.objections(protocol, rig)
    if protocol.stimulated_blocks and not rig.simulator_token and (outdated := outdated_calibration(rig)):
        reasons.append(outdated)
    if protocol.stimulated_blocks and job.rig_path and session_key(job.rig_path.resolve().parent):
        reasons.append(
            f"{job.rig_path} is a session's copy of a rig, and may be out of date. Give the rig file itself."
        )
    yield from (fail("stimulation", reason, "" if ". " in reason else "Change the protocol.") for reason in reasons)
    if protocol.stimulated_blocks and rig.calibration and not reasons:
        yield ok("stimulation", f"Within the rig's limits; calibrated on {rig.calibration.date}.")


_NO_TOKEN = "Use the rig that the running 'labctl sim' wrote, or for real devices remove 'simulator_token'."


def simulator_check(rig: Rig, headers: dict[str, Header]) -> Iterator[Check]:
    """A token counts only if the first stream shows it too, along with the very port that the rig names."""
    if not headers:
        return
    name, first = next(iter(headers.items()))
    title = "EEG" if name == EEG else name
    port = rig.stimulator.port if rig.stimulator else None
    vouched = first.note("simulator/token") == rig.simulator_token and port in (None, first.note("simulator/port"))
    if vouched:
        yield ok("simulator", "This is a rehearsal.")
    elif rig.simulator_token:
        yield fail("simulator", "The rig is not the running simulator's.", _NO_TOKEN)
    elif first.note("labctl_replay"):
        yield fail(name, f"The {title} stream is a replay of a recording.", "Stop 'labctl replay'.")
    elif first.note("simulator/token"):
        yield warn("simulator", f"The {title} comes from labctl's simulator, but the rig counts as real.", _NO_TOKEN)


def needs_checks(protocol: Protocol, offered: Collection[str]) -> Iterator[Check]:
    """Refuse a protocol whose steps read a stream that the rig does not offer."""
    for name, index in protocol.needs.items():
        if name not in offered:
            problem = f"Step {index + 1}, {protocol.steps[index].title}, needs the stream '{name}'."
            yield fail(name, problem, "Give the rig an 'eeg'." if name == EEG else "List it under 'record' in the rig.")


def participant_checks(job: Job, rig: Rig, clock: Clock) -> Iterator[Check]:
    protocol, who = job.experiment.protocol, job.participant.id
    # A mistyped folder would know nothing of their exclusion, their allocation or their dose so far.
    if not job.study.exists and not job.participant.simulated:
        remedy = "Check --study, or make one with 'labctl init'. Put back a lost one from its backup."
        remedy = f"Give {advice.study_option(outer)}." if (outer := job.study.enclosing) else remedy
        yield fail("study", f"{job.study.folder} is not a study.", remedy)
    person = job.person()
    yield from (fail("participant", problem, remedy) for problem, remedy in advice.bars(job.study, person))
    for other in () if person.sessions else job.study.register().people.values():
        if who in other.former_ids and other.id != who:
            yield warn(
                "participant", f"The last {who} was renamed to {other.id}.", "Go on only if this is someone new."
            )
    if person.order and protocol.blinded and protocol.stimulated_blocks:
        yield warn("blinding", f"Participant {who} has been unblinded.", "Whoever saw that should not run this.")
    for name in protocol.requires:
        if lack := _lack(job, name):
            problem, remedy = lack
            verdict = warn if job.participant.simulated and not job.experiment.design else fail
            yield verdict(name, f"Session {name} of participant {who} {problem}.", remedy)
        else:
            yield ok(name, f"Participant {who} completed it.")
    if protocol.stimulated_blocks and rig.limits:
        yield _dose_check(job, rig.limits, clock)
    if job.participant.left_handed:
        yield _handedness_check(job)


def _handedness_check(job: Job) -> Check:
    stimulation = job.experiment.protocol.stimulation
    try:
        for name in (stimulation.electrodes.centre, *stimulation.electrodes.returns) if stimulation else ():
            mirror(name)
    except InputError as error:
        return fail("handedness", error)
    return warn("handedness", "Left-handed: montage and channels are mirrored.", "No model is validated for that.")


def _lack(job: Job, name: str) -> tuple[str, str] | None:
    """Return what keeps an earlier session from counting, if anything, and the remedy."""
    person = job.person()
    folder = job.study.session_folder(person.id, name)
    session = person.counting_sessions().get(name)
    # Only a session that the register knows can be run again, and only a whole one can be resumed.
    anew = how_to_run_anew(name) if session else "Check the ID, or run that session first."
    try:
        earlier = RecordedSession.open(folder)
        outcome = earlier.outcome
    except InputError:
        return "is damaged" if folder.exists() else "does not exist", anew
    if outcome == "completed":
        is_whole = all(part.recording.exists() for part in earlier.parts)
        return None if is_whole else ("has lost a recording", f"Put it back. {anew}")
    if not session or reconciliation.trouble(job.study, person, session):
        return "is damaged", anew
    resume = advice.resume_command(folder, fast=job.options.fast)
    return f"was {outcome}", f"Check the ID, or finish it first, skipping any steps that you give up: {resume}"


def _dose_check(job: Job, rig_limits: Limits, clock: Clock) -> Check:
    protocol = job.experiment.protocol
    person = job.person()
    finished = job.so_far().finished
    given = given_today(person, job.session, clock)
    planned = sum(
        max(seconds - person.most_in_block(job.session, step), 0)
        for step, (_, seconds) in protocol.stimulated_blocks.items()
        if step not in finished
    )
    if reason := limits.daily_objection(given, planned, rig_limits):
        fits_a_day = not limits.daily_objection(0.0, planned, rig_limits)
        return fail("dose", reason, "Run it on another day." if fits_a_day else "Shorten the protocol's blocks.")
    if any(map(protocol.hides_dose_of, protocol.stimulated_blocks)):
        return ok("dose", "All that can still come is within the daily limit.")
    return ok("dose", f"{clock_text(planned)} to come; {clock_text(given)} so far today.")


def unmixing_checks(job: Job, specs: list[FeatureSpec], labels: tuple[str, ...]) -> Iterator[Check]:
    unmixing = job.unmixing()
    whose = job.study.folder, "--participant", job.participant.id
    for spec in specs:
        yield from (fail("components", reason) for reason in unmixing_objections(unmixing, spec, labels, whose))
    if unmixing:
        yield ok("components", f"{len(unmixing.kept)} of {len(unmixing.components)} are kept.")


def channel_checks(experiment: Experiment, eeg: EegLayout, *, left_handed: bool) -> Iterator[Check]:
    specs = rest_specs(experiment.protocol, experiment.models, eeg.labels, left_handed=left_handed).values()
    reasons = dict.fromkeys(reason for spec in specs for reason in spec.objections(eeg.labels, eeg.sfreq))
    yield from (fail("predictor", reason) for reason in reasons)
    if specs and not reasons:
        yield ok("predictor", f"The EEG has {'; '.join(map(str, specs))}.")


def memory_checks(experiment: Experiment, eeg: EegLayout) -> Iterator[Check]:
    longest = MAX_VALUES / (eeg.sfreq * len(eeg.labels))
    for number, step in enumerate(experiment.protocol.steps, 1):
        waits = isinstance(step, Predict) and step.policy == "wait" and step.window
        if (step.duration if isinstance(step, Rest) and not step.stimulation else waits) > longest:
            problem = f"Step {number} is too long: at this rate and channel count, {clock_text(longest)} fit in memory."
            yield fail("rest", problem, "Split the rest, or lower the amplifier's rate.")


def device_check(opened: Stopped, rig: Rig) -> Check:
    if opened.cause != "opened":
        doubt = "" if opened.confirmed else " If it could still be stimulating, SWITCH IT OFF BY HAND."
        if opened.cause == "refused":  # it says what to do, and the cable is not to blame
            return fail("stimulator", f"{opened.detail}{doubt}")
        return fail("stimulator", opened.detail, f"Check its power, its cable and 'stimulator.port'.{doubt}")
    if not opened.confirmed:
        return warn("stimulator", "The last stimulation was never confirmed to be over.", "Switch it off by hand.")
    if rig.stimulator and driver_for(rig.stimulator).can.waits_for_trigger:
        return ok("stimulator", f"{opened.device}. Do not make the stimulator wait for its trigger until labctl asks.")
    return ok("stimulator", f"{opened.device}; no current is flowing from labctl.")


def disk_check(experiment: Experiment, headers: list[Header], folder: Path) -> Check:
    seconds = sum(row["seconds"] for row in experiment.timetable())
    rates = [(h.rate or 1000) * (9 + len(h.channels) * np.dtype(FORMATS[h.format]).itemsize) for h in headers]
    needed = DISK_MARGIN * seconds * sum(rates) + 20e6
    free = shutil.disk_usage(next(path for path in (folder, *folder.resolve().parents) if path.exists())).free
    message = f"{free / 1e9:.1f} GB free; {needed / 1e9:.2f} GB wanted."
    return ok("disk", message) if free >= needed else fail("disk", message, "Free some space.")


def no_window_check(job: Job, rig: Rig) -> Check:
    if job.options.headless or rig.simulator_token:
        why = "Running headless" if job.options.headless else "There is no screen"
        return warn("display", f"{why}, so no window opens.", "A person needs one to do the task.")
    remedy = "Run labctl on the lab computer's desktop, or add --headless if nobody is to see anything."
    return fail("display", "There is no screen, so there would be no task and no STOP button.", remedy)


def monitor_checks(job: Job, display: Display, ready: DisplayReady) -> Iterator[Check]:
    count = len(ready.monitors)
    if display.screen > count:
        problem = f"'display.screen' is {display.screen}, but there {'is 1 monitor' if count == 1 else f'are {count}'}."
        yield fail("display", problem, "Switch the participant's monitor on, or correct the rig.")
        return
    if (
        display.fullscreen
        and len(set(ready.monitors)) == 1
        and job.options.console
        and job.experiment.protocol.stimulated_blocks
    ):
        problem = "The participant's window would fill the only monitor, and cover STOP and the alarms."
        yield fail("display", problem, "Extend the desktop to a second monitor, or set 'display.fullscreen: false'.")
    if job.experiment.protocol.closes_eyes and not ready.has_sound:
        remedy = "Tell the participant yourself when to open their eyes. On Linux, sound needs OpenAL or PulseAudio."
        yield warn("sound", "There is no sound device for the tone at the end of a rest.", remedy)
    yield refresh_check(ready.refresh_rate, ready.synchronised, display.refresh_rate)


def refresh_check(measured: float, synchronised: bool, expected: float) -> Check:
    if not synchronised:
        message = f"Frames are not tied to the monitor; labctl paces them at {expected:g} Hz."
        return warn("display", message, "For true onsets, turn on vertical sync in the graphics driver.")
    if abs(measured / expected - 1) > REFRESH_TOLERANCE:
        message = f"It draws at {measured:.0f} Hz, not {expected:g} Hz."
        return warn("display", message, "Close other programs, or correct 'display.refresh_rate'.")
    return ok("display", f"{measured:.1f} Hz.")
