"""Whether a rig may deliver a protocol's stimulation. Every condition is judged, whichever is next."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from labctl.config.conditions import Condition, Peak, is_sham
from labctl.config.protocol import Protocol, Stimulation
from labctl.config.quantities import clock_text
from labctl.config.rig import CEILING_DAILY_S, CEILING_HZ, CEILING_MA_PP, Limits, Rig
from labctl.config.steps import Step
from labctl.errors import InputError
from labctl.stimulation.interface import Stimulator, Waveform, driver_for

STORED_TOLERANCE = 0.1
GAIN_TOLERANCE = 0.2
TRAIN_SLACK_S = 0.001
"""Without it, a device that allows for its crystal's error would drop the last cycle of a train of whole cycles."""

# The ceilings as limits, for `check` without a rig, and as a second line behind the rig's schema.
CEILINGS = Limits.model_construct(
    amplitude=CEILING_MA_PP,
    current_density=float("inf"),
    frequency=CEILING_HZ,
    block_duration=CEILING_DAILY_S,
    daily_duration=CEILING_DAILY_S,
)


class Piece(NamedTuple):
    """Current that flows without a break: a whole block, or one train."""

    seconds: float
    ramp: float

    @classmethod
    def of(cls, stimulation: Stimulation, step: Step) -> Piece:
        return cls(step.trains.length if step.trains else step.seconds_of_current, stimulation.ramp_in(step))


def current_density(stimulation: Stimulation, condition: Condition) -> float:
    """Return peak mA/cm² under the smallest electrode."""
    return condition.amplitude / 2 / stimulation.electrodes.smallest_area_cm2


def at_extremes(stimulation: Stimulation) -> list[Stimulation]:
    """Return it with the lowest and with the highest own frequencies that anyone could get."""
    peaks = stimulation.peaks
    return [stimulation.tuned({key: own.peak[end] for key, own in peaks.items()}) for end in (0, 1)]


def waveform(stimulation: Stimulation, name: str, piece: Piece, gain: float) -> Waveform:
    """Return the voltage that gives the condition `name` through a stimulator of `gain` mA/V."""
    condition = stimulation.conditions[name]
    if not condition.amplitude:
        return replace(waveform(stimulation, strongest(stimulation), piece, gain), silent=True)
    return Waveform(condition.hz, condition.amplitude / gain, piece.seconds, piece.ramp, condition.fade)


def strongest(stimulation: Stimulation) -> str:
    """Return the name of the sustained condition with the largest amplitude."""
    sustained = {name: one for name, one in stimulation.conditions.items() if one.is_sustained and not is_sham(name)}
    return max(sustained, key=lambda name: sustained[name].amplitude)


def rectified_charge(stimulation: Stimulation, name: str, piece: Piece) -> float:
    """Return the mC that a condition moves, in either direction."""
    wave = waveform(stimulation, name, piece, 1.0)
    return stimulation.conditions[name].amplitude / math.pi * (wave.end - wave.ramp)


def largest_amplitude(stimulation: Stimulation, rig: Rig, name: str | None) -> float:
    """Return the most mApp that a block can have in the condition `name`, or in any."""
    amplitudes = [condition.amplitude for one, condition in stimulation.conditions.items() if name in (None, one)]
    may_be_the_stored_program = name is None or (max(amplitudes) > 0 and not is_sham(name))
    measured = rig.calibration.amplitude if rig.calibration and may_be_the_stored_program else None
    return max(*amplitudes, measured or 0.0)


def gain_of(rig: Rig) -> float:
    """Return the calibrated mA/V. The expected gain stands in only for checking an uncalibrated rig."""
    return (rig.calibration and rig.calibration.gain) or getattr(rig.stimulator, "expected_gain", 1.0)


def require_calibrated_device(rig: Rig, identity: str) -> None:
    if rig.calibration and rig.calibration.device != identity:
        raise InputError(
            f"The calibration is of '{rig.calibration.device}', but the device is '{identity}'. "
            "Run 'labctl calibrate' with a dummy load."
        )


