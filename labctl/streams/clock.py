"""The clock of a live session."""

import time

import pylsl


class LiveClock:
    """`now` is LSL's clock: steady, shared by this computer's processes, and that of every timestamp."""

    now = staticmethod(pylsl.local_clock)
    wall = staticmethod(time.time)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
