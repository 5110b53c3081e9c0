"""The phases that locked trains met."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from labctl.archive.locked import LockedTrain
from labctl.report.page import COLOURS, literal

_BINS = 24
_COLUMNS = 4


def by_condition(trains: list[LockedTrain]) -> dict[str, list[LockedTrain]]:
    names = sorted({train.condition for train in trains})
    return {name: [train for train in trains if train.condition == name] for name in names}


def accuracy(trains: list[LockedTrain]) -> dict[str, Any]:
    """Return how far these trains were from the phases that they aimed at, in degrees."""
    errors = np.exp(1j * np.radians([train.met_deg - train.aimed_deg for train in trains]))
    return {
        "trains": len(trains),
        "aimed_deg": _common_aim(trains),
        "error_deg": float(np.degrees(np.abs(np.angle(errors))).mean()),
        "bias_deg": float(np.degrees(np.angle(errors.mean()))),
        "by_monitor": sum(train.timed_by == "monitor" for train in trains),
    }


def polar_plots(conditions: dict[str, list[LockedTrain]]) -> Figure | None:
    if not conditions:
        return None
    columns, rows = min(len(conditions), _COLUMNS), math.ceil(len(conditions) / _COLUMNS)
    figure = Figure((2.4 * columns, 2.6 * rows), dpi=110, layout="constrained")
    for number, (name, trains) in enumerate(conditions.items(), 1):
        panel = figure.add_subplot(rows, columns, number, projection="polar")
        width = 360 / _BINS
        counts = np.bincount([round(train.met_deg / width) % _BINS for train in trains], minlength=_BINS)
        panel.bar(np.radians(width * np.arange(_BINS)), counts, width=np.radians(width), color=COLOURS[0])
        if (aim := _common_aim(trains)) is not None:
            panel.axvline(math.radians(aim), color=COLOURS[1], linewidth=1.5)
        panel.set_xticks(np.radians([0, 90, 180, 270]), ["0°\npeak", "90°", "180°\ntrough", "270°"], size=8)
        panel.set_yticklabels([])
        panel.set_title(literal(name), size=10)
    return figure


def _common_aim(trains: list[LockedTrain]) -> float | None:
    """Return None if each had its own."""
    aims = {round(train.aimed_deg, 3) for train in trains}
    return aims.pop() if len(aims) == 1 else None
