"""The current that a session gave: by the study's register, or where that cannot say, by the journal."""

from typing import NamedTuple

from labctl.archive.sessions import RecordedSession
from labctl.store.testimony import read_testimony


class Delivered(NamedTuple):
    """One stretch, in seconds. Science goes by `at_least`, and limits by `at_most`."""

    part: int
    step: int
    at_least: float
    at_most: float


def delivered_doses(session: RecordedSession) -> list[Delivered]:
    registered = session.registered
    booked = registered[0].doses_in(session.header.session) if registered else []
    doses = []
    for part in session.parts:
        own = [dose for dose in booked if dose.intended.part == part.number]
        settled = [
            Delivered(part.number, dose.intended.step, dose.settled.at_least, dose.at_most)
            for dose in own
            if dose.settled
        ]
        closed = registered and registered[1].parts.get(part.number)
        if closed and len(settled) == len(own):
            doses += settled
            continue
        stretches = read_testimony(part).stretches
        witnessed = [Delivered(part.number, one.step, one.at_least, one.at_most) for one in stretches]
        # Only a part's last stretch can be open. If the register has lost some, they are its last too.
        doses += settled + witnessed[len(settled) :]
        unwitnessed = own[max(len(witnessed), len(settled)) :]
        doses += [Delivered(part.number, dose.intended.step, 0.0, dose.at_most) for dose in unwitnessed]
    return doses
