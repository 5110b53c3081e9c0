"""What a fast session has in place of the guard's inlet and the controller's process."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from labctl.io.files import LineLog
from labctl.phase.controller import Controller
from labctl.phase.messages import Ask, Assignment, Invitation, Request
from labctl.streams.header import Header

CHUNK_S = 0.02
"""How often the controller gets samples, as it does from the simulator in real time."""


class FastTap:
    """`produce` has the room `offer` all that the stream has sent by now."""

    def __init__(self, header: Header, produce: Callable[[], None]) -> None:
        self.header, self._produce = header, produce
        self._chunks: list[tuple[np.ndarray, np.ndarray]] = []

    def offer(self, times: np.ndarray, data: np.ndarray) -> None:
        self._chunks.append((times, data))

    def pull(self) -> tuple[np.ndarray, np.ndarray] | None:
        self._produce()
        chunks, self._chunks = self._chunks, []
        if not chunks:
            return None
        return np.concatenate([times for times, _ in chunks]), np.concatenate([data for _, data in chunks])


class FastController:
    """`asks` has what it wants of the guard. `mishap` is what has become of it, for a rehearsal."""

    def __init__(self) -> None:
        self._controller: Controller | None = None
        self.asks: list[Ask] = []
        self.mishap: str | None = None

    @property
    def is_invited(self) -> bool:
        return bool(self._controller and self._controller.invitation)

    def hear(self, times: np.ndarray, data: np.ndarray, now: float) -> None:
        if self._controller and not self.mishap:
            self._controller.hear(times, data, 0.0, now)

    def engage(self, assignment: Assignment) -> None:
        def record(request: Request) -> None:
            with closing(LineLog(assignment.log)) as log:
                log.append(request)

        self._controller, self.mishap = Controller(assignment, self.asks.append, record), None

    def invite(self, invitation: Invitation | None) -> None:
        if self._controller:
            self._controller.invitation = invitation

    def trouble(self) -> str | None:
        return self.mishap

    def dismiss(self) -> None:
        self._controller = None
        self.asks.clear()
