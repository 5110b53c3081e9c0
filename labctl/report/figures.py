"""The session report's figures of the rests."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from labctl.predictor.features import Features
from labctl.report.page import COLOURS, GREY, literal, new_figure
from labctl.report.topography import draw_topography


def spectra(rests: dict[str, Features], band: tuple[float, float] | None) -> Figure | None:
    if not any(rest.spectrum for rest in rests.values()):
        return None
    figure, (panel,) = new_figure(9.5, 2.8)
    for (title, rest), colour in zip(rests.items(), cycle(COLOURS)):
        panel.plot(np.arange(1, len(rest.spectrum)), rest.spectrum[1:], color=colour, linewidth=1, label=literal(title))
    if band:
        panel.axvspan(*band, color=GREY, alpha=0.15, linewidth=0)
    panel.set(xlabel="Hz", ylabel="log10 µV²/Hz")
    panel.legend(frameon=False, fontsize=8, ncols=3)
    return figure


def topographies(rests: dict[str, Features]) -> Figure | None:
    maps = {title: rest.topography for title, rest in rests.items() if rest.topography}
    if not maps:
        return None
    columns, rows = min(len(maps), 6), (len(maps) + 5) // 6
    figure, panels = new_figure(1.45 * columns + 1.1, 1.75 * rows, columns, rows)
    low, high = np.percentile([level for levels in maps.values() for level in levels.values()], (1, 100))
    images = []
    for panel, (title, levels) in zip(panels, maps.items(), strict=False):
        images.append(draw_topography(panel, levels, (low, high)))
        panel.set_title(literal(title), size=8)
    for panel in panels[len(maps) :]:
        panel.set_axis_off()
    if not any(images):
        return None
    figure.colorbar(next(filter(None, images)), ax=panels, shrink=0.8).ax.tick_params(labelsize=8)
    return figure
