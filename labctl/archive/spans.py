"""What happened in a part, counted in samples: as BIDS and MNE want it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from labctl.archive.derived import Row, trial_rows
from labctl.archive.sessions import Part, RecordedSession
from labctl.config.conditions import MIXED
from labctl.predictor.screening import seconds_needed
from labctl.session import events
from labctl.tasks.reach.settings import IN_A_TRIAL

_OF_A_CUE = "step", "trial", "attempt", "practice", "outcome", "stimulation", "ramp"


@dataclass(frozen=True)
class Grid:
    """A stream's samples, as if they were evenly spaced. Those at `indices` came at these `times` of the session."""

    sfreq: float
    indices: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, sfreq: float, times: np.ndarray, indices: np.ndarray | None = None) -> Self:
        """By default the times are those of all samples. Samples that came out of order stay where they are."""
        return cls(sfreq, np.arange(len(times)) if indices is None else indices, np.maximum.accumulate(times))

    def nearest(self, times: Any) -> np.ndarray:
        """Return the index of the sample that is nearest to each time, across any gap or drift."""
        return np.interp(times, self.times, self.indices).round().astype(int)


class Span(NamedTuple):
    """From one sample to another. An onset has no length."""

    first: int
    last: int
    kind: str
    details: dict[str, Any]


def spans(session: RecordedSession, part: Part, grid: Grid) -> list[Span]:
    """Return each scene's onset, and each trial, stimulation and rest, in order. Each train is a stimulation."""
    timed: list[tuple[float, float, str, dict[str, Any]]] = []
    trials = [row for row in trial_rows(session) if row["part"] == part.number]
    timed += [(onset.time, onset.time, onset.scene.kind, details) for onset, details in _onsets(part, trials)]
    timed += [(row["start"], row["end"], "trial", row) for row in trials]
    offs = [off.time for off in part.messages(events.CurrentOff)]
    unbroken = [on for on in part.messages(events.CurrentOn) if not on.in_trains]
    pieces: list[events.CurrentOn | events.Train] = [*unbroken, *part.messages(events.Train)]
    for on in pieces:
        off = next((time for time in offs if time >= on.time), part.entries[-1].time)
        off = min(off, on.time + on.seconds) if isinstance(on, events.Train) else off
        timed.append((on.time, off, "stimulation", {"step": on.step + 1, "stimulation": on.label}))
    timed.sort(key=lambda span: span[0])
    ends = grid.nearest(np.reshape([span[:2] for span in timed], (-1, 2))).tolist()
    found = [Span(first, max(first, last), *span[2:]) for (first, last), span in zip(ends, timed, strict=True)]
    for rest in part.messages(events.RestEnded):
        found += _of_rest(rest, part, grid)
    return sorted(found, key=lambda span: span.first)


def _onsets(part: Part, trials: list[Row]) -> Iterator[tuple[events.Onset, Row]]:
    """Yield each onset with its step and its block's label, and a trial's cues also with that trial's outcome."""
    by_start = {row["start"]: {name: row[name] for name in _OF_A_CUE} for row in trials}
    step, label, trial = None, None, Row()
    for event in part.messages(events.Event):
        if isinstance(event, events.StepStarted):
            step = event.step + 1
        elif isinstance(event, events.CurrentOn):
            label = None if event.label == MIXED else event.label  # there, only a trial or a train has one
        elif isinstance(event, events.CurrentOff):
            label = None
        elif isinstance(event, events.Onset):
            if event.scene.kind == "baseline" or event.scene.kind not in IN_A_TRIAL:
                trial = by_start.get(event.time, {})
            yield event, {"step": step, "stimulation": label} | trial


def _of_rest(rest: events.RestEnded, part: Part, grid: Grid) -> list[Span]:
    if not rest.features.samples:
        return []
    last = min(rest.first_sample + rest.features.samples, int(grid.indices[-1]))
    whole = Span(rest.first_sample, last, "rest", {"step": rest.step + 1})
    protocol = part.header.setup.protocol
    # With its gaps closed, it would pass for a shorter rest that is whole.
    incomplete = rest.features.seconds < seconds_needed(protocol.measured_rests[rest.step].duration)
    return [whole, whole._replace(kind="BAD_incomplete")] if incomplete else [whole]
