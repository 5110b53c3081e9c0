"""The current as the monitor recorded it, against what was prescribed. All of it tells the conditions."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import numpy as np

from labctl.archive.samples import on_session_clock
from labctl.archive.sessions import Part, RecordedSession
from labctl.config.protocol import Stimulation
from labctl.config.steps import Step
from labctl.session import events
from labctl.stimulation import limits
from labctl.stimulation.monitor.plan import EARLY_S, LATE_S
from labctl.stimulation.monitor.traces import Trace


class Dose(NamedTuple):
    """`hz` is None where there is no current. The charge is that which moves in either direction."""

    ma_pp: float
    hz: float | None
    charge_mc: float


class MeasuredDose(NamedTuple):
    """One condition in one block. `measured` is None if the monitor has no samples of it."""

    step: int
    label: str
    condition: str
    prescribed: Dose
    measured: Dose | None
    offset_ma: float | None


class _Piece(NamedTuple):
    """Current that flowed without a break, and what was prescribed then. A later part may have amended that."""

    stimulation: Stimulation
    step: Step
    trace: Trace


def monitor_trace(part: Part) -> Trace | None:
    """Return None if the rig had no monitor, or if the recording is damaged."""
    monitor = part.header.setup.monitor
    if not monitor or part.inspection.damage:
        return None
    times, milliamps = [np.empty(0)], [np.empty(0)]
    for stream, stamps, data in on_session_clock(part):
        if stream == monitor.stream:
            times.append(stamps)
            milliamps.append(monitor.milliamps(data))
    trace = Trace(np.concatenate(times), np.concatenate(milliamps), monitor.rate)
    order = np.argsort(trace.times, kind="stable")
    usable = order[np.isfinite(trace.milliamps[order])]
    return Trace(trace.times[usable], trace.milliamps[usable], monitor.rate)


def tuned_stimulation(session: RecordedSession, part: Part) -> Stimulation:
    """Return a part's stimulation with the person's own frequencies."""
    stimulation = part.header.setup.protocol.stimulation
    assert stimulation
    return stimulation.tuned({key: hz for key, hz in session.so_far().frequencies.items() if hz})


def measured_doses(session: RecordedSession, traces: dict[int, Trace], order: dict[str, str]) -> list[MeasuredDose]:
    """`traces` has the monitor's of each part, by its number. A block of trains is prescribed those that it had."""
    pieces = defaultdict[tuple[int, str], list[_Piece]](list)
    for part in (part for part in session.parts if part.number in traces):
        if not (
            spans := sorted(_spans(part), key=lambda span: span[2])
        ):  # and then its protocol may have no stimulation
            continue
        stimulation, steps = tuned_stimulation(session, part), part.header.setup.protocol.steps
        next_starts = [start for _, _, start, _ in spans[1:]] + [math.inf]
        for (step, label, start, stop), next_start in zip(spans, next_starts, strict=True):
            end = min(stop + LATE_S, next_start - EARLY_S)  # so that no sample's charge counts twice
            trace = traces[part.number].between(start - EARLY_S, end)
            pieces[step, label].append(_Piece(stimulation, steps[step], trace))
    return [_dose(step, label, order[label], own) for (step, label), own in sorted(pieces.items())]


def _spans(part: Part) -> Iterator[tuple[int, str, float, float]]:
    ends = [off.time for off in part.messages(events.CurrentOff) if off.confirmed]
    for on in part.messages(events.CurrentOn):
        if not on.in_trains:
            yield on.step, on.label, on.time, next((end for end in ends if end > on.time), on.time + on.seconds)
    for train in part.messages(events.Train):
        yield train.step, train.label, train.time, train.time + train.seconds


def _dose(index: int, label: str, name: str, pieces: list[_Piece]) -> MeasuredDose:
    stimulation, step = pieces[-1].stimulation, pieces[-1].step
    condition, piece = stimulation.conditions[name], limits.Piece.of(stimulation, step)
    wave = limits.waveform(stimulation, name, piece, 1.0)
    charge = limits.rectified_charge(stimulation, name, piece) * (len(pieces) if step.trains else 1)
    prescribed = Dose(condition.amplitude, wave.frequency if condition.amplitude else None, charge)
    shapes = [shape for one in pieces if (shape := one.trace.shape(wave))]
    if not shapes:
        return MeasuredDose(index, label, name, prescribed, None, None)
    # A stretch that was cut in its ramp never came to its amplitude. Trains are all alike.
    ma_pp = (median if step.trains else max)(shape.ma_pp for shape in shapes)
    frequencies = [shape.hz for shape in shapes if shape.hz]
    measured = Dose(ma_pp, median(frequencies) if frequencies else None, sum(one.trace.charge_mc for one in pieces))
    return MeasuredDose(index, label, name, prescribed, measured, median(shape.offset_ma for shape in shapes))
