"""What a session's controller asked for, and the samples that it had. The requests tell the conditions."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from labctl.archive.samples import Chunk
from labctl.archive.sessions import Part, RecordedSession
from labctl.io.files import read_lines
from labctl.phase.controller import channels_of
from labctl.phase.estimator import Estimator
from labctl.phase.messages import Lock, Request
from labctl.session import events
from labctl.stimulation.requests import STALE_S, Prepare


def requests_of(session: RecordedSession, part: Part) -> list[Request]:
    """They lie in the study's sealed folder, so a session that was copied out of it has none."""
    logged = read_lines(session.study.sealed.requests(part.header.session), Request)
    return [request for request in logged if request.part == part.number]


def lock_of(part: Part) -> Lock | None:
    """A part has one estimator, since its rest comes before all stimulation."""
    return next((prepare.lock for prepare in part.messages(Prepare) if prepare.lock), None)


def locked_events(part: Part) -> list[events.Train]:
    steps = part.header.setup.protocol.steps
    return [train for train in part.messages(events.Train) if steps[train.step].is_locked]


def request_for(train: events.Train, requests: list[Request]) -> Request | None:
    before = bisect_right(requests, train.time, key=lambda request: request.time)
    last = requests[before - 1] if before else None
    return last if last and last.step == train.step and train.time - last.time - last.wait < STALE_S else None


def estimators_at(
    lock: Lock, stream: str, chunks: Iterable[Chunk], ends: list[float]
) -> Iterator[tuple[Estimator, float]]:
    """For each of these times in turn, yield an estimator that has had the samples up to it, and the last one's time.

    It stops early if the samples do.
    """
    estimator, channels, waiting, newest = Estimator(lock.model), channels_of(lock), deque(ends), -math.inf
    for name, times, data in chunks:
        while name == stream and waiting and len(times):
            later = np.flatnonzero(times > waiting[0])
            count = int(later[0]) if len(later) else len(times)
            if count:
                estimator.push(channels(data[:count]))
                newest = float(times[count - 1])
            times, data = times[count:], data[count:]
            if len(later):
                waiting.popleft()
                yield estimator, newest
