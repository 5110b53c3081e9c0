"""Look up what a participant's block is, and write its prescription. Only the guard comes here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from labctl.config.conditions import MIXED
from labctl.config.protocol import Protocol, Stimulation
from labctl.config.quantities import clock_text
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.stimulation import limits
from labctl.stimulation.allocation import Use
from labctl.stimulation.interface import Waveform, driver_for
from labctl.stimulation.prescription import Budget, Prescription, Train
from labctl.stimulation.requests import Prepare
from labctl.stimulation.sequences import Scheme
from labctl.store import entries
from labctl.store.journal import PartFiles
from labctl.store.register import Participant, Person
from labctl.store.study import Study

TRAIN_SLACK_S = 0.001
"""Without it, a device that allows for its crystal's error would drop the last cycle of a train of whole cycles."""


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
        piece = limits.Piece(step.trains.length + TRAIN_SLACK_S if step.trains else seconds, stimulation.ramp_in(step))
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
        if step.stimulation == MIXED:
            block = f"{place} {case.protocol.name} {request.step}"
            list_name = self._person.participant.list_name
            labels = case.study.sealed.train_labels(list_name, block, conditions=len(order), trains=step.most_trains)
        left = math.floor(seconds / step.trains.length + 0.5)
        blinded = self._stimulation.blinded
        trains = tuple(Train(waves[order[label]], label, None if blinded else order[label]) for label in labels[-left:])
        return Budget(
            trains=trains,
            length=step.trains.length,
            pause=step.trains.least_pause,
            window=self._window(request),
            is_mixed=step.stimulation == MIXED,
            follows_others=left < step.most_trains,
        )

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
