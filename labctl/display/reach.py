"""Draws the reaching task's room: the cursor and its target as spheres over a floor."""

from typing import Any, NamedTuple

import numpy as np
from psychopy import visual
from psychopy.tools import gltools, viewtools
from pyglet import gl

from labctl.display.messages import DisplayConfig
from labctl.session.events import Scene
from labctl.streams import mouse
from labctl.tasks.reach.scenes import READY, cursor_place, from_home

Colour = tuple[float, float, float]
WHITE, YELLOW, GREEN, BLUE = (1.0, 1.0, 1.0), (1.0, 0.85, 0.1), (0.0, 0.62, 0.42), (0.25, 0.33, 1.0)
"""The green is darker and bluer than the yellow. A pure one would look the same to the red-blind."""
FIELD_OF_VIEW = 38.0
_TARGET_COLOURS = {"planning": YELLOW, "go": GREEN}
_AT_HOME = "return", READY
_USUAL_REACH = np.array([[-0.35, 0.0, 0.0], [0.15, 0.4, 0.4]])  # from home, until it has been measured
_TO_GL = np.array([1.0, 1.0, -1.0])
_TILTED = (0.26, 0.0, 0.26, 0.93)
# PsychoPy's lookAt distorts the picture unless these two are at right angles.
_TO_CAMERA, _CAMERA_UP = np.array([0.0, 0.42, 0.91]), np.array([0.0, 0.91, -0.42])
_FLOOR_M, _TILES = 1.6, 16
_SPHERE_SHARE = 0.7  # of the target's radius, so that two spheres overlap when it is reached
_ABOVE, _AHEAD = np.array([0.0, 1.0, 0.0]), np.array([0.0, 0.0, -1.0])
_ROUND_HOME = 1.3  # times the farthest target


class _Camera(NamedTuple):
    projection: np.ndarray
    view: np.ndarray
    floor: tuple[float, float, float]
    sees_shadows: bool


