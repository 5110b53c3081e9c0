"""Pictures of Granger causality: its links, and how far the replicates differ."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from labctl.causal.checks import standardised
from labctl.causal.granger.inference import Links
from labctl.causal.granger.series import Series
from labctl.report.page import COLOURS, GREY, literal, new_figure

MOST_LABELS = 40
_MOST_DOTS = 1500


def links(found: Links, names: list[str], effects: bool) -> Figure:
    """Draw one target's strongest links with their intervals, or a heat map of several targets'."""
    strength = found.strength.copy()
    roles = ("effect", "cause") if effects else ("cause", "effect")
    strength[np.arange(len(strength)), [target.series for target in found.targets]] = np.nan
    order = np.argsort(-np.nan_to_num(strength, nan=-1).max(axis=0) - 1e6 * found.discovered.any(axis=0))
    if len(strength) == 1:
        shown = order[: min(len(names) - 1, MOST_LABELS)]
        figure, (panel,) = new_figure(6, 1.2 + 0.22 * len(shown))
        colours = np.where(found.discovered[0, shown], COLOURS[0], GREY)
        places = np.arange(len(shown))
        panel.hlines(places, found.low[0, shown], found.high[0, shown], colours)
        panel.scatter(strength[0, shown], places, 18, colours)
        panel.set_yticks(places, [literal(names[index][:40]) for index in shown])
        panel.set(xlabel="strength and its 90 % interval; discoveries in blue", xlim=0, ylim=(len(shown), -1))
        panel.set_title(literal(f"{roles[0].capitalize()}s of {found.targets[0].name}"), size=10)
        return figure
    shown = np.arange(len(names)) if len(strength) > MOST_LABELS else np.sort(order[:MOST_LABELS])
    figure, (panel,) = new_figure(3.4 + 0.2 * min(len(shown), MOST_LABELS), 2.6 + 0.2 * min(len(strength), MOST_LABELS))
    figure.colorbar(panel.imshow(strength[:, shown], "Blues", vmin=0, aspect="auto"), label="strength", shrink=0.7)
    panel.plot(
        *np.nonzero(found.discovered[:, shown])[::-1], ".", color=COLOURS[1], markersize=min(6, 240 / len(shown))
    )
    if len(strength) <= MOST_LABELS:
        panel.set_xticks(range(len(shown)), [literal(names[index][:24]) for index in shown], rotation=90)
        panel.set_yticks(range(len(strength)), [literal(target.name[:24]) for target in found.targets])
    panel.set(xlabel=roles[0], ylabel=roles[1])
    panel.set_title("Dots mark discoveries", size=10)
    return figure


def by_replicate(replicates: Mapping[str, Mapping[str, np.ndarray]], series: Series) -> Figure | None:
    """Draw the continuous series' first two principal components, as they were given and once prepared."""
    if len(names := [name for name in series.names if name not in series.classes]) < 2:
        return None
    step = len(series.values) // _MOST_DOTS + 1
    continuous = [series.target(name).columns[0] for name in names]
    given = [np.column_stack([columns[name][::step] for name in names]) for columns in replicates.values()]
    given = [rows[np.isfinite(rows).all(axis=1)] for rows in given]
    prepared = [series.values[series.replicate == k][::step, continuous] for k in range(len(given))]
    figure, panels = new_figure(9, 4, columns=2)
    for panel, title, parts in zip(panels, ("As given", "Prepared"), (given, prepared), strict=True):
        scaled = standardised(np.concatenate(parts))
        variances, axes = np.linalg.eigh(scaled.T @ scaled)
        points = np.split(scaled @ axes[:, [-1, -2]], np.cumsum([len(part) for part in parts]))
        for number, name in enumerate(replicates):
            style = {"color": COLOURS[number % len(COLOURS)], "marker": "o^s+x"[number // len(COLOURS) % 5]}
            panel.plot(*points[number].T, ls="", ms=2.5, alpha=0.6, label=literal(f" {name[:20]}"), **style)
        first, second = variances[[-1, -2]] / variances.sum()
        panel.set(title=title, xlabel=f"component 1, {first:.0%}", ylabel=f"component 2, {second:.0%}")
    if len(replicates) <= MOST_LABELS:
        figure.legend(
            handles=panels[0].lines,
            loc="outside right center",
            fontsize=7,
            ncols=1 + len(replicates) // 21,
            frameon=False,
        )
    return figure
