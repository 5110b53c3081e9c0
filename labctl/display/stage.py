"""Draws the scenes with PsychoPy."""

import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np
from psychopy import logging, monitors, visual

from labctl.display.messages import DisplayConfig
from labctl.display.reach import ReachRoom
from labctl.session.events import Scene
from labctl.tasks.reach.scenes import IN_THE_ROOM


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
        window.mouseVisible = not (settings.fullscreen or config.mouse)
        self.room = ReachRoom(window, config)
        self._cross = visual.ShapeStim(window, vertices="cross", size=0.05, fillColor="white", lineWidth=0)
        self._bar = visual.Rect(window, width=0.7, height=0.07, fillColor="red", lineWidth=0)
        self._gauge = visual.Rect(window, width=0.13, height=0.61, fillColor=(-0.75, -0.75, -0.75), lineWidth=0)
        self._level = visual.Rect(window, width=0.12, lineWidth=0)
        corner = (0.04 - window.aspect / 2, 0.04 - 0.5)
        self._patches = [
            visual.Rect(window, size=0.08, pos=corner, fillColor=c, lineWidth=0) for c in ("black", "white")
        ]
        self._text = lru_cache(maxsize=128)(self._make_text)

    def draw(self, scene: Scene, hand: np.ndarray | None, *, patch_lit: bool = False) -> None:
        if scene.kind in IN_THE_ROOM:
            self.room.draw(scene, hand)
        elif scene.kind == "fixation":
            self._cross.draw()
        elif scene.kind == "failure":
            self._bar.draw()
        elif scene.level is not None:
            self._draw_level(scene.level, frozen=scene.frozen)
        if scene.kind == "score" and scene.text.isdecimal():  # digit by digit, since a new text takes a whole frame
            for place, digit in enumerate(scene.text):
                (stimulus := self._text(digit, scene.kind)).pos = (0.13 * (place - (len(scene.text) - 1) / 2), 0)
                stimulus.draw()
        elif scene.text:
            self._text(scene.text, scene.kind).draw()
        if self._config.settings.photodiode:
            self._patches[patch_lit].draw()

    def _draw_level(self, level: float, *, frozen: bool) -> None:
        self._gauge.draw()
        self._level.height, self._level.pos = 0.6 * level, (0, -0.3 + 0.3 * level)
        self._level.fillColor = "gray" if frozen else "limegreen"
        self._level.draw()

    def _make_text(self, text: str, kind: str) -> Any:
        """Longer texts get smaller letters, so that they always fit."""
        width = 0.85 * self.window.aspect
        height = 0.2 if kind == "score" else 0.05
        while sum(len(line) * 0.6 * height // width + 1 for line in text.splitlines()) * 1.25 * height > 0.85:
            height *= 0.9
        right_to_left = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)
        return visual.TextStim(
            self.window,
            text,
            font=self._config.settings.font,
            height=height,
            pos=(0, 0.43 if kind in ("explore", "feedback") else 0),
            wrapWidth=width,
            languageStyle="Arabic" if right_to_left else "LTR",
        )
