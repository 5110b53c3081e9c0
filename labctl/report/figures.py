"""The session report's figures."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from labctl.predictor.features import Features
from labctl.report.page import COLOURS, GREY, literal, new_figure
from labctl.report.topography import draw_topography

_KIND_COLOURS = {"rest": COLOURS[0], "reach": COLOURS[3], "practice": COLOURS[5], "calibrate": COLOURS[2]}


def timeline(steps: list[dict[str, Any]], currents: list[tuple[float, float]], alarms: list[float]) -> Figure:
    """All times are seconds since the session began."""
    figure, (panel,) = new_figure(9.5, 1.7)
    scale, unit = (60, "min") if steps and steps[-1]["stop"] > 300 else (1, "s")
    total = max((step["stop"] for step in steps), default=1) or 1
    for step in steps:
        length = step["stop"] - step["start"]
        panel.barh(
            2,
            length / scale,
            left=step["start"] / scale,
            color=_KIND_COLOURS.get(step["kind"], GREY),
            edgecolor="white",
        )
        if length > total / 45:
            panel.text(
                (step["start"] + length / 2) / scale, 2, step["step"], ha="center", va="center", color="white", size=8
            )
    panel.broken_barh(
        [(start / scale, (stop - start) / scale) for start, stop in currents], (0.7, 0.6), color=COLOURS[1]
    )
    panel.plot(np.array(alarms) / scale, np.zeros(len(alarms)), "v", color=COLOURS[4])
    panel.set(yticks=[0, 1, 2], yticklabels=["alarms", "stimulation", "steps"], ylim=(-0.5, 2.5), xlabel=unit)
    return figure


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
