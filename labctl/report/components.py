"""The page on which a person reviews a participant's components.

Its curves are drawn as SVG by the page itself, since 128 figures would take longer than the fit.
"""

from typing import Any

import numpy as np

from labctl.predictor.unmixing import EXCERPT_MOMENTS, EXCERPT_S, Component, Unmixing
from labctl.report.page import render
from labctl.report.topography import scalp_images

WIDTH, HEIGHT = 220, 80  # of a spectrum, in pixels
_LOWEST_HZ = 3
_TICKS_HZ = 5, 10, 20, 50, 100
_RANGE_DB = 40
_LEAST_SWING = 40  # tenths of an SD, from the middle to the top


def components_page(unmixing: Unmixing, title: str, *, command: str, where: str) -> bytes:
    """`command` is the one that reviews them, without its choices. `where` names the folder to run it in."""
    pictures = scalp_images(unmixing.labels, unmixing.mixing.T, size=96)
    highest_hz = len(unmixing.components[0].spectrum) - 1
    cards = [
        {"component": one, "picture": picture, "spectrum": _spectrum(one), "course": _course(one)}
        for one, picture in zip(unmixing.components, pictures, strict=True)
    ]
    return render(
        "components.html",
        title=title,
        unmixing=unmixing,
        cards=cards,
        command=command,
        where=where,
        width=WIDTH,
        height=HEIGHT,
        ticks={hz: round(float(_x_of(hz, highest_hz)), 1) for hz in _TICKS_HZ if hz <= highest_hz},
        range_db=_RANGE_DB,
        moments=EXCERPT_MOMENTS,
        seconds=int(EXCERPT_S),
    )


def _x_of(hz: Any, highest_hz: int) -> Any:
    """On a logarithmic axis, alpha has as much room as muscle."""
    return WIDTH * np.log(hz / _LOWEST_HZ) / np.log(highest_hz / _LOWEST_HZ)


def _spectrum(component: Component) -> str:
    freqs = np.arange(_LOWEST_HZ, len(component.spectrum))
    decibels = 10 * np.array(component.spectrum[_LOWEST_HZ:])
    return _points(_x_of(freqs, int(freqs[-1])), np.clip((decibels.max() - decibels) / _RANGE_DB, 0, 1) * HEIGHT)


def _course(component: Component) -> str:
    """Return an outline: along the highest values, and back along the lowest."""
    if not component.excerpt:
        return ""
    lows, highs = np.array(component.excerpt).T
    swing = max(np.abs(component.excerpt).max(), _LEAST_SWING)
    moments = np.arange(len(lows))
    return _points(np.r_[moments, moments[::-1]], HEIGHT / 2 * (1 - np.r_[highs, lows[::-1]] / swing))


def _points(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(f"{across:g},{down:g}" for across, down in zip(x.round(1), y.round(1), strict=True))
