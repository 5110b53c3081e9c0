"""The mouse as a planar tracker: a stream like any device's, which the participant's window sends."""

import threading
import time

from labctl.config.rig import Axes, Tracker
from labctl.streams import lsl
from labctl.streams.header import Header

VIEW_M = 0.6
"""What the window's height stands for."""
_NAME = "labctl-mouse"
_INTERVAL_S = 0.008


def header(source_id: str) -> Header:
    channels = [{"label": f"mouse_{axis}", "type": f"Position{axis}", "unit": "m"} for axis in "XY"]
    return Header.create(_NAME, "Mocap", rate=0.0, channels=channels, source_id=source_id)


def settings(source_id: str) -> Tracker:
    return Tracker(name=_NAME, source_id=source_id, axes=Axes(right="x", up="none", forward="y"))


class MouseStream:
    """Sends the pointer's last place at a steady pace, so that neither a still hand nor a late frame is a gap."""

    def __init__(self, source_id: str, x: float, y: float) -> None:
        self._outlet = lsl.open_outlet(header(source_id))
        self.move(x, y)
        threading.Thread(target=self._send, daemon=True).start()

    def move(self, x: float, y: float) -> None:
        """Take the pointer's place, in heights of the window from its bottom left corner."""
        self._place = [x * VIEW_M, y * VIEW_M]

    def _send(self) -> None:
        while True:
            self._outlet.push_sample(self._place)
            time.sleep(_INTERVAL_S)
