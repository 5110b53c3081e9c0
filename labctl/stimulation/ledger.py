"""A participant's dose, across sessions and crashes. It counts seconds, and sham as real."""

import datetime
from pathlib import Path

from labctl.files import append_line, read_lines
from labctl.messages import Record

NIGHT_S = 12 * 3600
_CLOCKS_AGREE_S = 1.0


class Dose(Record):
    """One stretch of current. It is written before the current flows, and again once that has ended."""

    number: int
    session: str
    step: int
    wall: float
    steady: float
    planned: float
    delivered: float | None = None

    @property
    def counted(self) -> float:
        """Dose that is in doubt counts as delivered."""
        return self.planned if self.delivered is None else self.delivered


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def doses(self) -> list[Dose]:
        return list({dose.number: dose for dose in read_lines(self.path, Dose)}.values())

    def in_block(self, session: str, step: int) -> float:
        return sum(dose.counted for dose in self.doses() if (dose.session, dose.step) == (session, step))

    def today(self, session: str, wall: float) -> float:
        """Return the seconds given since midnight or in the last twelve hours.

        Doses of this `session`, and those dated in the future, count whatever the calendar says.
        """
        midnight = datetime.datetime.fromtimestamp(wall).replace(hour=0, minute=0, second=0).timestamp()
        since = min(midnight, wall - NIGHT_S)
        return sum(dose.counted for dose in self.doses() if dose.wall >= since or dose.session == session)

    def intend(self, session: str, step: int, planned: float, *, wall: float, steady: float) -> Dose:
        """Put the whole planned dose on disk. If this raises, no current may flow."""
        number = max((dose.number for dose in self.doses()), default=0) + 1
        dose = Dose(number=number, session=session, step=step, wall=wall, steady=steady, planned=planned)
        append_line(self.path, dose)
        return dose

    def settle(self, dose: Dose, delivered: float) -> None:
        append_line(self.path, dose.model_copy(update={"delivered": delivered}))

    def in_doubt(self, session: str) -> Dose | None:
        """Return the session's last dose if its end was never confirmed."""
        last = [dose for dose in self.doses() if dose.session == session][-1:]
        return next((dose for dose in last if dose.delivered is None), None)


def elapsed(dose: Dose, *, wall: float, steady: float) -> float:
    """Return the most that can have flowed by now, for a dose that another process began."""
    by_steady, by_wall = steady - dose.steady, wall - dose.wall
    trusted = by_steady >= 0 and abs(by_steady - by_wall) < _CLOCKS_AGREE_S
    return min(by_steady, dose.planned) if trusted else dose.planned
