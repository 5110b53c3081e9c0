"""Figures of a study's contrasts, and of its power."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from labctl.report.page import COLOURS, GREY, literal, new_figure


def outcome_figure(found: dict[str, Any]) -> Figure:
    """Each person's raw values by condition, beside the contrasts with their intervals."""
    conditions, unit = found["conditions"], found["outcome"]["unit"]
    figure, (values, estimates) = new_figure(9.5, 3.6, columns=2, width_ratios=(3, 2))
    people: dict[str, dict[int, float]] = {}
    for row in found["outcomes"]:
        people.setdefault(row["participant"], {})[conditions.index(row["condition"])] = row["value"]
    for own, shift in zip(people.values(), np.linspace(-0.12, 0.12, len(people)), strict=True):
        places = sorted(own)
        x, y = np.add(places, shift), [own[place] for place in places]
        values.plot(x, y, color=GREY, linewidth=0.6, alpha=0.6, zorder=1)
        values.scatter(x, y, s=16, c=[COLOURS[place % len(COLOURS)] for place in places], zorder=2)
    for place in {place for own in people.values() for place in own}:
        mean = np.mean([own[place] for own in people.values() if place in own])
        values.plot([place - 0.25, place + 0.25], [mean, mean], color="black", linewidth=1.6, zorder=3)
    values.set_xticks(range(len(conditions)), map(literal, conditions))
    values.set(xlim=(-0.5, len(conditions) - 0.5))
    values.set_ylabel(literal(", ".join(filter(None, [found["outcome"]["name"], unit]))), wrap=True, size=9)

    rows = [row for row in found["contrasts"] if not row["reason"]]
    for place, row in enumerate(rows):
        estimates.plot([row["low"], row["high"]], [place, place], color="black", linewidth=1.4)
        estimates.plot(row["estimate"], place, "o", color="black")
    estimates.axvline(0, color=GREY, linewidth=0.8)
    estimates.set_yticks(range(len(rows)), [literal(row["name"]) for row in rows])
    estimates.set(ylim=(max(len(rows), 1) - 0.5, -0.5))
    estimates.set_xlabel(", ".join(filter(None, ["estimate and 95 % interval", unit])), size=9)
    return figure


def power_figure(found: dict[str, Any]) -> Figure:
    figure, (panel,) = new_figure(6.5, 3.6)
    sizes, powers = ([row[key] for row in found["power"]] for key in ("participants", "power"))
    panel.plot(sizes, 100 * np.array(powers), "o-", color=COLOURS[0], markersize=4)
    for wanted, size in found["needed"].items():
        panel.axhline(100 * float(wanted), color=GREY, linewidth=0.6)
        if size:
            panel.annotate(
                f"{float(wanted):.0%} with {size}", (0, 100 * float(wanted)), (4, 2), textcoords="offset points", size=8
            )
    panel.set(xlabel="participants", ylabel="power, %", ylim=(0, 102), xlim=(0, None))
    panel.xaxis.get_major_locator().set_params(integer=True)
    panel.set_title(literal(f"{found['contrast']}: {found['effect_text']}"), size=10)
    return figure
