"""The keys and mouse buttons in the participant's window."""

from collections.abc import Callable
from typing import Any

from pyglet.window import key, mouse

from labctl.display.form import Form

_ARROWS = {key.UP: {"down": -1}, key.DOWN: {"down": 1}, key.LEFT: {"across": -1}, key.RIGHT: {"across": 1}}


class Controls:
    """They fill in the `form`, while there is one. Escape is always STOP, since this window may have the keyboard."""

    def __init__(self, handle: Any, stop: Callable[[], None]) -> None:
        self._handle, self._stop = handle, stop
        self.form: Form | None = None
        handle.on_key_press = self._key_pressed
        handle.on_text = self._typed
        handle.on_text_motion = self._moved
        handle.on_mouse_press = self._clicked
        handle.on_close = lambda: True

    def _key_pressed(self, symbol: int, modifiers: int) -> bool:
        if symbol == key.ESCAPE:
            self._stop()
        elif self.form and symbol in (key.ENTER, key.NUM_ENTER):
            self.form.give()
        elif self.form and symbol in _ARROWS:
            self.form.move(**_ARROWS[symbol])
        return True

    def _typed(self, letters: str) -> None:
        if self.form:
            self.form.type(letters)

    def _moved(self, motion: int) -> None:
        """Unlike a key's press, this repeats while the key is held."""
        if self.form and motion == key.MOTION_BACKSPACE:
            self.form.erase()

    def _clicked(self, x: int, y: int, button: int, modifiers: int) -> None:
        width, height = self._handle.width, self._handle.height
        if self.form and button == mouse.LEFT:
            self.form.click((x - width / 2) / height, y / height - 0.5)
