"""Pictures of the causal methods' results."""

import numpy as np
from matplotlib.figure import Figure

from labctl.eeg.montage import positions
from labctl.report.page import COLOURS, literal, new_figure
from labctl.report.topography import draw_topography

_MOST_BARS, _FEWEST_CHANNELS, _MOST_DOTS = 40, 8, 5000


def by_feature(values: dict[str, float], title: str) -> Figure:
    """Draw a head for each band if the features are named ``CHANNEL BAND`` or ``CHANNEL``, and otherwise bars."""
    maps: dict[str, dict[str, float]] = {}
    for name, value in values.items():
        channel, _, band = name.replace("_", " ").partition(" ")
        maps.setdefault(band, {})[channel] = value
    most, signed = max(map(abs, values.values())) or 1, min(values.values()) < 0
    if len(maps) <= 8 and all(len(positions(list(one))) == len(one) >= _FEWEST_CHANNELS for one in maps.values()):
        figure, panels = new_figure(2.1 * len(maps) + 1.2, 2.6, columns=len(maps))
        for panel, (band, one) in zip(panels, maps.items(), strict=True):
            drawn = draw_topography(panel, one, (-most * signed, most), "RdBu_r" if signed else "Reds", local=True)
            panel.set_title(literal(band), size=10)
        figure.colorbar(drawn, ax=panels, shrink=0.7).ax.tick_params(labelsize=8)
        figure.suptitle(title, size=10)
        return figure
    shown = sorted(values, key=lambda name: -abs(values[name]))[:_MOST_BARS]
    figure, (panel,) = new_figure(6, 1 + 0.22 * len(shown))
    panel.barh(range(len(shown)), [values[name] for name in shown], color=COLOURS[0])
    panel.set_yticks(range(len(shown)), [literal(name[:40]) for name in shown])
    panel.invert_yaxis()
    panel.set(xlabel=title, xlim=(-most * signed, most))
    return figure


def causes(p_values: dict[str, float]) -> Figure:
    """Draw how strongly each cause goes with the target. A feature that is no cause is given a p-value of 1."""
    strengths = {name: float(np.log10(1 / max(p_value, 1e-20))) for name, p_value in p_values.items()}
    return by_feature(strengths, "causes, by −log10 p (up to 20)")


def scatter(x: np.ndarray, y: np.ndarray, x_name: str, y_name: str) -> Figure:
    figure, (panel,) = new_figure(4.6, 4)
    step = len(x) // _MOST_DOTS + 1
    panel.plot(x[::step], y[::step], ".", color=COLOURS[0], alpha=0.5, markersize=4)
    panel.set(xlabel=literal(f"x: {x_name}"), ylabel=literal(f"y: {y_name}"))
    return figure
