"""Whether a rig may deliver a protocol's stimulation. Both conditions are judged, whichever is next."""

import math
from collections.abc import Iterator
from dataclasses import replace

from labctl.config.protocol import Condition, Protocol, Stimulation
from labctl.config.quantities import clock_text
from labctl.config.rig import CEILING_DAILY_S, CEILING_HZ, CEILING_MA_PP, Limits, Rig
from labctl.errors import InputError
from labctl.stimulation.interface import Stimulator, Waveform, driver_for

STORED_TOLERANCE = 0.1
GAIN_TOLERANCE = 0.2

# The ceilings as limits, for `check` without a rig, and as a second line behind the rig's schema.
CEILINGS = Limits.model_construct(
    amplitude=CEILING_MA_PP,
    current_density=float("inf"),
    frequency=CEILING_HZ,
    block_duration=CEILING_DAILY_S,
    daily_duration=CEILING_DAILY_S,
)


def current_density(stimulation: Stimulation, condition: Condition) -> float:
    """Return peak mA/cm² under the centre electrode."""
    return condition.amplitude / 2 / stimulation.electrodes.area_cm2


def waveform(stimulation: Stimulation, name: str, duration: float, gain: float) -> Waveform:
    """Return the voltage that gives the condition `name` through a stimulator of `gain` mA/V."""
    condition: Condition = getattr(stimulation.conditions, name)
    if not condition.amplitude or not condition.frequency:
        return replace(waveform(stimulation, "real", duration, gain), silent=True)
    return Waveform(condition.frequency, condition.amplitude / gain, duration, stimulation.ramp, condition.fade)


def rectified_charge(stimulation: Stimulation, name: str, duration: float) -> float:
    """Return the mC that a condition moves in a block, in either direction."""
    wave = waveform(stimulation, name, duration, 1.0)
    return getattr(stimulation.conditions, name).amplitude / math.pi * (wave.end - wave.ramp)


def largest_amplitude(stimulation: Stimulation, rig: Rig, name: str | None) -> float:
    """Return the most mApp that a block can have in the condition `name`, or in any."""
    amplitudes = [condition.amplitude for one, condition in stimulation.conditions if name in (None, one)]
    measured = rig.calibration.amplitude if rig.calibration and name != "sham" else None  # of a stored program
    return max(*amplitudes, measured or 0.0)


def gain_of(rig: Rig) -> float:
    """Return the calibrated mA/V. The expected gain stands in only for checking an uncalibrated rig."""
    return (rig.calibration and rig.calibration.gain) or getattr(rig.stimulator, "expected_gain", 1.0)


def objections(protocol: Protocol, rig: Rig | None) -> list[str]:
    """Return every reason why the protocol's blocks may not be delivered. With no rig, ceilings only."""
    stimulation = protocol.stimulation
    durations = [duration for _, duration in protocol.stimulated_blocks.values()]
    if not stimulation or not durations:
        return []
    reasons = list(_over_limits(stimulation, durations, CEILINGS, "labctl's ceiling"))
    reasons += _sham_like_real(stimulation, durations)
    if rig is None or reasons:
        return reasons
    if not rig.stimulator or not rig.limits:
        return ["The protocol stimulates, but the rig has no 'stimulator'."]
    driver = driver_for(rig.stimulator)
    reasons += _over_limits(stimulation, durations, rig.limits, "the rig's limit")
    reasons += _uncalibrated(stimulation, durations, rig, driver)
    reasons += _beyond_device(stimulation, durations, rig, driver)
    return list(dict.fromkeys(reasons))


def daily_objection(given: float, planned: float, limits: Limits) -> str | None:
    """Return why `planned` more seconds may not follow the `given` ones of today, or None."""
    limit = min(limits.daily_duration, CEILING_DAILY_S)
    if given + planned <= limit + 1e-6:
        return None
    return (
        f"The participant has had {clock_text(given)} of stimulation today, and {clock_text(planned)} more "
        f"would pass the daily limit of {clock_text(limit)}. Sham blocks count in full."
    )


def _over_limits(stimulation: Stimulation, durations: list[float], limits: Limits, whose: str) -> Iterator[str]:
    low, high = limits.frequency
    for name, condition in stimulation.conditions:
        density = current_density(stimulation, condition)
        if condition.amplitude > limits.amplitude:
            yield f"The {name} amplitude, {condition.amplitude:g} mApp, passes {whose} of {limits.amplitude:g} mApp."
        if density > limits.current_density:
            yield (
                f"The {name} current density, {density:.3g} mApeak/cm2, passes {whose} of "
                f"{limits.current_density:g}. Lower the amplitude or use larger electrodes."
            )
        if condition.amplitude and not low <= condition.frequency <= high:
            yield f"The {name} frequency, {condition.frequency:g} Hz, is outside {whose} of {low:g}-{high:g} Hz."
        elif condition.amplitude and not waveform(stimulation, name, min(durations), 1.0).cycles:
            yield f"The {name} condition is shorter than one cycle. Lengthen the block, or a fade's ramp."
    if max(durations) > limits.block_duration:
        yield f"A block of {clock_text(max(durations))} passes {whose} of {clock_text(limits.block_duration)}."
    if sum(durations) > limits.daily_duration:
        total, limit = clock_text(sum(durations)), clock_text(limits.daily_duration)
        yield f"The blocks add up to {total}, which passes {whose} of {limit} a day. Sham blocks count in full."


def _sham_like_real(stimulation: Stimulation, durations: list[float]) -> Iterator[str]:
    real, sham = stimulation.conditions.real, stimulation.conditions.sham
    if sham.amplitude > real.amplitude:
        yield f"The sham, {sham}, is stronger than the real condition, {real}. Lower it too."
        return
    shortest = min(durations)  # in which a fade counts most
    as_strong = sham.amplitude == real.amplitude and not sham.fade
    if (
        as_strong
        or rectified_charge(stimulation, "sham", shortest) >= rectified_charge(stimulation, "real", shortest) > 0
    ):
        yield (
            f"The sham, {sham}, carries as much current as the real condition, {real}. "
            "Check its unit (1 mApp is 1000 uApp), or give it 'fade: true', or write 'sham: none'."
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
        wanted = stimulation.conditions.real.amplitude
        remedy = "Change the program on the stimulator, then calibrate again."
        if abs(measured.amplitude / wanted - 1) > STORED_TOLERANCE or measured.amplitude > rig.limits.amplitude:
            yield f"The stored program gave {measured.amplitude:.3g} mApp; the protocol has {wanted:g} mApp. {remedy}"
        if any(not 0 <= duration - measured.duration <= 1 for duration in durations):
            yield f"The stored program lasts {measured.duration:g} s, and so must every stimulated block. {remedy}"


def _beyond_device(
    stimulation: Stimulation, durations: list[float], rig: Rig, driver: type[Stimulator]
) -> Iterator[str]:
    assert rig.stimulator
    can = driver.can
    device = f"The '{rig.stimulator.driver}' driver"
    gain = gain_of(rig)
    if not can.ends_alone:
        yield f"{device} cannot end the current if the computer fails. Use one that can."
    if stimulation.ramp and not can.ramp:
        yield f"{device} cannot ramp. Set 'ramp: 0 s' if your ethics approval allows it, or use 'waveplayer'."
    for name, condition in stimulation.conditions if can.programmable else ():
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
                driver.achievable(waveform(stimulation, name, max(durations), gain))
            except InputError as error:
                yield str(error)