def objections(protocol: Protocol, rig: Rig | None) -> list[str]:
    """Return every reason why the protocol's blocks may not be delivered. With no rig, ceilings only."""
    steps = protocol.stimulated_steps
    if not protocol.stimulation or not steps:
        return []
    reasons = [reason for one in at_extremes(protocol.stimulation) for reason in _objections(one, steps, rig)]
    if rig and rig.stimulator and not reasons:
        reasons += _own_frequency_objections(protocol.stimulation, rig)
    return list(dict.fromkeys(reasons))


def _objections(stimulation: Stimulation, steps: list[Step], rig: Rig | None) -> list[str]:
    pieces = sorted({Piece.of(stimulation, step) for step in steps})
    reasons = list(_over_limits(stimulation, steps, CEILINGS, "labctl's ceiling"))
    reasons += _sham_like_real(stimulation, pieces)
    if rig is None or reasons:
        return reasons
    if not rig.stimulator or not rig.limits:
        return ["The protocol stimulates, but the rig has no 'stimulator'."]
    driver = driver_for(rig.stimulator)
    if any(step.trains for step in steps) and not driver.can.trains:
        return [f"The '{rig.stimulator.driver}' driver cannot give trains. Stimulate throughout, or use 'waveplayer'."]
    reasons += _over_limits(stimulation, steps, rig.limits, "the rig's limit")
    reasons += _uncalibrated(stimulation, [piece.seconds for piece in pieces], rig, driver)
    return [*reasons, *_beyond_device(stimulation, pieces, rig, driver)]


def daily_objection(given: float, planned: float, limits: Limits) -> str | None:
    """Return why `planned` more seconds may not follow the `given` ones of today, or None."""
    limit = min(limits.daily_duration, CEILING_DAILY_S)
    if given + planned <= limit + 1e-6:
        return None
    return (
        f"The participant has had {clock_text(given)} of stimulation today, and {clock_text(planned)} more "
        f"would pass the daily limit of {clock_text(limit)}. Sham blocks count in full."
    )


def _over_limits(stimulation: Stimulation, steps: list[Step], limits: Limits, whose: str) -> Iterator[str]:
    low, high = limits.frequency
    pieces = {Piece.of(stimulation, step) for step in steps}
    for name, condition in stimulation.conditions.items():
        density = current_density(stimulation, condition)
        if condition.amplitude > limits.amplitude:
            yield f"The {name} amplitude, {condition.amplitude:g} mApp, passes {whose} of {limits.amplitude:g} mApp."
        if density > limits.current_density:
            yield (
                f"The {name} current density, {density:.3g} mApeak/cm2, passes {whose} of "
                f"{limits.current_density:g}. Lower the amplitude or use larger electrodes."
            )
        if condition.amplitude and not low <= condition.hz <= high:
            yield f"The {name} frequency, {condition.hz:g} Hz, is outside {whose} of {low:g}-{high:g} Hz."
        elif condition.amplitude and not all(waveform(stimulation, name, piece, 1.0).cycles for piece in pieces):
            yield f"The {name} condition is shorter than one cycle. Lengthen the block or train, or a fade's ramp."
    # A block of trains is armed for its whole duration.
    longest = max(step.fixed_duration or step.seconds_of_current for step in steps)
    if longest > limits.block_duration:
        yield f"A block of {clock_text(longest)} passes {whose} of {clock_text(limits.block_duration)}."
    if (seconds := sum(step.seconds_of_current for step in steps)) > limits.daily_duration:
        total, limit = clock_text(seconds), clock_text(limits.daily_duration)
        yield f"The blocks add up to {total}, which passes {whose} of {limit} a day. Sham blocks count in full."


def _sham_like_real(stimulation: Stimulation, pieces: list[Piece]) -> Iterator[str]:
    treatment = strongest(stimulation)
    real = stimulation.conditions[treatment]
    for name in filter(is_sham, stimulation.conditions):
        sham = stimulation.conditions[name]
        if sham.amplitude > real.amplitude:
            yield f"The {name}, {sham}, is stronger than the {treatment} condition, {real}. Lower it too."
            continue
        charges = [[rectified_charge(stimulation, one, piece) for one in (name, treatment)] for piece in pieces]
        if (sham.amplitude == real.amplitude and not sham.fade) or any(own >= other > 0 for own, other in charges):
            yield (
                f"The {name}, {sham}, carries as much current as the {treatment} condition, {real}. "
                "Check its unit (1 mApp is 1000 uApp), or give it 'fade: true', or write 'sham: none'."
            )


