"""Draws the scenes with PsychoPy."""

import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np
from psychopy import logging, monitors, visual
from psychopy.tools import gltools, viewtools
from pyglet import gl

from labctl.display.brief import DisplayBrief
from labctl.session.events import Scene

WHITE, YELLOW, GREEN = (1.0, 1.0, 1.0), (1.0, 0.85, 0.1), (0.15, 0.9, 0.25)
FIELD_OF_VIEW = 38.0
_TARGET_COLOURS = {"planning": YELLOW, "go": GREEN}
_IN_THE_ROOM = ("explore", "return", "baseline", "planning", "go")
_USUAL_REACH = np.array([[-0.35, 0.0, 0.0], [0.15, 0.4, 0.4]])  # from home, until it has been measured
_TO_GL = np.array([1.0, 1.0, -1.0])
_LYING_FLAT = (-np.sqrt(0.5), 0.0, 0.0, np.sqrt(0.5))
_TILTED = (0.26, 0.0, 0.26, 0.93)
_FLOOR_M, _TILE_M = 1.6, 0.1


class Stage:
    """Positions are metres to the participant's right, up and forward."""

    def __init__(self, brief: DisplayBrief) -> None:
        logging.console.setLevel(logging.ERROR)
        self._brief, settings = brief, brief.settings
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
        window.mouseVisible = not settings.fullscreen
        self._radius = 0.7 * brief.target_radius
        stripes = _texture(np.repeat(np.arange(96)[:, None] // 8 % 2 * 0.62 + 0.38, 4, axis=1))
        self._spheres = {
            colour: visual.SphereStim(
                window, self._radius, (20, 20), ori=_TILTED, useMaterial=self._material(colour, stripes)
            )
            for colour in (WHITE, YELLOW, GREEN)
        }
        line = np.arange(32) < 1
        tiles = _texture(np.where(line[:, None] | line, 0.6, 0.34))
        self._floor = self._plane(_FLOOR_M, self._material((0.8, 0.87, 1.0), tiles, lit=False), _FLOOR_M / _TILE_M)
        distance = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, 64)] * 2))
        blot = _texture(np.zeros_like(distance), alpha=0.85 * np.clip((1 - distance) * 4, 0, 1))
        self._shadow = self._plane(2.4 * self._radius, self._material(WHITE, blot, lit=False))
        self._light = visual.LightSource(window, pos=(-0.6, 2.0, 1.2), ambientColor=(-0.5, -0.5, -0.5))
        self._cross = visual.ShapeStim(window, vertices="cross", size=0.05, fillColor="white", lineWidth=0)
        self._bar = visual.Rect(window, width=0.7, height=0.07, fillColor="red", lineWidth=0)
        corner = (0.04 - window.aspect / 2, 0.04 - 0.5)
        self._patches = [
            visual.Rect(window, size=0.08, pos=corner, fillColor=c, lineWidth=0) for c in ("black", "white")
        ]
        self._text = lru_cache(maxsize=128)(self._make_text)
        self.set_home(np.zeros(3))

    def set_home(self, home: np.ndarray) -> None:
        self._home = home
        self.frame(home + _USUAL_REACH * ((-1, 1, 1) if self._brief.left_handed else 1))

    def frame(self, corners: np.ndarray) -> None:
        """Look at a workspace from behind and above, so that all of it and its shadow are in view."""
        low, high = corners.min(axis=0), corners.max(axis=0)
        self._floor_y = low[1] = low[1] - 2.5 * self._radius
        centre, size = (low + high) / 2 * _TO_GL, float(np.linalg.norm(high - low))
        eye = centre + size * 1.5 * np.array([0.0, 0.42, 0.91])
        self._floor.pos = centre[0], self._floor_y, centre[2] - 0.2 * _FLOOR_M
        half = 0.05 * np.tan(np.radians(FIELD_OF_VIEW / 2))
        wide = half * self.window.aspect
        self._projection = viewtools.perspectiveProjectionMatrix(-wide, wide, -half, half, 0.05, 20.0, dtype=np.float32)
        self._view = viewtools.lookAt(eye, centre, dtype=np.float32)

    def draw(self, scene: Scene, hand: np.ndarray | None, *, patch_lit: bool = False) -> None:
        if scene.kind in _IN_THE_ROOM:
            spheres = [] if hand is None else [(hand, WHITE)]
            if scene.target:
                spheres.append((np.array(scene.target), _TARGET_COLOURS[scene.kind]))
            elif scene.kind == "return":
                spheres.append((self._home, GREEN))
            self._draw_room(spheres)
        elif scene.kind == "fixation":
            self._cross.draw()
        elif scene.kind == "failure":
            self._bar.draw()
        if scene.text:
            self._text(scene.text, scene.kind).draw()
        if self._brief.settings.photodiode:
            self._patches[patch_lit].draw()

    def _draw_room(self, spheres: list[tuple[np.ndarray, tuple[float, float, float]]]) -> None:
        window = self.window
        window.lights = [self._light]  # while the view is still the eye's own, so that the light stays with it
        window.projectionMatrix, window.viewMatrix = self._projection, self._view
        window.applyEyeTransform()
        self._floor.draw()
        for number, (place, _) in enumerate(spheres, 1):
            self._shadow.pos = place[0], self._floor_y + 0.001 * number, -place[2]
            self._shadow.draw()
        window.useLights = True
        for place, colour in spheres:
            self._spheres[colour].pos = place * _TO_GL
            self._spheres[colour].draw()
        window.useLights = False
        window.resetEyeTransform()

    def _material(self, colour: tuple[float, float, float], texture: Any, *, lit: bool = True) -> Any:
        rgb = tuple(2 * part - 1 for part in colour)
        shading = (
            {"diffuseColor": rgb, "ambientColor": rgb, "specularColor": (-0.4,) * 3}
            if lit
            else {"emissionColor": rgb, "diffuseColor": rgb, "ambientColor": rgb}
        )
        return visual.BlinnPhongMaterial(self.window, diffuseTexture=texture, shininess=40, **shading)

    def _plane(self, size: float, material: Any, repeats: float = 1.0) -> Any:
        return visual.PlaneStim(self.window, (size, size), ori=_LYING_FLAT, useMaterial=material, textureScale=repeats)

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
            font=self._brief.settings.font,
            height=height,
            pos=(0, 0.43 if kind == "explore" else 0),
            wrapWidth=width,
            languageStyle="Arabic" if right_to_left else "LTR",
        )


def _texture(grey: np.ndarray, alpha: np.ndarray | float = 1.0) -> Any:
    pixels = (np.stack(np.broadcast_arrays(grey, grey, grey, alpha), axis=-1) * 255).astype(np.uint8)
    return gltools.createTexImage2D(
        pixels.shape[1],
        pixels.shape[0],
        dataType=gl.GL_UNSIGNED_BYTE,
        data=pixels.ctypes,
        texParams={
            gl.GL_TEXTURE_MAG_FILTER: gl.GL_LINEAR,
            gl.GL_TEXTURE_MIN_FILTER: gl.GL_LINEAR_MIPMAP_LINEAR,
        },
    )
