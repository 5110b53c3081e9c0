"""The mouse's pointer in the participant's window, as the source of the tracker's stream."""

from typing import Any

from labctl.streams.mouse import MouseStream


class Pointer:
    """Outside the window it counts as standing where it left."""

    def __init__(self, window: Any, source_id: str) -> None:
        self._handle = window.winHandle
        self._stream = MouseStream(source_id, window.aspect / 2, 0.5)
        self._handle.push_handlers(on_mouse_motion=self._moved, on_mouse_drag=self._moved)

    def centre(self) -> None:
        """Put it in the middle, so that targets on all sides of home fit into the window."""
        x, y = self._handle.width // 2, self._handle.height // 2
        self._handle.set_mouse_position(x, y)
        self._moved(x, y)

    def _moved(self, x: int, y: int, *details: object) -> None:
        # The middle of the pixel, since a marker at the very origin counts as hidden.
        self._stream.move((x + 0.5) / self._handle.height, (y + 0.5) / self._handle.height)
