"""A question as the participant answers it, with the mouse or the keys. It draws nothing."""

import math

from labctl.display.layout import Box, band
from labctl.session.events import Scene

LONGEST_ANSWER = 500
_MOST_ROWS = 6
_GAP = 0.015
_TALLEST_CHOICE = 0.11
_WIDEST_CHOICE = 1.1


class Form:
    """Choosing and giving the answer are two acts, so that a slip or a double click answers nothing."""

    def __init__(self, scene: Scene, aspect: float) -> None:
        self.choices = scene.choices
        self.question_box = band(aspect, top=0.47, bottom=0.24)
        self.answer_box = band(aspect, top=0.22, bottom=-0.29)
        self.ok_box = Box(0.0, -0.36, 0.3, 0.08)
        self.hint_box = band(aspect, top=-0.42, bottom=-0.49)
        self.choice_boxes = _grid(len(scene.choices), self.answer_box)
        self.chosen: int | None = None
        self.typed = ""
        self.is_given = False

    @property
    def answer(self) -> str | None:
        """None until there is one to give."""
        if not self.choices:
            return self.typed.strip() or None
        return None if self.chosen is None else self.choices[self.chosen]

    def click(self, x: float, y: float) -> None:
        if self.ok_box.holds(x, y):
            self.give()
        for index, box in enumerate(self.choice_boxes):
            if box.holds(x, y):
                self.chosen = index

    def move(self, *, down: int = 0, across: int = 0) -> None:
        """Choose a neighbour. The first press of any arrow takes the first choice."""
        if self.choices:
            rows = sum(box.x == self.choice_boxes[0].x for box in self.choice_boxes)
            by = down + across * (rows if rows < len(self.choices) else 1)
            self.chosen = 0 if self.chosen is None else min(max(self.chosen + by, 0), len(self.choices) - 1)

    def type(self, letters: str) -> None:
        """Among choices, letters pick the one that begins with them, so that a rating can be typed."""
        if not letters.isprintable():
            return
        self.typed = (self.typed + letters)[:LONGEST_ANSWER]
        if self.choices and not self._choose_by_beginning():
            self.typed = letters
            self._choose_by_beginning()

    def erase(self) -> None:
        self.typed = self.typed[:-1]

    def give(self) -> None:
        self.is_given = self.answer is not None

    def _choose_by_beginning(self) -> bool:
        fitting = [one for one in self.choices if one.casefold().startswith(self.typed.casefold())]
        if fitting:
            self.chosen = self.choices.index(min(fitting, key=len))
        return bool(fitting)


def _grid(count: int, area: Box) -> list[Box]:
    """Return a box for each choice, down one column and then the next."""
    if not count:
        return []
    columns = math.ceil(math.sqrt(count / 3)) if count > _MOST_ROWS else 1
    rows = math.ceil(count / columns)
    width, height = min(area.width / columns, _WIDEST_CHOICE), min(area.height / rows, _TALLEST_CHOICE)
    left, top = area.x - width * (columns - 1) / 2, area.y + (area.height - height) / 2
    places = (divmod(index, rows) for index in range(count))
    return [Box(left + column * width, top - row * height, width - _GAP, height - _GAP) for column, row in places]
