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
_TILTED = (0.26, 0.0, 0.26, 0.93)
# PsychoPy's lookAt distorts the picture unless these two are at right angles.
_TO_CAMERA, _CAMERA_UP = np.array([0.0, 0.42, 0.91]), np.array([0.0, 0.91, -0.42])
_FLOOR_M, _TILES = 1.6, 16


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
        self._floor = _floor()
        self._shadow = _shadow(self._radius)
        self._light = visual.LightSource(window, pos=(-0.6, 2.0, 1.2), ambientColor=(-0.3, -0.3, -0.3))
        self._cross = visual.ShapeStim(window, vertices="cross", size=0.05, fillColor="white", lineWidth=0)
        self._bar = visual.Rect(window, width=0.7, height=0.07, fillColor="red", lineWidth=0)
        self._gauge = visual.Rect(window, width=0.13, height=0.61, fillColor=(-0.75, -0.75, -0.75), lineWidth=0)
        self._level = visual.Rect(window, width=0.12, lineWidth=0)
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
        low[1] -= 2.5 * self._radius
        centre, size = (low + high) / 2 * _TO_GL, float(np.linalg.norm(high - low))
        eye = centre + size * 1.4 * _TO_CAMERA
        self._floor_centre = centre[0], low[1], centre[2] - 0.2 * _FLOOR_M
        half = 0.05 * np.tan(np.radians(FIELD_OF_VIEW / 2))
        wide = half * self.window.aspect
        self._projection = viewtools.perspectiveProjectionMatrix(-wide, wide, -half, half, 0.05, 20.0, dtype=np.float32)
        self._view = viewtools.lookAt(eye, centre, _CAMERA_UP, dtype=np.float32)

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
        elif scene.level is not None:
            self._draw_level(scene.level, frozen=scene.frozen)
        if scene.kind == "score" and scene.text.isdecimal():  # digit by digit, since a new text takes a whole frame
            for place, digit in enumerate(scene.text):
                (stimulus := self._text(digit, scene.kind)).pos = (0.13 * (place - (len(scene.text) - 1) / 2), 0)
                stimulus.draw()
        elif scene.text:
            self._text(scene.text, scene.kind).draw()
        if self._brief.settings.photodiode:
            self._patches[patch_lit].draw()

    def _draw_level(self, level: float, *, frozen: bool) -> None:
        self._gauge.draw()
        self._level.height, self._level.pos = 0.6 * level, (0, -0.3 + 0.3 * level)
        self._level.fillColor = "gray" if frozen else "limegreen"
        self._level.draw()

    def _draw_room(self, spheres: list[tuple[np.ndarray, tuple[float, float, float]]]) -> None:
        window = self.window
        window.lights = [self._light]  # while the view is still the eye's own, so that the light stays with it
        window.projectionMatrix, window.viewMatrix = self._projection.copy(), self._view.copy()  # it overwrites them
        window.applyEyeTransform()
        # The floor and shadows lie behind all else, so they need no depth test, which is slow with no GPU.
        gl.glPushAttrib(gl.GL_ENABLE_BIT | gl.GL_LIGHTING_BIT)
        gl.glShadeModel(gl.GL_FLAT)
        for costly in (gl.GL_TEXTURE_2D, gl.GL_BLEND, gl.GL_LINE_SMOOTH, gl.GL_POLYGON_SMOOTH):
            gl.glDisable(costly)
        gl.glLineWidth(1.0)
        _draw_at(self._floor, self._floor_centre)
        for place, _ in spheres:
            _draw_at(
                self._shadow,
                (place[0], self._floor_centre[1] + 0.002, -place[2]),
                height=place[1] - self._floor_centre[1],
            )
        gl.glPopAttrib()
        window.useLights = True
        for place, colour in spheres:
            self._spheres[colour].pos = place * _TO_GL
            self._spheres[colour].draw()
        window.useLights = False
        window.resetEyeTransform()

    def _material(self, colour: tuple[float, float, float], texture: Any) -> Any:
        rgb = tuple(2 * part - 1 for part in colour)
        return visual.BlinnPhongMaterial(self.window, rgb, (-0.4,) * 3, rgb, shininess=40, diffuseTexture=texture)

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
            pos=(0, 0.43 if kind in ("explore", "feedback") else 0),
            wrapWidth=width,
            languageStyle="Arabic" if right_to_left else "LTR",
        )


def _floor() -> int:
    """Flat colours and lines, since a texture this large takes most of a frame on a computer with no GPU."""
    edge, marks = _FLOOR_M / 2, np.linspace(-_FLOOR_M / 2, _FLOOR_M / 2, _TILES + 1)
    ground = [(-edge, 0, edge), (edge, 0, edge), (edge, 0, -edge), (-edge, 0, -edge)]
    grid = [(x, 0.001, z) for mark in marks for x, z in ((mark, -edge), (mark, edge), (-edge, mark), (edge, mark))]
    return _shape((gl.GL_QUADS, (0.27, 0.30, 0.35), ground), (gl.GL_LINES, (0.38, 0.42, 0.49), grid))


def _shadow(radius: float) -> int:
    """A dark disc, with a line of unit height that leads up to its sphere."""
    disc = [(radius * np.cos(angle), 0, -radius * np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 32)]
    return _shape((gl.GL_POLYGON, (0.04, 0.04, 0.06), disc), (gl.GL_LINES, (0.5, 0.53, 0.6), [(0, 0, 0), (0, 1, 0)]))


def _shape(*pieces: tuple[int, tuple[float, float, float], list[Any]]) -> int:
    """Compile primitives, each with its colour and vertices, into an OpenGL display list."""
    gl.glNewList(number := gl.glGenLists(1), gl.GL_COMPILE)
    for primitive, colour, vertices in pieces:
        gl.glColor3f(*colour)
        gl.glBegin(primitive)
        for vertex in vertices:
            gl.glVertex3f(*vertex)
        gl.glEnd()
    gl.glEndList()
    return int(number)


def _draw_at(shape: int, place: tuple[float, float, float], *, height: float = 1.0) -> None:
    gl.glPushMatrix()
    gl.glTranslatef(*place)
    gl.glScalef(1, max(height, 1e-3), 1)
    gl.glCallList(shape)
    gl.glPopMatrix()


def _texture(grey: np.ndarray) -> Any:
    pixels = (np.stack(np.broadcast_arrays(grey, grey, grey, 1.0), axis=-1) * 255).astype(np.uint8)
    return gltools.createTexImage2D(
        pixels.shape[1],
        pixels.shape[0],
        dataType=gl.GL_UNSIGNED_BYTE,
        data=pixels.ctypes,
        texParams={gl.GL_TEXTURE_MAG_FILTER: gl.GL_LINEAR, gl.GL_TEXTURE_MIN_FILTER: gl.GL_LINEAR_MIPMAP_LINEAR},
    )
