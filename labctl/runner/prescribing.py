"""The guard's prescriber for a participant. Before any current it reads the files again, and compares them."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from labctl.config.design import Design, read_session
from labctl.config.loading import load_settings
from labctl.config.protocol import Stimulation
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.io.files import append_line
from labctl.runner.prescriptions import Case, PrescriptionWriter
from labctl.stimulation import limits
from labctl.stimulation.allocation import SealedEntry
from labctl.stimulation.interface import Clock, driver_for
from labctl.stimulation.measurements import outdated_calibration
from labctl.stimulation.monitor.objections import is_calibrated, monitor_objections
from labctl.stimulation.prescription import LONG_AGO, Flow, Prescriber, Prescription
from labctl.stimulation.requests import HEARTBEAT_S, Prepare
from labctl.store import entries
from labctl.store.journal import PartFiles
from labctl.store.reconciliation import reconcile, refuse, stopping
from labctl.store.register import Person
from labctl.store.testimony import Stretch, read_testimony

_SHORTEST_PLATEAU_S = 2.0
_CLOCKS_AGREE_S = 1.0
_RIG_SECTIONS = ("stimulator", "limits", "calibration", "monitor", "selftest", "delays")
_END_FIRST = "End the session first, and afterwards resume it."
_END_AND_RESUME = "End the session, and go on with 'labctl resume'."


def given_today(person: Person, session: str, clock: Clock) -> float:
    return person.most_today(session, clock.wall(), boot=clock.boot(), uptime=clock.now() + clock.slept())


def _stretches(part: PartFiles) -> list[Stretch]:
    return read_testimony(part).stretches if part.begun else []


class StudyPrescriber(Prescriber):
    def __init__(self, rig: Rig, case: Case, *, simulated: bool) -> None:
        super().__init__(rig, blinded=case.protocol.blinded, simulated=simulated)
        assert rig.stimulator
        self._case, self._study = case, case.study
        self._can = driver_for(rig.stimulator).can

    @property
    def is_monitored(self) -> bool:
        return is_calibrated(self.rig)

    def accept_device(self, identity: str) -> None:
        limits.require_calibrated_device(self.rig, identity)
        stimulation = self._case.protocol.stimulation
        if stimulation and self.blinded and not self._can.programmable and self._case.participant.id:
            register = self._study.register()
            person = register.people.get(self._case.participant.key)
            if not person or "blinded" not in person.places:  # so that a lack of codes shows at preflight
                self._study.sealed.unused_codes(register.codes(), [*stimulation.conditions])

    def prescribe(self, request: Prepare, clock: Clock) -> Prescription | None:
        if request.step not in self._case.protocol.stimulated_blocks:
            raise InputError(f"Step {request.step + 1} of the protocol is not stimulated.")
        protocol = self._case.protocol
        if protocol.steps[request.step].is_locked and not request.lock:
            raise InputError("The trains are locked, but no estimator has been fitted.")
        if reasons := [*limits.objections(protocol, self.rig), *monitor_objections(protocol, self.rig)]:
            raise InputError(" ".join(reasons))
        with self._checked_books() as person:
            stimulation = self._tuned(person, request.frequencies)
            left = self._left_of_block(person, request.step, clock)
            writer = PrescriptionWriter(self._case, self.rig, stimulation, person, partial(self.seal, clock.wall()))
            return writer.write(request, left) if left else None

    def intend(self, prescription: Prescription, clock: Clock) -> None:
        """The operator may have taken any time to arm, so all is checked again."""
        case, planned = self._case, prescription.seconds
        with self._checked_books() as person:
            if self._left_of_block(person, prescription.step, clock) < planned:
                raise InputError("The books have changed since the block was prepared.")
            intended = entries.Intended(
                id=prescription.dose,
                wall=clock.wall(),
                person=person.key,
                session=case.session,
                part=case.part.number,
                step=prescription.step,
                planned=planned,
                boot=clock.boot(),
                steady=clock.now(),
                slept=clock.slept(),
            )
            self._study.record(intended)

    def settle(self, dose: str, *, at_least: float, at_most: float) -> None:
        person = self._case.participant.key
        self._study.record(entries.Settled(person=person, dose=dose, at_least=at_least, at_most=at_most))

    def left_open(self, clock: Clock) -> Flow | None:
        case = self._case
        if case.dry:
            return None
        person = self._study.register().people.get(case.participant.key)
        doses = {dose.intended.id: dose for dose in person.doses_in(case.session)} if person else {}
        # The register may have been turned back while this part ran.
        for stretch in _stretches(case.part)[-1:]:
            if not stretch.ended and stretch.dose not in doses:
                return Flow(stretch.dose, stretch.start, clock.slept(), stretch.planned, stretch.at_least)
        last = next(reversed(doses.values()), None)
        return self._flow_of(last.intended, clock) if last and not last.settled else None

    def _flow_of(self, intended: entries.Intended, clock: Clock) -> Flow:
        flow = Flow(intended.id, intended.steady, intended.slept, ceiling=intended.planned)
        this_part = intended.part == self._case.part.number
        same_boot = this_part or (intended.boot and intended.boot == clock.boot())
        by_steady_clock = clock.now() - intended.steady + flow.time_asleep(clock)
        clocks_agree = abs(clock.wall() - intended.wall - by_steady_clock) < _CLOCKS_AGREE_S
        if by_steady_clock < 0 or not (same_boot or clocks_agree):
            flow.began = LONG_AGO
        steps = self._case.protocol.steps
        for stretch in _stretches(PartFiles(self._case.part.folder, intended.part))[-1:]:
            if stretch.dose == intended.id or (not stretch.dose and stretch.step == intended.step):  # as in format 1
                flow.at_least = stretch.at_least
                if this_part and stretch.trains is not None and (trains := steps[intended.step].trains):
                    # The journal hears of a locked train only afterwards, and the runner may have been behind.
                    unheard = 1 + HEARTBEAT_S // (trains.length + trains.least_pause) if trains.locked else 0
                    flow.ceiling = min(flow.ceiling, (stretch.asked + unheard) * trains.length)
                    flow.counts_whole = True
        return flow

    def seal(self, wall: float, what: str, **details: object) -> None:
        log = Path(os.devnull) if self._case.dry else self._study.sealed.log(self._case.session)
        append_line(log, SealedEntry(wall=wall, what=what, details=details))

    @contextmanager
    def _checked_books(self) -> Iterator[Person]:
        """Hold the register, once it agrees with everything else. A disk's error is not blamed on the device."""
        study, id = self._study, self._case.participant.id
        try:
            self._require_unchanged_settings()
            with study.register_lock:
                try:
                    refuse(study, stopping(reconcile(study, only=id), id))
                except InputError as error:
                    raise InputError(f"{error}\n{_END_FIRST}") from None
                person = study.register().person(id)
                if study.withdrawal(person) or person.exclusion:
                    raise InputError(f"Participant {id} has withdrawn, or is excluded. End the session.")
                yield person
        except OSError as error:
            raise InputError(f"The dose could not be checked or written down, so none was given: {error}.") from None

    def _require_unchanged_settings(self) -> None:
        """The session holds a copy of what it runs by, so a change takes a new part."""
        case = self._case
        if case.rig_path:
            if not case.rig_path.exists():
                raise InputError(f"The rig file, {case.rig_path}, is gone. Put it back.")
            now = load_settings(case.rig_path, Rig)[0]
            if changed := [key for key in _RIG_SECTIONS if getattr(now, key) != getattr(self.rig, key)]:
                raise InputError(f"'{changed[0]}' in {case.rig_path} has changed. {_END_AND_RESUME}")
        if not self.simulated and (reason := outdated_calibration(self.rig)):
            raise InputError(f"{reason} {_END_FIRST}")  # the session holds the stimulator's port
        if case.protocol_path and case.protocol_in_file and case.protocol_path.exists():
            in_file, _ = read_session(case.protocol_path, case.protocol.name, Design.of_study(self._study.folder))
            if in_file.all_stimulation != case.protocol_in_file.all_stimulation:
                where = f"{case.protocol_path}" + ", or in the study's design," * case.has_design
                raise InputError(f"The stimulation in {where} has changed. {_END_AND_RESUME}")

    def _tuned(self, person: Person, frequencies: dict[str, float]) -> Stimulation:
        """Return the stimulation with their own frequencies. The runner's word for those is not taken on trust."""
        protocol = self._case.protocol
        assert protocol.stimulation
        for key, own in protocol.stimulation.peaks.items():
            if key not in frequencies or not own.allows(frequencies[key]):
                raise InputError(f"The own frequency is not within {key}.")
            if own.keep and (kept := person.first_frequencies().get(key, frequencies[key])) != frequencies[key]:
                raise InputError(f"The own frequency is not the {kept:g} Hz that was kept. {_END_AND_RESUME}")
        tuned = protocol.stimulation.tuned(frequencies)
        if frequencies and (reasons := limits.objections(protocol.model_copy(update={"stimulation": tuned}), self.rig)):
            raise InputError(" ".join(reasons))
        return tuned

    def _left_of_block(self, person: Person, index: int, clock: Clock) -> float:
        """Return the seconds that may still be given: those planned, less the most that can have flowed."""
        protocol, session = self._case.protocol, self._case.session
        assert protocol.stimulation and self.rig.limits
        step, given = protocol.steps[index], person.most_in_block(session, index)
        left = step.seconds_of_current - given
        if step.trains:
            left = step.trains.length * max(math.floor(left / step.trains.length + 1e-6), 0)
        elif given and (left < 2 * protocol.stimulation.ramp + _SHORTEST_PLATEAU_S or not self._can.programmable):
            return 0.0
        if reason := limits.daily_objection(given_today(person, session, clock), left, self.rig.limits):
            raise InputError(reason)
        return left
