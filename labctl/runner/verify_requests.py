"""Derive each of the controller's requests again from the recording. What it says tells no phase."""

import cmath
import math

from labctl.archive.requests import estimators_at, lock_of, locked_events, request_for, requests_of
from labctl.archive.samples import SampleReader
from labctl.archive.sessions import Part, RecordedSession
from labctl.errors import InputError
from labctl.phase.controller import choose
from labctl.session.events import CurrentOff
from labctl.streams import xdf

TOLERANCE = 1e-6


def verify_requests(session: RecordedSession, part: Part) -> int:
    """Return how many were derived. Raises `InputError` at one that differs, or at a train that none asked for.

    A sealed folder from a backup may lack the last requests, and a crash may take the last samples.
    """
    rhythm = part.header.setup.protocol.rhythm
    if not rhythm:
        return 0
    lock, requests = lock_of(part), requests_of(session, part)
    if not (lock and requests):
        return 0
    unasked = [one for one in locked_events(part) if one.time < requests[-1].time and not request_for(one, requests)]
    # A controller that is killed just as it has asked has not yet written that down.
    if len(unasked) > sum(off.cause in ("controller", "opened") for off in part.messages(CurrentOff)):
        raise InputError(f"A train in step {unasked[0].step + 1} has no request in the sealed folder.")
    derived = 0
    with xdf.Reader(part.recording) as reader:
        chunks = (chunk for _, chunks in SampleReader(part, reader).entries() for chunk in chunks)
        estimators = estimators_at(lock, rhythm.stream, chunks, [request.stamp for request in requests])
        for request, (estimator, newest) in zip(requests, estimators, strict=False):
            choice = choose(
                estimator, lock.model.hz, request.phase, request.lead, request.horizon, request.reach, rhythm.ranks
            )
            derived += 1
            if not (
                choice
                and newest == request.stamp
                and math.isclose(choice.wait, request.wait, abs_tol=TOLERANCE)
                and cmath.isclose(choice.estimate, complex(*request.estimate), rel_tol=TOLERANCE)
            ):
                which = f"Request {derived} of part {part.number}, in step {request.step + 1},"
                raise InputError(f"{which} is not what the recorded samples give.")
    return derived