def _own_frequency_objections(stimulation: Stimulation, rig: Rig) -> Iterator[str]:
    """A blinded operator can set a frequency at a stimulator's panel only if it is that of every condition."""
    assert rig.stimulator
    frequencies = {condition.frequency for condition in stimulation.conditions.values() if condition.amplitude}
    by_hand = stimulation.blinded and not driver_for(rig.stimulator).can.programmable
    if by_hand and len(frequencies) > 1 and any(isinstance(one, Peak) for one in frequencies):
        yield (
            "A study code cannot set a person's own frequency. Give it to every condition with current, "
            "or use a waveform source."
        )


def _uncalibrated(
    stimulation: Stimulation, durations: list[float], rig: Rig, driver: type[Stimulator]
) -> Iterator[str]:
    assert rig.stimulator and rig.limits
    measured, remedy = rig.calibration, "Run 'labctl calibrate' with a dummy load."
    expected = getattr(rig.stimulator, "expected_gain", gain_of(rig))
    if not measured or not (measured.gain if driver.can.programmable else measured.amplitude and measured.duration):
        yield f"The rig has no calibration, so it does not stimulate. {remedy}"
    elif measured.wiring != rig.stimulator.wiring:
        yield f"The calibration is of {measured.wiring}, not of {rig.stimulator.wiring}. {remedy}"
    elif driver.can.programmable and measured.gain and abs(measured.gain / expected - 1) > GAIN_TOLERANCE:
        yield (
            f"The calibration says {measured.gain:g} mA/V, but 'stimulator.expected_gain' is {expected:g} mA/V, "
            f"as if an attenuator had been added or taken out. {remedy}"
        )
    elif not driver.can.programmable and measured.amplitude and measured.duration:
        wanted = stimulation.conditions[strongest(stimulation)].amplitude
        remedy = "Change the program on the stimulator, then calibrate again."
        if abs(measured.amplitude / wanted - 1) > STORED_TOLERANCE or measured.amplitude > rig.limits.amplitude:
            yield f"The stored program gave {measured.amplitude:.3g} mApp; the protocol has {wanted:g} mApp. {remedy}"
        if any(not 0 <= duration - measured.duration <= 1 for duration in durations):
            yield f"The stored program lasts {measured.duration:g} s, and so must every stimulated block. {remedy}"


def _beyond_device(stimulation: Stimulation, pieces: list[Piece], rig: Rig, driver: type[Stimulator]) -> Iterator[str]:
    assert rig.stimulator
    can = driver.can
    device = f"The '{rig.stimulator.driver}' driver"
    gain = gain_of(rig)
    if not can.ends_alone:
        yield f"{device} cannot end the current if the computer fails. Use one that can."
    if any(piece.ramp for piece in pieces) and not can.ramp:
        yield f"{device} cannot ramp. Set 'ramp: 0 s' if your ethics approval allows it, or use 'waveplayer'."
    for name, condition in stimulation.conditions.items() if can.programmable else ():
        if not condition.amplitude:
            continue
        if condition.amplitude < can.smallest_volts_pp * gain:
            yield (
                f"{device} cannot give the {name} amplitude of {condition.amplitude * 1000:g} uApp: its smallest is "
                f"{can.smallest_volts_pp * gain * 1000:.3g} uApp. Raise it, use 'sham: none', or add an attenuator."
            )
        elif condition.amplitude > can.largest_volts_pp * gain:
            yield f"{device} gives at most {can.largest_volts_pp * gain:.3g} mApp here. Use less attenuation."
        else:
            try:
                for piece in pieces:
                    driver.achievable(waveform(stimulation, name, piece, gain))
            except InputError as error:
                yield str(error)
