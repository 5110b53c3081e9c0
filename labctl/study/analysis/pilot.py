"""How much an outcome varies, from a pilot study of any design."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import revealed_order
from labctl.config.conditions import MIXED
from labctl.config.outcomes import MIN_TRIALS, Outcome
from labctl.errors import InputError
from labctl.store.study import Study
from labctl.study.analysis.imagined import Span, Spread, draw_session, timeline
from labctl.study.analysis.outcomes import Observed, observed, without_outliers
from labctl.study.members import Member, readable_ids
from labctl.study.parallel import Workers

FEWEST_PEOPLE = 3
_IMAGINED_PEOPLE = 4000


class Block(NamedTuple):
    """`kind` is what all blocks that should have one mean share. `trial_variance` is NaN for a rest."""

    person: str
    session: str
    kind: Hashable
    span: Span
    mean: float
    trial_variance: float


def spread_in(pilot: Study, outcome: Outcome, usual: Spread | None, workers: Workers) -> tuple[Spread, list[str]]:
    """Return the spread, and the names of the figures that the pilot cannot give, which stay as `usual`."""
    work = partial(_blocks_of, Study(pilot.folder.resolve()), outcome)
    blocks = [block for own in workers.map("Reading the pilot", work, readable_ids(pilot)) for block in own]
    if (people := len({block.person for block in blocks})) < FEWEST_PEOPLE:
        raise InputError(f"The pilot has {outcome} of {people} participant(s), and {FEWEST_PEOPLE} are needed.")
    return estimate(blocks, outcome, usual)


def estimate(blocks: list[Block], outcome: Outcome, usual: Spread | None) -> tuple[Spread, list[str]]:
    """Go from the trials outwards: each variance is what the ones before it leave unexplained."""
    mean = float(np.mean([block.mean for block in blocks]))
    scale = 1.0 if outcome.band else abs(mean)
    figures = ("person", "day", "drift", "trial")
    fallback = {name: scale * getattr(usual, name) if usual else 0.0 for name in figures}
    trial = fallback["trial"] if outcome.band else float(np.sqrt(np.mean([one.trial_variance for one in blocks])))
    spread = Spread(mean, person=0.0, day=0.0, drift=0.0, trial=trial)
    assumed = ["trial"] if outcome.band else []

    successive = [(one, other) for one, other in pairwise(blocks) if one.person == other.person]
    contrasts = {
        "drift": [[one, other] for one, other in successive if one.session == other.session],
        "day": [[one, other] for one, other in successive if one.session != other.session],
        "person": [[block] for block in blocks],
    }
    for name, groups in contrasts.items():
        found = _variance_within_kinds(groups)
        if found is None:
            assumed.append(name)
            spread = replace(spread, **{name: fallback[name]})
            continue
        explained = _expected_variance(groups, spread, outcome)
        of_one = _expected_variance(groups, replace(Spread(0, 0, 0, 0, 0), **{name: 1.0}), outcome)
        spread = replace(spread, **{name: float(np.sqrt(max(found - explained, 0) / of_one))})
    return spread, assumed


def _variance_within_kinds(groups: list[list[Block]]) -> float | None:
    """Of a block's mean, or of the difference of two. What a kind has in common, such as learning, is left out."""
    by_kind = defaultdict(list)
    for group in groups:
        by_kind[tuple(block.kind for block in group)].append(_contrast([block.mean for block in group]))
    freedom = sum(len(values) - 1 for values in by_kind.values())
    squares = sum(len(values) * np.var(values) for values in by_kind.values())
    return float(squares / freedom) if freedom >= FEWEST_PEOPLE - 1 else None


def _contrast[T: (float, np.ndarray)](means: list[T]) -> T:
    return means[1] - means[0] if len(means) == 2 else means[0]


def _expected_variance(groups: list[list[Block]], spread: Spread, outcome: Outcome) -> float:
    """Return what `_variance_within_kinds` would find, if the outcome had this spread."""
    examples = {tuple(block.kind for block in group): group for group in groups}
    variances = {kinds: _imagined_variance(group, spread, outcome) for kinds, group in examples.items()}
    return float(np.mean([variances[tuple(block.kind for block in group)] for group in groups]))


def _imagined_variance(group: list[Block], spread: Spread, outcome: Outcome) -> float:
    rng, sessions = np.random.default_rng(0), dict.fromkeys(block.session for block in group)
    means = []
    for session in sessions:
        spans = dict(enumerate(block.span for block in group if block.session == session))
        means += [one.mean(axis=1) for one in draw_session(spans, spread, outcome, _IMAGINED_PEOPLE, rng).values()]
    # A difference within one session has neither the person's level nor the day's.
    levels = spread.person**2 + spread.day**2 if len(group) == 1 else 2 * spread.day**2 * (len(sessions) - 1)
    return float(np.var(_contrast(means))) + levels


def _blocks_of(study: Study, outcome: Outcome, id: str) -> list[Block]:
    try:
        return [block for session in Member.open(study, id).sessions for block in _session_blocks(id, session, outcome)]
    except InputError, OSError:  # as for someone who has withdrawn
        return []


def _session_blocks(id: str, session: RecordedSession, outcome: Outcome) -> Iterable[Block]:
    """While a pilot is blinded, any effect of its conditions counts as noise. That errs towards more participants."""
    protocol, order = session.parts[-1].header.setup.protocol, revealed_order(session) or {}
    spans = timeline(protocol, outcome)
    for step, found in observed(session, outcome, spans).items():
        trials = [] if isinstance(found, str) else without_outliers(found)
        if len(trials) < (1 if outcome.band else MIN_TRIALS):
            continue
        labels = [label for index, (label, _) in protocol.stimulated_blocks.items() if index <= step]
        condition = order.get(labels[-1]) if labels and labels[-1] != MIXED else None
        span = spans[step] if outcome.band else spans[step]._replace(trials=len(trials))
        mean = float(np.mean([trial.value for trial in trials]))
        variance = np.nan if outcome.band else _trial_variance(trials)
        yield Block(id, protocol.name, (protocol.name, step, condition), span, mean, variance)


def _trial_variance(trials: list[Observed]) -> float:
    """Go by successive differences, which drift hardly enters. Every block has the same distances, so they cancel."""
    values, distances = np.diff([(trial.value, trial.distance) for trial in trials], axis=0).T
    slope = values @ distances / (distances @ distances) if np.abs(distances).max() > 1e-3 else 0.0
    return float(np.mean((values - slope * distances) ** 2) / 2)