class ReachRoom:
    """Positions are metres to the participant's right, up and forward."""

    def __init__(self, window: Any, config: DisplayConfig) -> None:
        self._window, self._config = window, config
        stripes = _texture(np.repeat(np.arange(96)[:, None] // 8 % 2 * 0.62 + 0.38, 4, axis=1))
        materials = {colour: self._material(colour, stripes) for colour in (WHITE, YELLOW, GREEN, BLUE)}
        self._spheres = {
            (radius, colour): visual.SphereStim(
                window, _SPHERE_SHARE * radius, (20, 20), ori=_TILTED, useMaterial=material
            )
            for radius in config.target_radii
            for colour, material in materials.items()
        }
        self._shadows = {radius: _shadow(_SPHERE_SHARE * radius) for radius in config.target_radii}
        self._floor, self._ring = _floor(), _shape((gl.GL_LINE_LOOP, WHITE, _circle(1.0)))
        self._light = visual.LightSource(window, pos=(-0.6, 2.0, 1.2), ambientColor=(-0.3, -0.3, -0.3))
        self.set_home(np.zeros(3))

    def set_home(self, home: np.ndarray) -> None:
        self._home = home
        self._over_circle = self._from_above(self._config.circle_radius or 1.0)
        self.frame(home + _USUAL_REACH * ((-1, 1, 1) if self._config.left_handed else 1))

    def frame(self, corners: np.ndarray) -> None:
        """Look at a workspace so that all of it is in view. A view from behind would distort a plane's directions."""
        if self._config.tracker and self._config.tracker[1].planar:
            self._over_workspace = self._from_above(float(np.abs(corners - self._home).max()))
        else:
            self._over_workspace = self._from_behind(corners)

    def draw(self, scene: Scene, hand: np.ndarray | None) -> None:
        radius = scene.radius if scene.radius in self._shadows else self._config.target_radii[0]
        cursor = None if hand is None else cursor_place(scene, hand, self._home)
        spheres = [] if cursor is None else [(cursor, WHITE)]
        if scene.target:
            spheres.append((np.array(scene.target), _TARGET_COLOURS.get(scene.kind, GREEN)))
        elif scene.kind in _AT_HOME:
            spheres.append((self._home, BLUE))
        window = self._window
        camera = self._over_circle if scene.flat else self._over_workspace
        window.lights = [self._light]  # while the view is still the eye's own, so that the light stays with it
        window.projectionMatrix, window.viewMatrix = camera.projection.copy(), camera.view.copy()  # it overwrites them
        window.applyEyeTransform()
        # The floor and shadows lie behind all else, so they need no depth test, which is slow with no GPU.
        gl.glPushAttrib(gl.GL_ENABLE_BIT | gl.GL_LIGHTING_BIT)
        gl.glShadeModel(gl.GL_FLAT)
        for costly in (gl.GL_TEXTURE_2D, gl.GL_BLEND, gl.GL_LINE_SMOOTH, gl.GL_POLYGON_SMOOTH):
            gl.glDisable(costly)
        gl.glLineWidth(1.0)
        _draw_at(self._floor, camera.floor)
        for place, _ in spheres if camera.sees_shadows else ():
            on_floor = place[0], camera.floor[1] + 0.002, -place[2]
            _draw_at(self._shadows[radius], on_floor, height=place[1] - camera.floor[1])
        if scene.kind in _AT_HOME and hand is not None and cursor is None:
            _draw_at(self._ring, tuple(self._home * _TO_GL), width=from_home(scene, hand, self._home))
        gl.glPopAttrib()
        window.useLights = True
        for place, colour in spheres:
            self._spheres[radius, colour].pos = place * _TO_GL
            self._spheres[radius, colour].draw()
        window.useLights = False
        window.resetEyeTransform()

    def _from_behind(self, corners: np.ndarray) -> _Camera:
        low, high = corners.min(axis=0), corners.max(axis=0)
        low[1] -= 2.5 * _SPHERE_SHARE * self._config.target_radii[0]  # room for the shadows
        centre = (low + high) / 2 * _TO_GL
        eye = centre + 1.4 * float(np.linalg.norm(high - low)) * _TO_CAMERA
        half = 0.05 * np.tan(np.radians(FIELD_OF_VIEW / 2))
        wide = half * self._window.aspect
        return _Camera(
            projection=viewtools.perspectiveProjectionMatrix(-wide, wide, -half, half, 0.05, 20.0, dtype=np.float32),
            view=viewtools.lookAt(eye, centre, _CAMERA_UP, dtype=np.float32),
            floor=(centre[0], low[1], centre[2] - 0.2 * _FLOOR_M),
            sees_shadows=True,
        )

    def _from_above(self, farthest: float) -> _Camera:
        """With the mouse, the cursor lies where the pointer does."""
        centre, half = self._home * _TO_GL, _ROUND_HOME * farthest
        if self._config.mouse:
            half = mouse.VIEW_M / 2
            centre = np.array([half * self._window.aspect, 0, -half])
        wide = half * self._window.aspect
        return _Camera(
            projection=viewtools.orthoProjectionMatrix(-wide, wide, -half, half, 0.05, 20.0, dtype=np.float32),
            view=viewtools.lookAt(centre + 2 * _ABOVE, centre, _AHEAD, dtype=np.float32),
            floor=(centre[0], centre[1] - 0.5, centre[2]),
            sees_shadows=False,
        )

    def _material(self, colour: Colour, texture: Any) -> Any:
        rgb = tuple(2 * part - 1 for part in colour)
        return visual.BlinnPhongMaterial(self._window, rgb, (-0.4,) * 3, rgb, shininess=40, diffuseTexture=texture)


def _floor() -> int:
    """Flat colours and lines, since a texture this large takes most of a frame on a computer with no GPU."""
    edge, marks = _FLOOR_M / 2, np.linspace(-_FLOOR_M / 2, _FLOOR_M / 2, _TILES + 1)
    ground = [(-edge, 0, edge), (edge, 0, edge), (edge, 0, -edge), (-edge, 0, -edge)]
    grid = [(x, 0.001, z) for mark in marks for x, z in ((mark, -edge), (mark, edge), (-edge, mark), (edge, mark))]
    return _shape((gl.GL_QUADS, (0.27, 0.30, 0.35), ground), (gl.GL_LINES, (0.38, 0.42, 0.49), grid))


def _circle(radius: float) -> list[tuple[float, float, float]]:
    return [(radius * np.cos(angle), 0, -radius * np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 48)]


def _shadow(radius: float) -> int:
    """A dark disc, with a line of unit height that leads up to its sphere."""
    disc = _circle(radius)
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


def _draw_at(shape: int, place: tuple[float, ...], *, width: float = 1.0, height: float = 1.0) -> None:
    gl.glPushMatrix()
    gl.glTranslatef(*place)
    gl.glScalef(width, max(height, 1e-3), width)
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
