"""Who responds to stimulation. It takes the whole cohort to say, since that shows how much blocks differ anyway."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import revealed_order
from labctl.config.outcomes import MIN_TRIALS
from labctl.errors import InputError
from labctl.study.analysis import statistics
from labctl.study.analysis.drift import LONG_ENOUGH, Change, Drift, Trials, change, period_effect
from labctl.study.members import Member, block_trials, tried_trials


@dataclass(frozen=True)
class Blocks:
    """One participant's reaches. All blocks of a condition count together.

    `unstimulated` holds each two successive blocks that came before any current, keyed by session and steps.
    `outcomes` counts how each condition's trials ended.
    """

    real: Trials
    sham: Trials
    real_first: bool
    unstimulated: dict[Hashable, tuple[Trials, Trials]] = field(default_factory=dict)
    outcomes: dict[str, Counter[str]] = field(default_factory=dict)

    @cached_property
    def second_over_first(self) -> Change:
        return change(self.real, self.sham) if self.real_first else change(self.sham, self.real)

    @cached_property
    def drifts(self) -> dict[Hashable, Change]:
        """The changes that can serve as a yardstick."""
        return {
            place: change(*pair)
            for place, pair in self.unstimulated.items()
            if min(len(block.speeds) for block in pair) >= LONG_ENOUGH
        }


@dataclass(frozen=True)
class Response:
    """`gain` is the share by which they were faster under real stimulation. `effect_size` is in SDs of sham."""

    gain: float
    effect_size: float
    p_value: float
    real_first: bool
    responder: bool


def stimulated_blocks(member: Member) -> tuple[RecordedSession, dict[str, Trials]]:
    """Return the day of stimulation with its blocks A and B, or say why they cannot be used. It works blinded."""
    session = member.crossover
    if session is None:
        raise InputError("there is no session with both real and sham during reaching")
    if session.outcome != "completed":
        raise InputError(f"{session.folder.name} is not complete ({session.outcome})")
    blocks = block_trials(session)
    for label in "AB":
        if (count := len(blocks[label].speeds) if label in blocks else 0) < MIN_TRIALS:
            raise InputError(f"block {label} has {count} usable trials under stimulation, and {MIN_TRIALS} are needed")
    return session, {label: blocks[label] for label in "AB"}


def blocks_of(member: Member) -> Blocks:
    """Raises `InputError` with the reason if this participant cannot be used."""
    session, by_label = stimulated_blocks(member)
    if not (order := revealed_order(session)):
        raise InputError("still blinded")
    by_condition = {condition: by_label[label] for label, condition in order.items()}
    outcomes: dict[str, Counter[str]] = {condition: Counter() for condition in by_condition}
    for trial in tried_trials(session):
        if trial.stimulation:
            outcomes[order[trial.stimulation]][trial.outcome] += 1
    unstimulated = {place: pair for one in member.sessions for place, pair in _unstimulated_pairs(one).items()}
    return Blocks(by_condition["real"], by_condition["sham"], order["A"] == "real", unstimulated, outcomes)


def _unstimulated_pairs(session: RecordedSession) -> dict[Hashable, tuple[Trials, Trials]]:
    """Blocks that follow current are left out, as its effect may last."""
    protocol = session.header.setup.protocol
    first_current = min(protocol.stimulated_blocks, default=len(protocol.steps))
    blocks = {
        step: trials
        for step, trials in block_trials(session).items()
        if isinstance(step, int) and step < first_current and len(trials.speeds) >= MIN_TRIALS
    }
    return {(protocol.name, one, other): (blocks[one], blocks[other]) for one, other in pairwise(sorted(blocks))}


def cohort_drift(cohort: Mapping[str, Blocks]) -> Drift:
    return Drift.of_cohort([blocks.drifts for blocks in cohort.values()])


def cohort_period(cohort: Mapping[str, Blocks]) -> float:
    """Return the log ratio by which everyone is faster in block B than in block A, whichever was real."""
    real_first = [blocks.second_over_first.size for blocks in cohort.values() if blocks.real_first]
    sham_first = [blocks.second_over_first.size for blocks in cohort.values() if not blocks.real_first]
    return period_effect(real_first, sham_first)


def responses(cohort: Mapping[str, Blocks], *, thesis: bool) -> dict[str, Response]:
    """Test each participant's real against their sham, by the cohort's drift or by the thesis's shuffling of trials."""
    drift, period = cohort_drift(cohort), cohort_period(cohort)
    found = {}
    for id, blocks in cohort.items():
        real, sham = blocks.real.speeds, blocks.sham.speeds
        if thesis:
            gain = real.mean() / sham.mean() - 1
            p_value = statistics.compare(real, sham).p_value
        else:
            gain = np.expm1(change(blocks.sham, blocks.real).size)
            p_value = drift.p_value(blocks.second_over_first, period=period)
        responder = statistics.is_responder(p_value, float(gain))
        found[id] = Response(float(gain), statistics.effect_size(real, sham), p_value, blocks.real_first, responder)
    return found


def upper_half(gains: Mapping[str, float]) -> dict[str, Response]:
    """Where one person's response cannot be tested, the half who gained most count as responders."""
    middle, spread = np.median([*gains.values()]), np.std([*gains.values()], ddof=1)
    return {id: Response(gain, gain / spread, np.nan, False, bool(gain > middle)) for id, gain in gains.items()}


def controls(cohort: Mapping[str, Blocks], *, thesis: bool) -> dict[str, tuple[float, float]]:
    """Return the effect size and p-value of the same test between each participant's last two unstimulated blocks."""
    found = {}
    for id, blocks in cohort.items():
        if not blocks.unstimulated:
            continue
        place, (first, second) = list(blocks.unstimulated.items())[-1]
        if thesis:
            p_value = statistics.compare(second.speeds, first.speeds).p_value
        else:
            others = {other: cohort[other] for other in cohort if other != id}  # or they would be their own yardstick
            shared = [one.drifts[place].size for one in others.values() if place in one.drifts]
            period = float(np.median(shared)) if shared else 0.0
            p_value = cohort_drift(others).p_value(change(first, second), period=period)
        found[id] = statistics.effect_size(second.speeds, first.speeds), p_value
    return found
