"""Studies made of simulated trials, for power and for checking the analysis. Arrays in, numbers out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labctl.config.conditions import LABELS, MIXED
from labctl.config.design import Design
from labctl.config.outcomes import Outcome, Place, Reading, readings
from labctl.config.protocol import Protocol
from labctl.eeg.peaks import WINDOW_S
from labctl.stimulation.sequences import Scheme
from labctl.study.analysis.contrasts import Cohort
from labctl.tasks.reach.settings import Reach

_MOST_PEOPLE, _FEWEST_PEOPLE = 20_000, 2000
_MOST_TRIALS = 2e7  # of all people together
_DRIFT_TRIALS, _DRIFT_WINDOWS = 60.0, 15.0
_OWN_TRIAL_S = 5.0  # of a lab's own task that does not say how many trials it has


@dataclass(frozen=True)
class Spread:
    """Standard deviations, in the outcome's unit. In a rest, a trial is a window of two seconds.

    `drift` is that of a level which wanders from trial to trial. `period` is how far all move from block to block.
    """

    mean: float
    person: float
    day: float
    drift: float
    trial: float
    period: float = 0.0


OF_SPEED = Spread(mean=1.0, person=0.08, day=0.05, drift=0.042, trial=0.115, period=0.02)
"""As shares of the mean. All but `day` and `period` are those of X. M. Wang's TAT-HUM reaches."""
OF_ALPHA = Spread(mean=0.0, person=3.3, day=1.0, drift=1.7, trial=1.8, period=0.3)
"""In dB. `person` and `drift` are those of ten rests in PhysioNet's EEG During Mental Arithmetic Tasks."""


class Span(NamedTuple):
    """Where a block lies in its session, counted in trials."""

    start: float
    trials: int


def timeline(protocol: Protocol, outcome: Outcome) -> dict[int, Span]:
    """Return each step that measures the outcome. Drift goes on through the steps between them."""
    spans, seconds = {}, 0.0
    for index, step in enumerate(protocol.steps):
        trial_s = step.own_task(protocol.task).typical_trial if isinstance(step, Reach) else _OWN_TRIAL_S
        trial_s = WINDOW_S if outcome.band else trial_s
        length = step.seconds(protocol.task)
        if outcome.is_measured_in(step):
            has_ramps = step.stimulation and not step.trains and protocol.stimulation
            on_ramps = 2 * protocol.stimulation.ramp + trial_s if has_ramps and protocol.stimulation else 0.0
            trials = getattr(step, "trials", None) or (length - on_ramps) // trial_s
            spans[index] = Span(seconds / trial_s, max(int(trials), 1))
        seconds += length
    return spans


def draw_session(
    spans: dict[int, Span], spread: Spread, outcome: Outcome, people: int, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Return ``(n_people, n_trials)`` for each step: drift and the trials' own noise, round zero."""
    memory = _DRIFT_WINDOWS if outcome.band else _DRIFT_TRIALS
    level, position = rng.normal(0, spread.drift, people), 0.0
    blocks = {}
    for index, span in spans.items():
        trials = rng.standard_normal((span.trials, people), np.float32) * np.float32(spread.trial)
        for number in range(span.trials):
            kept = np.exp(-max(span.start + number - position, 1.0) / memory)
            level = kept * level + rng.normal(0, spread.drift * np.sqrt(1 - kept**2), people)
            position = span.start + number
            trials[number] += level
        blocks[index] = trials.T
    return blocks


class Population:
    """People who have had a design's sessions, with no effect of any condition. Studies are drawn from among them."""

    def __init__(self, design: Design, spread: Spread, rng: np.random.Generator) -> None:
        protocols, outcome = [visit.protocol for visit in design.visits], design.declaration.outcome
        self._rng = rng
        self.conditions = tuple(design.conditions)
        self.sequences = Scheme(conditions=self.conditions, allocation=design.declaration.allocation).sequences()
        self._is_parallel = design.declaration.allocation == "parallel"
        by_label = readings(protocols, outcome)
        self._is_mixed = MIXED in by_label
        trials = self._draw_trials(protocols, outcome, spread)
        labels = LABELS[: len(self.sequences[0])]
        if self._is_mixed:
            pairs = [_read(by_label[MIXED], trials, slice(turn, None, len(labels))) for turn in range(len(labels))]
        else:
            pairs = [_read(by_label[label], trials, slice(None)) for label in labels]
        self._values, self._baselines = (np.column_stack(columns) for columns in zip(*pairs, strict=True))

    def studies(self, count: int, people: int, effects: dict[str, float], effect_sd: float = 0.0) -> Cohort:
        """Return so many studies, in which the sequences take turns. People differ in each effect by `effect_sd`."""
        drawn = self._rng.integers(len(self._values), size=(count, people))
        turns = self._turns(people)
        order = np.array([[self.conditions.index(name) for name in self.sequences[turn]] for turn in turns])
        person = np.arange(people)[:, None]
        values, baselines = np.full((2, count, people, len(self.conditions)), np.nan)
        values[:, person, order] = self._values[drawn]
        baselines[:, person, order] = self._baselines[drawn]
        periods = np.zeros((people, len(self.conditions)), int)
        periods[person, order] = 0 if self._is_mixed else np.arange(order.shape[1])
        for name, effect in effects.items():
            values[..., self.conditions.index(name)] += self._rng.normal(effect, effect_sd, (count, people))
        return Cohort(self.conditions, values, baselines, periods, np.zeros(people, int), self._is_parallel)

    def _turns(self, people: int) -> np.ndarray:
        """Whole blocks of sequences, and a part of one more."""
        blocks = [self._rng.permutation(len(self.sequences)) for _ in range(0, people, len(self.sequences))]
        return np.concatenate(blocks)[:people]

    def _draw_trials(self, protocols: Sequence[Protocol], outcome: Outcome, spread: Spread) -> dict[Place, np.ndarray]:
        timelines = {protocol.name: timeline(protocol, outcome) for protocol in protocols}
        total = sum(span.trials for spans in timelines.values() for span in spans.values())
        people = int(np.clip(_MOST_TRIALS / total, _FEWEST_PEOPLE, _MOST_PEOPLE))
        own_level = self._rng.normal(spread.mean, spread.person, (people, 1))
        trials: dict[Place, np.ndarray] = {}
        for name, spans in timelines.items():
            level = own_level + self._rng.normal(0, spread.day, (people, 1))
            for step, block in draw_session(spans, spread, outcome, people, self._rng).items():
                block += level + spread.period * len(trials)
                trials[Place(name, step)] = block
        return trials


def _read(reading: Reading, trials: dict[Place, np.ndarray], own: slice) -> tuple[np.ndarray, np.ndarray]:
    def mean(places: list[Place]) -> np.ndarray:
        return np.hstack([trials[place] for place in places])[:, own].mean(axis=1, dtype=float)

    value = mean(reading.measured) - (mean(reading.subtracted) if reading.subtracted else 0.0)
    return value, mean([reading.baseline]) if reading.baseline else np.full(len(value), np.nan)
