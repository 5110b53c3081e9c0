"""Look up what a participant's block is, and write its prescription. Only the guard comes here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from labctl.config.conditions import MIXED
from labctl.config.protocol import Protocol, Stimulation
from labctl.config.quantities import clock_text
from labctl.config.rig import Rig
from labctl.config.roles import TRACKER
from labctl.errors import InputError
from labctl.phase.messages import Assignment
from labctl.stimulation import limits
from labctl.stimulation.allocation import Use
from labctl.stimulation.interface import Waveform, driver_for
from labctl.stimulation.prescription import Budget, Locking, Prescription, Train
from labctl.stimulation.requests import Prepare
from labctl.stimulation.sequences import Scheme
from labctl.store import entries
from labctl.store.journal import PartFiles
from labctl.store.register import Participant, Person
from labctl.store.study import Study


@dataclass(frozen=True, kw_only=True)
class Case:
    """Who is stimulated, and by which files. `protocol_in_file` is what those said when this part began."""

    study: Study
    participant: Participant
    session: str
    part: PartFiles
    protocol: Protocol
    protocol_path: Path | None = None
    protocol_in_file: Protocol | None = None
    has_design: bool = False
    rig_path: Path | None = None
    dry: bool = False
    """Preflight only: nothing is written."""


class PrescriptionWriter:
    """Once it has looked up the order, it refuses nothing because of the condition. The register must be held."""

    def __init__(self, case: Case, rig: Rig, stimulation: Stimulation, person: Person, seal: Callable[..., None]):
        assert rig.stimulator
        self._case = case
        self._rig = rig
        self._stimulation = stimulation
        self._person = person
        self._seal = seal
        self._driver = driver_for(rig.stimulator)
        self._gain = limits.gain_of(rig)

    def write(self, request: Prepare, seconds: float) -> Prescription | None:
        """Return the prescription for so many seconds of current, or None if no train fits into the block any more."""
        stimulation, step = self._stimulation, self._case.protocol.steps[request.step]
        piece = limits.Piece(
            step.trains.length + limits.TRAIN_SLACK_S if step.trains else seconds, stimulation.ramp_in(step)
        )
        if step.trains and self._window(request) <= piece.seconds:
            return None
        place, order = self._allocate()
        waves = {name: limits.waveform(stimulation, name, piece, self._gain) for name in stimulation.conditions}
        budget = self._budget(request, seconds, place, order, waves)
        names = [order[label] for label in (order if step.stimulation == MIXED else [step.stimulation or ""])]
        for name in names:
            self._note(request.step, name, waves[name], seconds)
        wave = budget.trains[0].wave if budget else waves[names[0]]
        shown = None if stimulation.blinded or step.stimulation == MIXED else names[0]
        stays_off = wave.silent and not (stimulation.blinded or self._driver.can.programmable)
        return Prescription(
            request.step,
            wave,
            largest_ma_pp=limits.largest_amplitude(stimulation, self._rig, shown),
            instruction="Leave the stimulator off." if stays_off else self._instruction(request.step, names[0], wave),
            condition=shown,
            dose=entries.new_key(),
            place=place,
            stays_off=stays_off,
            budget=budget,
            decoys=self._decoys(waves),
        )

    def _allocate(self) -> tuple[int, dict[str, str]]:
        study, person, scheme = self._case.study, self._person, Scheme.of(self._stimulation)
        use: Use = "blinded" if self._stimulation.blinded else "open"
        objection = study.register().scheme_objection(person.participant, scheme, by_design=self._case.has_design)
        if use == "blinded" and objection:
            raise InputError(objection)
        placed = person.places.get(use) or study.register().next_place(person.participant, use, scheme)
        order = study.sealed.order(placed.drawn_from, person.participant.list_name, placed.place, scheme)
        if use not in person.places:
            study.record(placed)
        return placed.place, order

    def _window(self, request: Prepare) -> float:
        """Return for how long a block of trains stays armed. One that goes by trials has only the rig's limit."""
        assert self._rig.limits
        duration = self._case.protocol.steps[request.step].fixed_duration
        return duration - max(request.elapsed, 0.0) if duration else self._rig.limits.block_duration

    def _budget(
        self, request: Prepare, seconds: float, place: int, order: dict[str, str], waves: dict[str, Waveform]
    ) -> Budget | None:
        case, step = self._case, self._case.protocol.steps[request.step]
        if not (step.trains and step.stimulation):
            return None
        labels = step.stimulation * step.most_trains
        block, list_name = f"{place} {case.protocol.name} {request.step}", self._person.participant.list_name
        if step.stimulation == MIXED:
            labels = case.study.sealed.train_labels(list_name, block, conditions=len(order), trains=step.most_trains)
        blinded = self._stimulation.blinded
        trains = [Train(waves[order[label]], label, None if blinded else order[label]) for label in labels]
        if step.is_locked:
            drawn = case.study.sealed.train_phases(list_name, block, trains=len(trains))
            trains = [self._aimed(one, order[one.label], phase) for one, phase in zip(trains, drawn, strict=True)]
        left = math.floor(seconds / step.trains.length + 0.5)
        return Budget(
            trains=tuple(trains[-left:]),
            length=step.trains.length,
            pause=step.trains.least_pause,
            window=self._window(request),
            is_mixed=step.stimulation == MIXED,
            follows_others=left < step.most_trains,
            locking=self._locking(request) if step.is_locked else None,
        )

    def _aimed(self, train: Train, name: str, random_phase: float) -> Train:
        """A sham with no phase of its own has a random one, and so waits for the rhythm as the others do."""
        phase = self._stimulation.conditions[name].phase
        lead = self._driver.first_peak(train.wave)
        return train._replace(phase=phase if isinstance(phase, float) else random_phase, lead=lead)

    def _locking(self, request: Prepare) -> Locking:
        case, rhythm, lock = self._case, self._stimulation.rhythm, request.lock
        assert rhythm and lock
        source = lock.source or (self._rig.tracker if rhythm.stream == TRACKER else self._rig.eeg)
        assert source
        assignment = Assignment(
            lock=lock,
            source=source,
            ranks=rhythm.ranks,
            log=case.study.sealed.requests(case.session),
            part=case.part.number,
            step=request.step,
        )
        return Locking(assignment, rhythm.recovery)

    def _decoys(self, waves: dict[str, Waveform]) -> tuple[Waveform, ...]:
        if not (self._stimulation.blinded and self._driver.can.programmable):
            return ()
        by_frequency = {wave.frequency: wave for wave in waves.values()}
        return tuple(replace(wave, silent=True) for wave in by_frequency.values())

    def _note(self, step: int, name: str, wave: Waveform, seconds: float) -> None:
        condition = self._stimulation.conditions[name]
        self._seal(
            "prescribed",
            step=step,
            condition=name,
            seconds=seconds,
            frequency_hz=condition.frequency if condition.amplitude else None,
            requested_ma_pp=condition.amplitude,
            achievable_ma_pp=0.0 if wave.silent else self._driver.achievable(wave) * self._gain,
        )

    def _instruction(self, step: int, name: str, wave: Waveform) -> str:
        """Return what the operator must do at a stimulator that runs a stored program."""
        if self._driver.can.programmable:
            return ""
        if self._stimulation.blinded:
            # The limits have seen to it that all conditions share an own frequency.
            frequency = f"Set the frequency to {wave.frequency:g} Hz. " if self._case.protocol.peaks else ""
            setting = f"{frequency}Enter study code {self._code(step, name)}."
        else:
            condition = self._stimulation.conditions[name]
            setting = f"Set the stimulator to {condition}, for {clock_text(wave.duration)} with {wave.ramp:g} s ramps."
        if self._driver.can.waits_for_trigger:
            return f"{setting} labctl now holds the trigger line low: make the stimulator wait for its trigger."
        return setting

    def _code(self, step: int, name: str) -> str:
        study, session, person = self._case.study, self._case.session, self._person
        if code := person.codes.get((session, step)):
            return code
        code = study.sealed.draw_code(name, study.register().codes(), [*self._stimulation.conditions])
        study.record(entries.CodeIssued(person=person.key, session=session, step=step, code=code))
        return code
