"""When to ask for a train. It does no I/O, so live sessions, fast ones and replays all come here."""

import cmath
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from labctl.phase.estimator import LONGEST_HORIZON_S, Estimator
from labctl.phase.messages import LONGEST_WAIT_S, Ask, Assignment, Invitation, Lock, Request

AT_ONCE_S = 0.001
"""A phase that is due within this is not waited for."""
STALE_S = 0.02
"""Samples that come so much later than the stream's usual ones are not acted on."""
GAP_S = 0.012
"""A window whose timestamps span so much more or less than they should has lost samples."""
_AHEAD_S = 0.03  # a timestamp that lies further in the future is wrong
_AGES_KEPT = 200


class Choice(NamedTuple):
    wait: float
    estimate: complex
    rank: float


def channels_of(lock: Lock) -> Callable[[np.ndarray], np.ndarray]:
    """Return what turns a stream's samples into the estimator's."""
    columns, scales = np.array(lock.columns), np.array(lock.scales)
    return lambda data: data.take(columns, axis=1) * scales


def choose(
    estimator: Estimator, hz: float, phase: float, lead: float, horizon: float, reach: float, ranks: tuple[float, float]
) -> Choice | None:
    """Return when to begin a train, if its phase comes within `reach` seconds, and the rhythm is fit for it.

    If it comes later, there will be newer samples by then.
    """
    # All three are asked at every sample. Code that runs only once a second is several times slower when it is needed.
    is_clean = estimator.is_clean()
    estimate = estimator.forecast(horizon)
    rank = estimator.rank(estimate, horizon)
    speed = 2 * math.pi * hz
    wanted = phase - speed * lead
    slack = min(AT_ONCE_S, reach / 2)
    wait = math.remainder(wanted - cmath.phase(estimate), 2 * math.pi) / speed
    if not (is_clean and -slack <= wait < reach - slack):
        return None
    if wait <= slack:
        wait = 0.0
    else:  # the rhythm need not keep to its usual pace meanwhile
        estimate = estimator.forecast(horizon + wait)
        correction = math.remainder(wanted - cmath.phase(estimate), 2 * math.pi) / speed
        wait = min(max(wait + correction, 0.0), LONGEST_WAIT_S)
        rank = estimator.rank(estimate, horizon + wait)
    return Choice(wait, estimate, rank) if ranks[0] <= rank <= ranks[1] else None


class Controller:
    """It knows the next train's phase, and nothing else of the condition. Each `ask` is followed by its `record`."""

    def __init__(self, assignment: Assignment, ask: Callable[[Ask], None], record: Callable[[Request], None]) -> None:
        self._assignment, self._ask, self._record = assignment, ask, record
        self._lock, self._model = assignment.lock, assignment.lock.model
        self._estimator = Estimator(self._model)
        self._channels = channels_of(self._lock)
        self._stamps: deque[float] = deque(maxlen=self._estimator.memory)
        self._ages: deque[float] = deque(maxlen=_AGES_KEPT)
        self.invitation: Invitation | None = None

    def hear(self, stamps: np.ndarray, data: np.ndarray, offset: float, now: float) -> None:
        """Take in samples with their source's timestamps, which `offset` puts on this computer's clock."""
        self._estimator.push(self._channels(data))
        self._stamps.extend(stamps.tolist())
        age = now - (self._stamps[-1] + offset)
        self._ages.append(age)
        invitation, horizon = self.invitation, age + self._lock.delay
        if not invitation or now < invitation.earliest:
            return
        is_recovered = self._stamps[0] + offset - self._lock.delay >= invitation.clean_from
        if not (is_recovered and age >= -_AHEAD_S and -AT_ONCE_S <= horizon <= LONGEST_HORIZON_S - LONGEST_WAIT_S):
            return
        horizon, reach = max(horizon, 0.0), min(len(stamps) / self._model.sfreq, LONGEST_WAIT_S)
        aim = {"phase": invitation.phase, "lead": invitation.lead, "horizon": horizon, "reach": reach}
        choice = choose(self._estimator, self._model.hz, **aim, ranks=self._assignment.ranks)
        if not choice or age > min(self._ages) + STALE_S or self._has_gap():
            return
        self.invitation = None
        self._ask(Ask(invitation.number, now + choice.wait))
        self._record(
            Request(
                part=self._assignment.part,
                step=self._assignment.step,
                time=now,
                stamp=self._stamps[-1],
                wait=choice.wait,
                estimate=(choice.estimate.real, choice.estimate.imag),
                rank=choice.rank,
                **aim,
            )
        )

    def _has_gap(self) -> bool:
        interval = 1 / self._model.sfreq
        span = self._stamps[-1] - self._stamps[0]
        return abs(span - (len(self._stamps) - 1) * interval) > GAP_S + interval / 2
