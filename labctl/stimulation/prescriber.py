"""Decides what the guard may play, and keeps the books."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labctl.config.protocol import Protocol
from labctl.config.quantities import clock_text
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.files import append_line
from labctl.messages import Record
from labctl.stimulation import limits
from labctl.stimulation.allocation import Sealed
from labctl.stimulation.interface import Waveform, driver_for
from labctl.stimulation.ledger import Ledger

_SHORTEST_PLATEAU_S = 2.0


@dataclass(frozen=True)
class Prescription:
    """`instruction` and `condition` are all that the operator may see of it."""

    wave: Waveform
    instruction: str = ""
    condition: str | None = None


class SealedEntry(Record):
    wall: float
    what: str
    details: dict[str, Any]


@dataclass
class Books:
    """The part of prescribing that is the same for a participant and for a dummy load."""

    rig: Rig
    session: str
    ledger: Ledger
    sealed_log: Path
    blinded: bool = False
    simulated: bool = False
    """Whether the runner found the rig to be served by the running simulator."""

    def prescribe(self, step: int, wall: float) -> Prescription | None:
        """Return what is left of a block, or None if nothing is. Raises `InputError` to refuse."""
        raise NotImplementedError

    def accept_device(self, identity: str) -> None:
        """Raise `InputError` unless current may flow through this device."""

    def seal(self, wall: float, what: str, **details: Any) -> None:
        append_line(self.sealed_log, SealedEntry(wall=wall, what=what, details=details))


@dataclass(kw_only=True)
class Prescriber(Books):
    """Prescribes a protocol's blocks for a participant."""

    protocol: Protocol
    participant: str
    stratum: str
    sealed: Sealed

    def accept_device(self, identity: str) -> None:
        if self.rig.calibration and self.rig.calibration.device != identity:
            raise InputError(
                f"The calibration is of '{self.rig.calibration.device}', but the device is '{identity}'. "
                "Run 'labctl calibrate' with a dummy load."
            )
        assert self.rig.stimulator
        stored = not driver_for(self.rig.stimulator).can.programmable
        if self.blinded and stored and self.participant and self.participant not in self.sealed.assignments():
            self.sealed.unused_codes()  # so that a lack of codes shows at preflight

    def prescribe(self, step: int, wall: float) -> Prescription | None:
        if reasons := limits.objections(self.protocol, self.rig):
            raise InputError(" ".join(reasons))
        if step not in self.protocol.blocks:
            raise InputError(f"Step {step + 1} of the protocol is not stimulated.")
        stimulation, settings = self.protocol.stimulation, self.rig.stimulator
        assert stimulation and settings and self.rig.limits
        driver = driver_for(settings)
        label, planned = self.protocol.blocks[step]
        given = self.ledger.in_block(self.session, step)
        left = planned - given
        if given and (left < 2 * stimulation.ramp + _SHORTEST_PLATEAU_S or not driver.can.programmable):
            return None
        if reason := limits.daily_objection(self.ledger.today(self.session, wall), left, self.rig.limits):
            raise InputError(reason)

        # Nothing above depends on the condition, and nothing below refuses because of it.
        name = self.sealed.assign(self.participant, None if self.simulated else self.stratum).order[label]
        condition, gain = getattr(stimulation.conditions, name), limits.gain_of(self.rig)
        wave = limits.waveform(stimulation, name, left, gain)
        self.seal(
            wall,
            "prescribed",
            step=step,
            condition=name,
            seconds=left,
            frequency_hz=condition.frequency,
            requested_ma_pp=condition.amplitude,
            achievable_ma_pp=0.0 if wave.silent else driver.achievable(wave) * gain,
        )
        if driver.can.programmable:
            instruction = ""
        elif self.blinded:
            instruction = f"Enter study code {self.sealed.code(self.participant, self.session, step, name)}."
        else:
            instruction = f"Set the stimulator to {condition}, for {clock_text(left)} with {wave.ramp:g} s ramps."
        return Prescription(wave, instruction, None if self.blinded else name)
