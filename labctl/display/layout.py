"""Places on the participant's screen, in units of its height, from its middle."""

from typing import NamedTuple


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def holds(self, x: float, y: float) -> bool:
        return abs(x - self.x) <= self.width / 2 and abs(y - self.y) <= self.height / 2


def band(aspect: float, *, top: float, bottom: float) -> Box:
    """Return a strip across the screen, with a margin at each side."""
    return Box(0.0, (top + bottom) / 2, 0.85 * aspect, top - bottom)
