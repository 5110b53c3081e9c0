"""The page on which a person reviews a participant's components."""

import numpy as np

from labctl.predictor.unmixing import Unmixing
from labctl.report.page import render
from labctl.report.topography import scalp_images


def components_page(unmixing: Unmixing, title: str) -> bytes:
    """Spectra are drawn as SVG by the page itself, since 64 figures would take longer than the fit."""
    cards = []
    for component, picture in zip(unmixing.components, scalp_images(unmixing.labels, unmixing.mixing.T), strict=True):
        levels = np.array(component.spectrum[3:])
        heights = np.clip((levels.max() - levels) / 4, 0, 1) * 60
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(np.linspace(0, 120, len(levels)), heights, strict=True))
        cards.append({"component": component, "picture": picture, "points": points})
    return render("components.html", title=title, unmixing=unmixing, cards=cards)
