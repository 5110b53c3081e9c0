"""What trigger boxes have in common: one raw byte sets eight lines, and nothing comes back."""

from dataclasses import dataclass

from labctl.stimulation.interface import Clock
from labctl.stimulation.line import Line

PULSE_S = 0.01


@dataclass(frozen=True)
class TriggerBox:
    """A box that `latches` holds its lines until the next byte; the others end each pulse themselves."""

    name: str
    baud: int
    latches: bool

    def pulse(self, line: Line, clock: Clock, code: int) -> None:
        """Raise the lines of `code`, and return when the next pulse can be told from this one."""
        line.send(bytes([code]))
        clock.sleep(PULSE_S)
        self.lower(line, clock)

    def lower(self, line: Line, clock: Clock) -> None:
        if self.latches:
            line.send(b"\0")
        else:
            line.discard_input()  # opens the port, which shows at least that the box is there
        clock.sleep(PULSE_S)
