"""What it takes to simulate a design: short sessions, their dates, and the effect to plant."""

import datetime
from dataclasses import replace
from typing import Any

import yaml

from labctl.config.conditions import Condition, Peak
from labctl.config.design import Design
from labctl.config.loading import parse_settings
from labctl.config.protocol import Protocol
from labctl.config.steps import Rest, Step
from labctl.errors import InputError
from labctl.predictor.spec import BANDS
from labctl.runner.experiment import Experiment

_QUICK_TRIAL = {"baseline": "0.2 s", "planning": "0.4-0.6 s", "go": "2 s", "feedback": "0.3 s"}
_SHORT_S = {"reach": 90, "practice": 10, "break": 5, "rest": 10}
_SHORT_TRIALS = {"reach": 30, "practice": 3}
_MEASURED_REST_S, _STIMULATED_S, _RAMP_S = 60, 30, 2
_START_HOUR = 10  # far from midnight, at which days are counted
_SPARE_S = 900


def shortened(experiment: Experiment, design: Design) -> Experiment:
    """Return a session of a few minutes with the same steps. It has no file, and its copy says what it ran."""
    protocol = experiment.protocol
    data: dict[str, Any] = protocol.model_dump(mode="json") | {"rehearsal_only": True}
    if not any(step.trains for step in protocol.steps):  # which are timed for the trial as it is
        data["task"] |= _QUICK_TRIAL
    if protocol.stimulation:
        data["stimulation"]["ramp"] = f"{min(protocol.stimulation.ramp, _RAMP_S)} s"
    measures_rests = bool(design.declaration.outcome.band or protocol.peaks or protocol.rhythm)
    for step, written in zip(protocol.steps, data["steps"], strict=True):
        written[step.kind] |= _shorter(step, measures_rests=measures_rests)
    source = yaml.safe_dump(data, sort_keys=False, allow_unicode=True).encode()
    short = parse_settings(source, Protocol, f"the short form of {protocol.name}")
    sources = experiment.sources | {"protocol.yaml": source}
    return replace(experiment, protocol=short, sources=sources, path=None, in_file=None)


def _shorter(step: Step, *, measures_rests: bool) -> dict[str, Any]:
    if step.kind == "calibrate":
        return {"hold": "2 s", "explore": "5 s"}
    if step.kind not in _SHORT_S or step.trains:
        return {}
    if trials := getattr(step, "trials", None):
        return {"trials": min(trials, _SHORT_TRIALS[step.kind])}
    is_measured = isinstance(step, Rest) and measures_rests and not step.stimulation
    seconds = _MEASURED_REST_S if is_measured else max(_SHORT_S[step.kind], _STIMULATED_S * bool(step.stimulation))
    return {"duration": f"{min(step.fixed_duration or seconds, seconds)} s"}


def dates(design: Design, experiments: list[Experiment]) -> list[datetime.datetime]:
    """Return when each session begins: as early as the schedule allows, and the last of them before today."""
    gaps = []
    for visit, earlier in zip(design.visits[1:], experiments, strict=False):
        interval = visit.interval
        days = datetime.timedelta(days=interval.least if interval and interval.unit == "days" else 1)
        hours = datetime.timedelta(hours=interval.least if interval and interval.unit == "h" else 0)
        length = datetime.timedelta(seconds=sum(row["seconds"] for row in earlier.timetable()) + _SPARE_S)
        gaps.append(hours + length if interval and interval.unit == "h" else days or length)
    today = datetime.datetime.combine(datetime.date.today(), datetime.time(_START_HOUR))
    first = today - datetime.timedelta(days=sum(gaps, datetime.timedelta()).days + 2)
    return [first + sum(gaps[:count], datetime.timedelta()) for count in range(len(experiments))]


def _frequencies(condition: Condition) -> tuple[float, float]:
    return own.peak if isinstance(own := condition.frequency, Peak) else (condition.hz, condition.hz)


def planted_traits(design: Design, effect: float) -> dict[str, float]:
    """Return the traits of someone whose outcome the first contrast's condition raises by a share."""
    if not -0.9 <= effect <= 3:
        raise InputError(f"An effect is a share, so 10 % is written 0.1, and {effect:g} is not likely to be meant.")
    traits = {"effect": 0.0}
    if not effect:
        return traits
    name, outcome = design.contrasts[0].condition, design.declaration.outcome
    condition = design.conditions[name]
    if not condition.is_sustained:
        raise InputError(f"The simulator feels only current, and '{name}' has none. Put it last in the contrast.")
    low, high = _frequencies(condition)
    for other, rival in design.conditions.items():
        lowest, highest = _frequencies(rival) if rival.is_sustained else (0.0, 0.0)
        if other != name and rival.amplitude == condition.amplitude and lowest <= high and low <= highest:
            raise InputError(
                f"The simulator feels only a current's frequency and amplitude, so it cannot tell '{name}' from "
                f"'{other}'. Rehearse with --effect 0."
            )
    traits |= {"attuned_from_hz": low, "attuned_to_hz": high, "attuned_ma_pp": condition.amplitude}
    if outcome.band and outcome.band[0] < sum(BANDS["alpha"]) / 2 < outcome.band[1]:
        return traits | {"alpha_gain": effect}
    is_during = any(
        outcome.is_measured_in(step) and step.stimulation for visit in design.visits for step in visit.protocol.steps
    )
    if outcome.unit in ("m/s", "s") and is_during and not outcome.blocks:
        return traits | {"speed_gain": effect if outcome.unit == "m/s" else 1 / (1 + effect) - 1}
    raise InputError(
        f"The simulator cannot plant an effect on {outcome}: only on a speed or time under current, and on alpha "
        "after it. Rehearse with --effect 0."
    )
