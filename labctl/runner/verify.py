"""Check a session as far as its age allows: its files, its results, and an exact replay through the engine."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from labctl.archive.codec import NAMES, encode
from labctl.archive.derived import trials_table
from labctl.archive.samples import SampleReader, check_recording
from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.verdict import journal_damage
from labctl.config.steps import MissingStep
from labctl.errors import InputError
from labctl.messages import Message
from labctl.runner import rederive
from labctl.runner.verify_requests import verify_requests
from labctl.session import events
from labctl.session.engine import REVISION, Engine
from labctl.session.inputs import Measured, Tick
from labctl.session.so_far import SoFar
from labctl.streams import xdf
from labctl.tasks.catalogue import carry_out_step
from labctl.tasks.reach.records import TrialEnded

# Other processors and library versions round differently. Samples themselves must match to the bit.
TOLERANCE = 1e-6
_WIDER = {
    "model": 2e-3,
    "spectrum": 2e-3,
    "topography": 2e-3,
    "path": 2e-4,
    "narj": 1e-4,
    "movement_narj": 1e-4,
    "hand_angle_deg": 1e-4,
}
# Wording may change. Of these it counts only whether anything was said.
_PROSE = {"text", "remedy", "reason", "problems", "caveats", "notes", "title"}


@dataclass
class Verification:
    """`identical` is false only if something that was `checked` differs."""

    identical: bool = True
    difference: str | None = None
    checked: list[str] = field(default_factory=lambda: ["integrity", "results", "exact replay"])
    not_replayed: str = ""
    """Why not."""
    inputs: int = 0
    trials: int = 0
    predictions: int = 0
    seconds: float = 0.0


def verify(path: Path) -> Verification:
    """Check each file against its checksums, and derive every outcome, measure and prediction again.

    A part that today's engine recorded is replayed through it, input by input, which does both and more.
    """
    session, result = RecordedSession.open(path), Verification()
    try:
        obstacles = [_obstacle_to_replay(part) for part in session.parts]
        if any(obstacles):
            result.checked.remove("exact replay")
            result.not_replayed = next(filter(None, obstacles))
        with threadpool_limits(1):
            for part, obstacle in zip(session.parts, obstacles, strict=True):
                so_far = session.so_far(part.number - 1)
                if obstacle:
                    _derive_results(part, so_far, result)
                elif part.entries:
                    _replay(part, Engine(part.header.setup, carry_out_step, so_far), result)
        requests = [] if any(obstacles) else [verify_requests(session, part) for part in session.parts]
        if any(requests):
            result.checked.append("the controller's requests")
        for lack in journal_damage(session):
            raise InputError(lack)
        _verify_table(session)
    except InputError as difference:
        result.identical, result.difference = False, str(difference)
    except FileNotFoundError as error:
        result.identical = False
        result.difference = f"{Path(error.filename).name} is missing."
    return result


def _obstacle_to_replay(part: Part) -> str:
    if part.header.engine != REVISION:
        return f"it was recorded by revision {part.header.engine} of the engine, and this is {REVISION}"
    missing = [step.kind for step in part.header.setup.protocol.steps if isinstance(step, MissingStep)]
    return f"the package with the step '{missing[0]}' is not installed" if missing else ""


def _derive_results(part: Part, so_far: SoFar, result: Verification) -> None:
    check_recording(part)
    for one in rederive.results(part, so_far) if part.entries else ():
        for difference in _differences(one.recorded, one.derived, one.name, TOLERANCE):
            raise InputError(f"{part.journal.name}: {difference}")
        result.trials += one.kind == "trial"
        result.predictions += one.kind == "prediction"
    result.seconds += part.entries[-1].time - part.entries[0].time if part.entries else 0.0


def _replay(part: Part, engine: Engine, result: Verification) -> None:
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
            result.trials += sum(isinstance(output, TrialEnded) for output in derived)
            result.predictions += sum(isinstance(output, events.Predicted) for output in derived)
        if engine.finished and recorded.leftover() and isinstance(entry.input, Tick) and not entry.outputs:
            raise InputError(f"{part.recording.name} has samples from after the session's end.")
    result.seconds += entry.time - start if start is not None else 0.0


def _compare(recorded: list[Message], derived: list[Message]) -> str | None:
    kinds = [[NAMES.get(type(message), "Logged") for message in messages[1:]] for messages in (recorded, derived)]
    if kinds[0] != kinds[1]:
        return f"the journal has {kinds[0] or 'nothing'}, but replay gives {kinds[1] or 'nothing'}."
    differences = (
        difference
        for one, other in zip(recorded, derived, strict=True)
        for difference in _differences(
            _without_prose(encode(one)), _without_prose(encode(other)), _name(one), TOLERANCE
        )
    )
    return next(differences, None)


def _without_prose(data: Any) -> Any:
    """What the participant was shown, what a lab's own step logged, and why a trial was void, are data."""
    if not isinstance(data, dict):
        return data
    exact = ("scene", "values", "reason") if data.get("kind") == "TrialEnded" else ("scene", "values")
    return {
        key: value if key in exact else bool(value) if key in _PROSE else _without_prose(value)
        for key, value in data.items()
    }


def _name(message: Message) -> str:
    if isinstance(message, TrialEnded):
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
        written = table.read_bytes().splitlines()
        # It may date from before the unblinding.
        if session.header.setup.protocol.blinded and written == trials_table(session, as_if_blinded=True).splitlines():
            return
        lines = zip_longest(written, trials_table(session).splitlines())
        if line := next((number for number, (one, other) in enumerate(lines, 1) if one != other), None):
            raise InputError(f"trials.tsv:{line} is not what the journal gives. 'labctl report' rebuilds it.")
