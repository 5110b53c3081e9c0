"""Values over the scalp."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.image import imsave
from scipy.interpolate import RBFInterpolator

from labctl.eeg.montage import flat_positions
from labctl.report.page import png_source

MIN_CHANNELS = 4
_JITTER = 1e-4  # too little to see; places that lie exactly on one circle or line cannot be triangulated


def draw_topography(
    panel: Any, values: dict[str, float], limits: tuple[float, float], colours: str = "viridis", *, local: bool = False
) -> Any:
    """Draw a head from above, and return the image for a colour bar. None if too few channels have a place.

    With `local`, colour stays near the channels, which need not cover the head.
    """
    from mne.viz import plot_topomap

    places = flat_positions(list(values))
    if len(places) < MIN_CHANNELS:
        panel.set_axis_off()
        return None
    levels, points = [values[label] for label in places], np.array(list(places.values()))
    points += np.random.default_rng(0).normal(0, _JITTER, points.shape)
    return plot_topomap(
        levels,
        points * 0.1,
        sphere=0.1,
        axes=panel,
        vlim=limits,
        cmap=colours,
        extrapolate="local" if local else "head",
        contours=0,
        res=48,
        show=False,
    )[0]


def scalp_images(labels: Sequence[str], patterns: np.ndarray, *, size: int = 64) -> list[str]:
    """Return each row of `patterns` as a small image, red above zero and blue below. Fast enough for dozens."""
    places = flat_positions(labels)
    grid = np.stack(np.meshgrid(np.linspace(-1, 1, size), np.linspace(1, -1, size)), axis=-1).reshape(-1, 2)
    values = patterns[:, [labels.index(label) for label in places]]
    points = np.array(list(places.values()))
    maps = RBFInterpolator(points, values.T, smoothing=1e-9)(grid * np.linalg.norm(points, axis=1).max()).T
    sources = []
    for levels, peak in zip(maps, np.abs(values).max(axis=1), strict=True):
        pixels = np.where(np.hypot(*grid.T) <= 1, levels, np.nan).reshape(size, size)
        imsave(png := io.BytesIO(), pixels, vmin=-peak, vmax=peak, cmap="RdBu_r", format="png")
        sources.append(png_source(png))
    return sources
