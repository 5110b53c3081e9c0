"""What the self-test plays."""

import math
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from labctl.config.protocol import Protocol
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.stimulation import limits
from labctl.stimulation.dummy_load import LEVELS, dummy_load_waveform
from labctl.stimulation.interface import Clock, Waveform, driver_for
from labctl.stimulation.prescription import Budget, Prescriber, Prescription, Train
from labctl.stimulation.requests import Prepare

PLATEAU_S = 3.0
TIMED_TRAINS, TIMED_STARTS = 20, 5
"""How often the delay is measured. A device that gives no trains is set up anew for each start."""
TRAIN_PAUSE_S = 0.2
AFTER_STOP_S = 2.5
"""For how long a current that was told to stop would go on, if it did not."""
_TIMING_HZ = 10.0
_TONE_RAMP_S = 1.0

Kind = Literal["timing", "condition", "stop", "pause", "kill"]


@dataclass(frozen=True)
class Trial:
    """`setting` is what to set at a stimulator's panel. A current is told to stop `after` so many seconds."""

    kind: Kind
    name: str
    wave: Waveform
    setting: str = ""
    after: float = 0.0


def program(rig: Rig, protocol: Protocol | None) -> list[Trial]:
    """With no protocol, a test tone stands in for its conditions."""
    assert rig.stimulator and rig.limits
    can = driver_for(rig.stimulator).can
    if not protocol and not can.programmable:
        raise InputError("A stored program is tested against a protocol. Name one, by adding it to the command.")
    conditions = _conditions(rig, protocol, is_stored=not can.programmable) if protocol else _tones(rig, can.ramp)
    if not can.programmable:
        return conditions
    sustained = [trial.wave for trial in conditions if not (trial.wave.silent or trial.wave.fade)]
    strongest = max(sustained, key=lambda wave: (wave.volts_pp, wave.ramp))
    # An amplifier's filters delay each frequency differently, and it is the rhythm's that counts.
    low, high = rig.limits.frequency
    hz = min(max(fmean(protocol.rhythm.band) if protocol and protocol.rhythm else _TIMING_HZ, low), high)
    pulse = Waveform(hz, strongest.volts_pp, max(2.1 / hz, 0.1), ramp=0.0)
    # It is told to stop at a crest, where a late stop shows at once.
    before = (math.ceil(max(strongest.frequency, 2)) + 0.25) / strongest.frequency
    abrupt = replace(strongest, ramp=0.0, duration=before + AFTER_STOP_S + 1)
    gentle = replace(strongest, duration=abrupt.duration + 3 * strongest.ramp)
    return [
        *[Trial("timing", "timing", pulse)] * (1 if can.trains else TIMED_STARTS),
        *conditions,
        Trial("stop", "STOP", abrupt, after=before),
        Trial("pause", "a pause", gentle, after=gentle.ramp + before),
        Trial("kill", "a killed runner", abrupt, after=before),
    ]


def _conditions(rig: Rig, protocol: Protocol, *, is_stored: bool) -> list[Trial]:
    """An own frequency is played as the lowest that it could be. A long block's plateau is cut short."""
    if not (protocol.stimulation and protocol.stimulated_steps):
        raise InputError(f"The protocol '{protocol.name}' does not stimulate. Name one that does, or none.")
    stimulation, trials = limits.at_extremes(protocol.stimulation)[0], []
    slowest = min(condition.hz for condition in stimulation.conditions.values() if condition.amplitude)
    plateau = max(PLATEAU_S, 4 / slowest)
    pieces = {}
    for step in protocol.stimulated_steps:
        piece = limits.Piece.of(stimulation, step)
        seconds = piece.seconds + limits.TRAIN_SLACK_S if step.trains else piece.seconds
        shortened = limits.Piece(seconds if is_stored else min(seconds, 2 * piece.ramp + plateau), piece.ramp)
        pieces[shortened] = f", {step.trains.length:g} s" if step.trains else ""
    for piece, suffix in pieces.items():
        for name, condition in stimulation.conditions.items():
            wave = limits.waveform(stimulation, name, piece, limits.gain_of(rig))
            trials.append(Trial("condition", name + suffix, wave, f"{name} ({condition})", 2 * piece.ramp + plateau))
    return trials


def _tones(rig: Rig, can_ramp: bool) -> list[Trial]:
    assert rig.limits
    ramp, volts_pp = _TONE_RAMP_S * can_ramp, LEVELS[-1] * rig.limits.amplitude / limits.gain_of(rig)
    hz = dummy_load_waveform(rig, 0).frequency
    tone = Waveform(hz, volts_pp, 2 * ramp + max(PLATEAU_S, 4 / hz), ramp)
    return [Trial("condition", "test tone", tone), Trial("condition", "no current", replace(tone, silent=True))]


class SelfTestPrescriber(Prescriber):
    """Its steps are the indices of the trials."""

    def __init__(self, rig: Rig, trials: list[Trial]) -> None:
        super().__init__(rig)
        self._trials = trials

    def accept_device(self, identity: str) -> None:
        limits.require_calibrated_device(self.rig, identity)

    def prescribe(self, request: Prepare, clock: Clock) -> Prescription:
        assert self.rig.stimulator
        trial, budget = self._trials[request.step], None
        if trial.kind == "timing" and driver_for(self.rig.stimulator).can.trains:
            budget = Budget(
                trains=(Train(trial.wave, "", None),) * TIMED_TRAINS,
                length=trial.wave.duration,
                pause=TRAIN_PAUSE_S / 2,
                window=TIMED_TRAINS * (trial.wave.duration + 2),
                is_mixed=False,
                follows_others=False,
            )
        return Prescription(request.step, trial.wave, budget=budget)
