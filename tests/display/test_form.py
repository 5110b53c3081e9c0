"""Answering a question on the participant's screen."""

from itertools import combinations

import pytest

from labctl.display.form import LONGEST_ANSWER, Form
from labctl.session.events import Scene


def form(*choices, aspect=16 / 9):
    return Form(Scene(kind="text", question="q", choices=choices), aspect)


@pytest.mark.parametrize("count", [1, 2, 6, 7, 11, 40, 101])
@pytest.mark.parametrize("aspect", [4 / 3, 16 / 9])
def test_each_choice_has_a_place_of_its_own_on_the_screen(count, aspect):
    asked = form(*map(str, range(count)), aspect=aspect)
    boxes = [*asked.choice_boxes, asked.ok_box]
    assert all(abs(box.x) + box.width / 2 < aspect / 2 and abs(box.y) + box.height / 2 < 0.5 for box in boxes)
    assert not any(one.holds(other.x, other.y) for one, other in combinations(boxes, 2))
    asked.click(*asked.choice_boxes[-1][:2])
    assert (asked.answer, asked.is_given) == (str(count - 1), False)
    asked.click(*asked.ok_box[:2])
    assert asked.is_given


@pytest.mark.parametrize(
    ("typed", "answer"), [("1", "1"), ("10", "10"), ("107", "7"), ("M", "mild"), ("mo", "moderate"), ("?", None)]
)
def test_a_choice_can_be_typed(typed, answer):
    asked = form("10", "1", "7", "mild", "moderate")
    for letter in typed:
        asked.type(letter)
    assert asked.answer == answer


def test_the_arrows_go_the_way_they_point():
    asked = form(*"0123456789")
    for arrow in ({"across": 1}, {"down": 1}, {"across": 1}):
        asked.move(**arrow)
    assert asked.answer == "6"


def test_nothing_is_given_before_there_is_an_answer():
    for asked in (form("no", "yes"), form()):
        asked.type(" ")
        asked.type("\r")
        asked.give()
        assert not asked.is_given
    asked.type("ü" * 2 * LONGEST_ANSWER)
    asked.erase()
    assert asked.answer == "ü" * (LONGEST_ANSWER - 2)
