"""How fast a stream's samples arrive."""

from collections import deque

_OVER_S = 3.0


class Rate:
    def __init__(self) -> None:
        self._arrivals: deque[tuple[float, int]] = deque()

    def count(self, now: float, samples: int) -> None:
        """Call this at each look, also if nothing has come."""
        self._arrivals.append((now, samples))
        while self._arrivals[0][0] < now - _OVER_S:
            self._arrivals.popleft()

    @property
    def hz(self) -> float:
        (began, _), *later = self._arrivals
        return sum(samples for _, samples in later) / max(self._arrivals[-1][0] - began, 1e-3)

    def __str__(self) -> str:
        return f"{round(self.hz, -1):.0f} samples/s"
