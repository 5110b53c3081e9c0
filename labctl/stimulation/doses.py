"""What a protocol would deliver, for `labctl check`. An own frequency counts as the lowest that it could be."""

from collections import Counter
from typing import Any

from labctl.config.conditions import MIXED
from labctl.config.protocol import Protocol, Stimulation
from labctl.config.rig import Rig
from labctl.config.steps import Step
from labctl.stimulation import limits
from labctl.stimulation.interface import driver_for


def by_condition(protocol: Protocol, rig: Rig | None = None) -> list[dict[str, Any]]:
    """Return what each condition gives in the longest block, and with a rig, what its device can match."""
    steps = protocol.stimulated_steps
    if not protocol.stimulation or not steps:
        return []
    stimulation = limits.at_extremes(protocol.stimulation)[0]
    longest = max(steps, key=lambda step: step.seconds_of_current)
    piece = limits.Piece.of(stimulation, longest)
    gain = limits.gain_of(rig) if rig else 1.0
    driver = driver_for(rig.stimulator) if rig and rig.stimulator and not limits.objections(protocol, rig) else None
    rows = []
    for name, condition in protocol.stimulation.conditions.items():
        wave = limits.waveform(stimulation, name, piece, gain)
        achievable = None if driver is None else 0.0 if wave.silent else driver.achievable(wave) * gain
        rows.append(
            {
                "condition": name,
                "text": str(condition),
                "amplitude_ma_pp": condition.amplitude,
                "achievable_ma_pp": achievable,
                "frequency_hz": condition.frequency if isinstance(condition.frequency, float) else None,
                "seconds": longest.seconds_of_current,
                "ramp_s": piece.ramp,
                "density_ma_peak_cm2": limits.current_density(stimulation, condition),
                "rectified_charge_mc": _charge(stimulation, name, longest),
            }
        )
    return rows


def worst_case(protocol: Protocol) -> dict[str, Any] | None:
    """Return the session's dose if its longest blocks have the strongest conditions. `real` is the strongest."""
    steps = protocol.stimulated_steps
    if not protocol.stimulation or not steps:
        return None
    stimulation = limits.at_extremes(protocol.stimulation)[0]
    seconds = Counter[str | None]()
    for step in steps:
        seconds[step.stimulation] += round(1000 * step.seconds_of_current)
    labels = [label for label, _ in seconds.most_common() if label != MIXED]
    strongest = limits.strongest(stimulation)
    others = [name for name in stimulation.conditions if name != strongest]
    others.sort(key=lambda name: -_charge(stimulation, name, steps[0]))
    order = dict(zip(labels, [strongest, *others], strict=False))
    given = [(order.get(step.stimulation, strongest), step) for step in steps]
    return {
        "condition": strongest,
        "real_label": labels[0] if labels else MIXED,
        "real_blocks": sum(name == strongest for name, _ in given),
        "real_seconds": sum(step.seconds_of_current for name, step in given if name == strongest),
        "amplitude_ma_pp": max(stimulation.conditions[name].amplitude for name, _ in given),
        "rectified_charge_mc": sum(_charge(stimulation, name, step) for name, step in given),
    }


def _charge(stimulation: Stimulation, name: str, step: Step) -> float:
    return limits.rectified_charge(stimulation, name, limits.Piece.of(stimulation, step)) * (step.most_trains or 1)
