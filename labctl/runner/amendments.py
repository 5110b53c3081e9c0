"""A protocol whose file has changed since its session began: what differs, and what the session goes on by."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, Literal

from pydantic import ValidationError

from labctl.config.protocol import Protocol, Stimulation
from labctl.config.steps import Predict, Step
from labctl.config.trains import Trains
from labctl.errors import InputError
from labctl.io.reading import first_cause
from labctl.stimulation import limits
from labctl.stimulation.sequences import Scheme
from labctl.tasks.reach.settings import block_tasks

Holds = Literal["session", "file"]


def differences(old: Protocol, new: Protocol) -> list[str]:
    """Return lines such as ``stimulation.ramp: 10.0 s, now 5.0 s``."""
    before, after = dict(_flat(old)), dict(_flat(new))
    if not _aligned(old, new):  # every later step would seem to have changed
        before, after = ({key: value for key, value in one.items() if key[0] != "steps"} for one in (before, after))
        before["steps",], after["steps",] = _outline(old), _outline(new)
    return [
        f"{_where(key)}: {before.get(key, 'none')}, now {after.get(key, 'none')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def why_file_cannot_hold(own: Protocol, in_file: Protocol) -> str | None:
    """What has been recorded goes by the numbers of the steps, by their labels, and by the session's own model."""
    if not _aligned(own, in_file) or own.name != in_file.name:
        return "it has another name, or other steps"
    if in_file.stimulation and own.blinded != in_file.blinded:
        return "a session cannot change whether it is blinded"
    if own.stimulation and in_file.stimulation and Scheme.of(own.stimulation) != Scheme.of(in_file.stimulation):
        return "it has other conditions, or allocates them otherwise"
    if any(
        own.stimulated_blocks.get(index, ("", 0))[0] != label for index, (label, _) in in_file.stimulated_blocks.items()
    ):
        return "it stimulates other blocks, or in another order"
    if any(_timing(own.steps[index]) != _timing(in_file.steps[index]) for index in in_file.stimulated_blocks):
        return "a block keeps to whether it has trains, and to what releases them"
    if own.rhythm and in_file.rhythm and own.rhythm.signal != in_file.rhythm.signal:
        return "a session keeps the rhythm that its estimator was fitted to"
    if any(isinstance(one, Predict) and one != other for one, other in zip(own.steps, in_file.steps, strict=True)):
        return "a session keeps its 'predict' steps"
    if _reach_needed(in_file) > _reach_needed(own):
        return "its random targets need a reach that the hand's calibration has not measured"
    return None


def _reach_needed(protocol: Protocol) -> float:
    tasks = block_tasks(protocol.steps, protocol.task).values()
    return max((task.min_distance for task in tasks if not task.targets), default=0.0)


def amend(own: Protocol, in_file: Protocol, holds: Holds) -> Protocol:
    """Return the protocol that `holds`, with no more current than the other one gives."""
    chosen, other = (own, in_file) if holds == "session" else (in_file, own)
    stimulation = own.stimulation
    if chosen.stimulation and other.stimulation and other.stimulation.conditions:
        stimulation = _lower(chosen.stimulation, other.stimulation)
    counterparts = _counterparts(chosen, other)
    ramp = stimulation.ramp if stimulation else 0.0
    steps = [
        _no_more_than(step, counterparts.get(index), ramp) if index in chosen.stimulated_blocks else step
        for index, step in enumerate(chosen.steps)
    ]
    try:
        return Protocol.model_validate(dict(chosen) | {"stimulation": stimulation, "steps": steps})
    except ValidationError as error:
        raise InputError(f"The lower of the two protocols cannot be run: {first_cause(error)}") from None


def _lower(chosen: Stimulation, other: Stimulation) -> Stimulation:
    """A longer ramp is the gentler one."""
    conditions = {}
    strongest = other.conditions[limits.strongest(other)]
    for name, condition in chosen.conditions.items():
        rival = other.conditions.get(name, strongest)
        lower = {"amplitude": min(condition.amplitude, rival.amplitude), "fade": condition.fade or rival.fade}
        conditions[name] = condition.model_copy(update=lower)
    return chosen.model_copy(update={"conditions": conditions, "ramp": max(chosen.ramp, other.ramp)})


def _counterparts(chosen: Protocol, other: Protocol) -> dict[int, Step]:
    """Return, for each of the chosen protocol's blocks that the other stimulates too, its step there."""
    if _aligned(chosen, other):
        return {index: other.steps[index] for index in other.stimulated_blocks}
    theirs = {name: other.steps[index] for name, index in _named_blocks(other)}
    return {index: theirs[name] for name, index in _named_blocks(chosen) if name in theirs}


def _named_blocks(protocol: Protocol) -> Iterator[tuple[tuple[str, int], int]]:
    """Yield each block's step, as the first A, the first B, the second A, and so on."""
    counts: Counter[str] = Counter()
    for index, (label, _) in protocol.stimulated_blocks.items():
        counts[label] += 1
        yield (label, counts[label]), index


def _no_more_than(block: Step, rival: Step | None, ramp: float) -> Step:
    """`ramp` is what a train has if it gives none of its own."""
    unstimulated = block.model_copy(update={"stimulation": None, "trains": None})
    if rival is None:
        return unstimulated
    if not block.trains:
        return block.model_copy(update={"duration": min(block.seconds_of_current, rival.seconds_of_current)})
    trains = _gentler(block.trains, rival.trains, ramp) if rival.trains else block.trains
    gentler = block.model_copy(update={"trains": trains})
    count = min(block.most_trains, rival.most_trains or math.floor(rival.seconds_of_current / trains.length))
    if count < gentler.most_trains:
        gentler = gentler.model_copy(update={"trains": trains.model_copy(update={"count": count})})
    return gentler if count else unstimulated


def _gentler(chosen: Trains, other: Trains, usual_ramp: float) -> Trains:
    changes = {"length": min(chosen.length, other.length)}
    if chosen.every and other.every:
        changes["every"] = max(chosen.every, other.every)
    if chosen.ramp != other.ramp:
        changes["ramp"] = max(usual_ramp if one.ramp is None else one.ramp for one in (chosen, other))
    gentler = chosen.model_copy(update=changes)
    pause = max(chosen.least_pause, other.least_pause)
    return gentler.model_copy(update={"pause": pause}) if pause > gentler.least_pause else gentler


def _timing(step: Step) -> tuple[bool, bool, str | None]:
    return bool(step.trains), step.is_locked, step.trains.at if step.trains else None


def _aligned(one: Protocol, other: Protocol) -> bool:
    pairs = zip_longest(one.steps, other.steps)
    return all(step and rival and step.kind == rival.kind for step, rival in pairs)


def _outline(protocol: Protocol) -> str:
    return "; ".join(" ".join(filter(None, [step.kind, step.details])) for step in protocol.steps)


def _flat(protocol: Protocol) -> Iterator[tuple[tuple[Any, ...], Any]]:
    def walk(value: Any, key: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
        if isinstance(value, dict):
            for name, inner in value.items():
                yield from walk(inner, (*key, name))
        elif isinstance(value, list) and any(isinstance(inner, dict) for inner in value):
            for number, inner in enumerate(value, 1):
                yield from walk(inner, (*key, number))
        elif value is not None:
            yield key, ", ".join(map(str, value)) if isinstance(value, list) else value

    return walk(protocol.model_dump(mode="json"), ())


def _where(key: tuple[Any, ...]) -> str:
    if key[0] == "steps" and len(key) > 2:
        return f"step {key[1]}, {'.'.join(map(str, key[2:]))}"
    return ".".join(map(str, key))
