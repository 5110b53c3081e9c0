"""The guard's prescriber for a participant. Before any current it reads the files again, and compares them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labctl.config.loading import load_settings
from labctl.config.protocol import Protocol
from labctl.config.quantities import clock_text
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.io.files import append_line
from labctl.messages import Record
from labctl.stimulation import limits
from labctl.stimulation.allocation import Name, Use
from labctl.stimulation.interface import Clock, Waveform, driver_for
from labctl.stimulation.measurements import outdated_calibration
from labctl.stimulation.prescription import LONG_AGO, Flow, Prescriber, Prescription
from labctl.store import entries
from labctl.store.journal import PartFiles
from labctl.store.reconciliation import reconcile, refuse, stopping
from labctl.store.register import Participant, Person
from labctl.store.study import Study
from labctl.store.testimony import Stretch, read_testimony

_SHORTEST_PLATEAU_S = 2.0
_CLOCKS_AGREE_S = 1.0
_RIG_SECTIONS = ("stimulator", "limits", "calibration")
_END_AND_RESUME = "End the session, and go on with 'labctl resume'."


class SealedEntry(Record):
    wall: float
    what: str
    details: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Case:
    """Who is stimulated, and by which files. `protocol_in_file` is what that file said when this part began."""

    study: Study
    participant: Participant
    session: str
    part: PartFiles
    protocol: Protocol
    protocol_path: Path | None = None
    protocol_in_file: Protocol | None = None
    rig_path: Path | None = None
    dry: bool = False
    """Preflight only: nothing is written."""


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

    def accept_device(self, identity: str) -> None:
        if self.rig.calibration and self.rig.calibration.device != identity:
            raise InputError(
                f"The calibration is of '{self.rig.calibration.device}', but the device is '{identity}'. "
                "Run 'labctl calibrate' with a dummy load."
            )
        if self.blinded and not self._can.programmable and self._case.participant.id:
            register = self._study.register()
            person = register.people.get(self._case.participant.key)
            if not person or "blinded" not in person.places:  # so that a lack of codes shows at preflight
                self._study.sealed.unused_codes(register.codes())

    def prescribe(self, step: int, clock: Clock) -> Prescription | None:
        protocol = self._case.protocol
        if reasons := limits.objections(protocol, self.rig):
            raise InputError(" ".join(reasons))
        if step not in protocol.stimulated_blocks:
            raise InputError(f"Step {step + 1} of the protocol is not stimulated.")
        with self._checked_books() as person:
            left = self._left_of_block(person, step, clock)
            # Nothing above depends on the condition, and nothing below refuses because of it.
            return self._write_prescription(person, step, left, clock.wall()) if left else None

    def intend(self, prescription: Prescription, clock: Clock) -> None:
        """The operator may have taken any time to arm, so all is checked again."""
        case, planned = self._case, prescription.wave.duration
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
        for stretch in _stretches(PartFiles(self._case.part.folder, intended.part))[-1:]:
            if stretch.dose == intended.id or (not stretch.dose and stretch.step == intended.step):  # as in format 1
                flow.at_least = stretch.at_least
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
                    raise InputError(f"{error} End the session first, and afterwards resume it.") from None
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
            raise InputError(reason)
        if case.protocol_path and case.protocol_in_file and case.protocol_path.exists():
            before, after = case.protocol_in_file, load_settings(case.protocol_path, Protocol)[0]
            if (after.stimulation, after.stimulated_blocks) != (before.stimulation, before.stimulated_blocks):
                raise InputError(f"The stimulation in {case.protocol_path} has changed. {_END_AND_RESUME}")

    def _left_of_block(self, person: Person, step: int, clock: Clock) -> float:
        """Return the seconds that may still be given: those planned, less the most that can have flowed."""
        protocol, session = self._case.protocol, self._case.session
        assert protocol.stimulation and self.rig.limits
        given = person.most_in_block(session, step)
        left = protocol.stimulated_blocks[step][1] - given
        too_short = left < 2 * protocol.stimulation.ramp + _SHORTEST_PLATEAU_S
        if given and (too_short or not self._can.programmable):
            return 0.0
        if reason := limits.daily_objection(given_today(person, session, clock), left, self.rig.limits):
            raise InputError(reason)
        return left

    def _write_prescription(self, person: Person, step: int, seconds: float, wall: float) -> Prescription:
        protocol = self._case.protocol
        stimulation, settings = protocol.stimulation, self.rig.stimulator
        assert stimulation and settings
        use: Use = "blinded" if self.blinded else "open"
        placed = person.places.get(use) or self._study.register().next_place(person.participant, use)
        order = self._study.sealed.order(placed.drawn_from, person.participant.list_name, placed.place)
        if use not in person.places:
            self._study.record(placed)
        name = order[protocol.stimulated_blocks[step][0]]
        condition, gain = getattr(stimulation.conditions, name), limits.gain_of(self.rig)
        wave = limits.waveform(stimulation, name, seconds, gain)
        self.seal(
            wall,
            "prescribed",
            step=step,
            condition=name,
            seconds=seconds,
            frequency_hz=condition.frequency,
            requested_ma_pp=condition.amplitude,
            achievable_ma_pp=0.0 if wave.silent else driver_for(settings).achievable(wave) * gain,
        )
        stays_off = wave.silent and not (self.blinded or self._can.programmable)
        return Prescription(
            step,
            wave,
            largest_ma_pp=limits.largest_amplitude(stimulation, self.rig, None if self.blinded else name),
            instruction="Leave the stimulator off." if stays_off else self._instruction(person, step, name, wave),
            condition=None if self.blinded else name,
            dose=entries.new_key(),
            place=placed.place,
            stays_off=stays_off,
        )

    def _instruction(self, person: Person, step: int, name: Name, wave: Waveform) -> str:
        """Return what the operator must do at a stimulator that runs a stored program."""
        if self._can.programmable:
            return ""
        if self.blinded:
            setting = f"Enter study code {self._code(person, step, name)}."
        else:
            assert self._case.protocol.stimulation
            condition = getattr(self._case.protocol.stimulation.conditions, name)
            setting = f"Set the stimulator to {condition}, for {clock_text(wave.duration)} with {wave.ramp:g} s ramps."
        if self._can.waits_for_trigger:
            return f"{setting} labctl now holds the trigger line low: make the stimulator wait for its trigger."
        return setting

    def _code(self, person: Person, step: int, name: Name) -> str:
        session = self._case.session
        if code := person.codes.get((session, step)):
            return code
        code = self._study.sealed.draw_code(name, self._study.register().codes())
        self._study.record(entries.CodeIssued(person=person.key, session=session, step=step, code=code))
        return code
