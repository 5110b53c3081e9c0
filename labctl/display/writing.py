"""Words and numbers on the participant's screen."""

import unicodedata
from functools import lru_cache
from typing import Any

from psychopy import visual

from labctl.display.layout import Box

USUAL_SIZE = 0.05
_SMALLEST_SIZE = 0.008
_SHRINKING = 0.85
_LETTER_WIDTH, _LINE_HEIGHT = 0.55, 1.2  # of the size
_DIGIT_WIDTHS = {":": 0.34} | dict.fromkeys("0123456789", 0.65)


class Writer:
    """Laying out a new text takes a frame or more, so each is kept."""

    def __init__(self, window: Any, font: str) -> None:
        self._window, self._font = window, font
        self._fitted = lru_cache(maxsize=512)(self._fit)
        self._digit = lru_cache(maxsize=None)(self._lay_out)

    def write(self, text: str, box: Box, *, size: float = USUAL_SIZE, colour: str = "white") -> None:
        """A long text gets smaller letters, so that it always fits."""
        if text:
            self._fitted(text, box, size, colour).draw()

    def write_number(self, digits: str, y: float, *, size: float) -> None:
        """Digit by digit, since a number is new each time."""
        widths = [_DIGIT_WIDTHS[digit] * size for digit in digits]
        left = -sum(widths) / 2
        for digit, width in zip(digits, widths, strict=True):
            stimulus = self._digit(digit, size, 1.0, "white")
            stimulus.pos = left + width / 2, y
            stimulus.draw()
            left += width

    def _fit(self, text: str, box: Box, size: float, colour: str) -> Any:
        """Counting letters is quick. Only the laid-out text shows wide letters, and words that cannot be broken."""
        while size > _SMALLEST_SIZE and _guessed_height(text, size, box.width) > box.height:
            size *= _SHRINKING
        stimulus = self._lay_out(text, size, box.width, colour)
        while size > _SMALLEST_SIZE and self._overflows(stimulus, box):
            size *= _SHRINKING
            stimulus = self._lay_out(text, size, box.width, colour)
        stimulus.pos = box.x, box.y
        return stimulus

    def _overflows(self, stimulus: Any, box: Box) -> bool:
        width, height = (pixels / self._window.size[1] for pixels in stimulus.boundingBox)
        return bool(width > 1.02 * box.width or height > box.height)

    def _lay_out(self, text: str, size: float, width: float, colour: str) -> Any:
        right_to_left = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)
        return visual.TextStim(
            self._window,
            text,
            font=self._font,
            height=size,
            wrapWidth=width,
            color=colour,
            languageStyle="Arabic" if right_to_left else "LTR",
        )


def _guessed_height(text: str, size: float, width: float) -> float:
    lines = sum(len(line) * _LETTER_WIDTH * size // width + 1 for line in text.splitlines())
    return lines * _LINE_HEIGHT * size
