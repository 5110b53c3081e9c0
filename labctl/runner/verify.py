"""Replay a session through the engine, and compare all that comes out with what was journalled."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from labctl.errors import InputError
from labctl.messages import Message
from labctl.session import events
from labctl.session.engine import Engine
from labctl.session.inputs import Measured, Tick
from labctl.store.samples import SampleReader
from labctl.store.sessions import Part, RecordedSession
from labctl.store.tables import trials_table
from labctl.streams import xdf

# Other processors and library versions round differently. Samples themselves must match to the bit.
TOLERANCE = 1e-6
_WIDER = {"spectrum": 2e-3, "topography": 2e-3, "path": 2e-4, "narj": 1e-4}


@dataclass
class Verification:
    identical: bool = True
    difference: str | None = None
    inputs: int = 0
    trials: int = 0
    predictions: int = 0
    seconds: float = 0.0


def verify(path: Path) -> Verification:
    """Derive every outcome, metric and prediction again from the recording and the journal's inputs.

    Damage to either file counts as a difference.
    """
    session, result = RecordedSession.open(path), Verification()
    try:
        with threadpool_limits(1):
            for part in session.parts:
                _verify_part(part, Engine(part.header.setup, session.progress(part.number - 1)), result)
        _verify_table(session)
    except InputError as difference:
        result.identical, result.difference = False, str(difference)
    return result


def _verify_part(part: Part, engine: Engine, result: Verification) -> None:
    measured: dict[int, Measured] = {}
    start = None
    with xdf.Reader(part.recording) as reader:
        recorded = SampleReader(part, reader)
        for line, (entry, samples) in enumerate(recorded.entries(), 2):
            for stream, times, data in samples:
                engine.push(stream, times, data)
            given = measured.pop(entry.input.number, entry.input) if isinstance(entry.input, Measured) else entry.input
            derived: list[Message] = []
            for output in engine.handle(given, entry.time):
                if isinstance(output, events.Measure):
                    measured[output.number] = output.run()
                else:
                    derived.append(output)
            start = entry.time if start is None else start
            if (given is not entry.input or derived != entry.outputs) and (
                found := _compare([entry.input, *entry.outputs], [given, *derived])
            ):
                raise InputError(f"{part.journal.name}:{line}, {entry.time - start:.1f} s in: {found}")
            result.inputs += 1
            result.trials += sum(isinstance(output, events.TrialEnded) for output in derived)
            result.predictions += sum(isinstance(output, events.Predicted) for output in derived)
        if engine.finished and recorded.leftover() and isinstance(entry.input, Tick) and not entry.outputs:
            raise InputError(f"{part.recording.name} has samples from after the session's end.")
    result.seconds += entry.time - start if start is not None else 0.0


def _compare(recorded: list[Message], derived: list[Message]) -> str | None:
    kinds = [[type(message).__name__ for message in messages[1:]] for messages in (recorded, derived)]
    if kinds[0] != kinds[1]:
        return f"the journal has {kinds[0] or 'nothing'}, but replay gives {kinds[1] or 'nothing'}."
    differences = (
        difference
        for one, other in zip(recorded, derived, strict=True)
        for difference in _differences(one.encode(), other.encode(), _name(one), TOLERANCE)
    )
    return next(differences, None)


def _name(message: Message) -> str:
    if isinstance(message, events.TrialEnded):
        return f"trial {message.trial} of step {message.step + 1}"
    return type(message).__name__


def _differences(recorded: Any, derived: Any, where: str, tolerance: float) -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(derived, dict) and recorded.keys() == derived.keys():
        for key in recorded:
            yield from _differences(recorded[key], derived[key], f"{where}, {key}", _WIDER.get(key, tolerance))
    elif isinstance(recorded, list) and isinstance(derived, list) and len(recorded) == len(derived):
        for one, other in zip(recorded, derived, strict=True):
            yield from _differences(one, other, where, tolerance)
    elif recorded != derived and not (
        isinstance(recorded, float) and isinstance(derived, float) and abs(recorded - derived) <= tolerance
    ):
        yield f"{where} is {recorded!r} in the journal, but {derived!r} on replay."


def _verify_table(session: RecordedSession) -> None:
    table = session.folder / "trials.tsv"
    if table.exists() and session.ending:
        lines = zip_longest(table.read_bytes().splitlines(), trials_table(session).splitlines())
        if line := next((number for number, (one, other) in enumerate(lines, 1) if one != other), None):
            raise InputError(f"trials.tsv:{line} is not what the journal gives. 'labctl report' rebuilds it.")
