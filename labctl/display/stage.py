"""Draws the scenes with PsychoPy."""

import math

import numpy as np
from psychopy import logging, monitors, visual

from labctl.config.quantities import clock_text
from labctl.display.form import Form
from labctl.display.layout import Box, band
from labctl.display.messages import DisplayConfig
from labctl.display.reach import ReachRoom
from labctl.display.writing import Writer
from labctl.session.events import Scene
from labctl.tasks.reach.scenes import IN_THE_ROOM, READY

HINT_AFTER_S = 2.0
"""The way home needs no words, unless it takes this long."""
_SMALL, _CLOCK, _SCORE = 0.03, 0.12, 0.2
_DARK, _GREY, _SKY_BLUE = "#2b303a", "#9aa0a8", "#56b4e9"


class Stage:
    def __init__(self, config: DisplayConfig) -> None:
        logging.console.setLevel(logging.ERROR)
        self._config, settings = config, config.settings
        monitor = monitors.Monitor("labctl", width=50, distance=100, autoLog=False)
        monitor.setSizePix(settings.size)
        self.window = window = visual.Window(
            settings.size,
            fullscr=settings.fullscreen,
            screen=settings.screen - 1,
            monitor=monitor,
            color="black",
            units="height",
            title="labctl participant",
            checkTiming=False,
            autoLog=False,
        )
        self.show_pointer(False)
        self.room = ReachRoom(window, config)
        self._cross = visual.ShapeStim(window, vertices="cross", size=0.05, fillColor="white", lineWidth=0)
        self._bar = visual.Rect(window, width=0.7, height=0.07, fillColor="#e8590c", lineWidth=0)
        self._gauge = visual.Rect(window, width=0.13, height=0.61, fillColor=_DARK, lineWidth=0)
        self._panels = {colour: visual.Rect(window, fillColor=colour, lineWidth=0) for colour in (_DARK, _SKY_BLUE)}
        self._level = visual.Rect(window, width=0.12, lineWidth=0)
        corner = (0.04 - window.aspect / 2, 0.04 - 0.5)
        self._patches = [
            visual.Rect(window, size=0.08, pos=corner, fillColor=c, lineWidth=0) for c in ("black", "white")
        ]
        self._writer = Writer(window, settings.font)
        self._whole = band(window.aspect, top=0.43, bottom=-0.43)
        self._upper = band(window.aspect, top=0.43, bottom=-0.15)
        self._over_bar = band(window.aspect, top=0.25, bottom=0.06)
        self._heading = band(window.aspect, top=0.49, bottom=0.37)

    def rehearse(self) -> None:
        """Draw each kind of thing once, unseen, so that none is slow the first time."""
        texts, digits = self._config.texts, "0123456789"
        scenes = [Scene(kind="go", target=(0, 0, 0)), Scene(kind="score", text=digits)]
        scenes += [Scene(kind="failure", text=text) for text in (texts.early, texts.timeout)]
        scenes += [Scene(kind=READY, text=text) for text in (texts.wait, texts.ready, texts.home)]
        scenes += [Scene(kind="text", text=text) for text in (texts.wait, texts.paused, texts.stopped)]
        for scene in scenes:
            self.draw(scene, np.zeros(3))
        self._writer.write_number(f"{digits}:", 0, size=_CLOCK)
        self.window.clearBuffer()

    def show_pointer(self, wanted: bool) -> None:
        """It is hidden where it would lie over the task."""
        self.window.mouseVisible = wanted or not (self._config.settings.fullscreen or self._config.mouse)

    def draw(
        self,
        scene: Scene,
        hand: np.ndarray | None,
        *,
        now: float = 0.0,
        since: float = 0.0,
        form: Form | None = None,
        patch_lit: bool = False,
    ) -> None:
        """`now` is the session's time, and `since` that at which the scene appeared."""
        write = self._writer.write
        left = None if scene.until is None else max(math.ceil(scene.until - now), 0)
        if form:
            self._draw_form(scene, form)
        elif scene.kind in IN_THE_ROOM:
            self.room.draw(scene, hand)
            if scene.kind != "return" or now - since >= HINT_AFTER_S:
                write(scene.text, self._heading)
            if left:
                self._writer.write_number(str(left), 0.29, size=_CLOCK)
        elif scene.kind == "fixation":
            self._cross.draw()
            write(scene.text, self._heading)
        elif scene.kind == "failure":
            self._bar.draw()
            write(scene.text, self._over_bar)
        elif scene.kind == "score" and scene.text.isascii() and scene.text.isdecimal():
            self._writer.write_number(scene.text, 0, size=_SCORE)
        elif scene.level is not None:
            self._draw_level(scene.level, frozen=scene.frozen)
            write(scene.text, self._heading)
        elif scene.kind == "score":  # of a lab's own task
            write(scene.text, self._whole, size=_SCORE)
        elif left is not None:
            write(scene.text, self._upper)
            self._writer.write_number(clock_text(left), -0.25, size=_CLOCK)
        else:
            write(scene.text, self._whole)
        if self._config.settings.photodiode:
            self._patches[patch_lit].draw()

    def _draw_level(self, level: float, *, frozen: bool) -> None:
        self._gauge.draw()
        self._level.height, self._level.pos = 0.6 * level, (0, -0.3 + 0.3 * level)
        self._level.fillColor = "gray" if frozen else _SKY_BLUE
        self._level.draw()

    def _draw_form(self, scene: Scene, form: Form) -> None:
        texts = self._config.texts
        self._writer.write(scene.text, form.question_box)
        for index, box in enumerate(form.choice_boxes):
            self._draw_panel(form.choices[index], box, lit=index == form.chosen)
        if not form.choices:
            self._draw_panel(f"{form.typed}_", form.answer_box, lit=False)
        self._draw_panel(texts.ok, form.ok_box, lit=form.answer is not None)
        self._writer.write(texts.choose if form.choices else texts.write, form.hint_box, size=_SMALL, colour=_GREY)

    def _draw_panel(self, text: str, box: Box, *, lit: bool) -> None:
        panel = self._panels[_SKY_BLUE if lit else _DARK]
        panel.pos, panel.size = (box.x, box.y), (box.width, box.height)
        panel.draw()
        self._writer.write(text, box._replace(width=0.94 * box.width), colour="black" if lit else "white")
