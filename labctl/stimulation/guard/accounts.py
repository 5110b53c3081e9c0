"""What the guard writes down. A full disk must not get in the way of a stop, so none of it raises for that."""

from collections.abc import Sequence
from contextlib import suppress

from labctl.errors import InputError
from labctl.stimulation.interface import Clock
from labctl.stimulation.line import Line
from labctl.stimulation.prescription import Flow, Prescriber


class Accounts:
    def __init__(self, prescriber: Prescriber, line: Line, clock: Clock) -> None:
        self._prescriber, self._line, self._clock = prescriber, line, clock

    def book(self, flow: Flow, *, is_over: bool) -> tuple[float, float]:
        """Return the seconds that flowed at least, and at most. A dose that stays open counts in full."""
        at_least = flow.earlier + min(flow.at_least, flow.ceiling)
        if is_over:
            at_most = max(flow.earlier + flow.at_most(self._clock), at_least)
            with suppress(OSError, InputError):
                self._prescriber.settle(flow.dose, at_least=at_least, at_most=at_most)
                return at_least, at_most
        return at_least, flow.earlier + flow.ceiling

    def seal_transcript(self, earlier: Sequence[str] = ()) -> None:
        if lines := [*earlier, *self._line.transcript]:
            self.seal("traffic", lines=lines)
            self._line.transcript.clear()

    def seal(self, what: str, **details: object) -> None:
        with suppress(OSError):
            self._prescriber.seal(self._clock.wall(), what, **details)
