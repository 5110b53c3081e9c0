"""The page and figures of a study's analysis."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from labctl.predictor.model import Model
from labctl.predictor.spec import FeatureSpec
from labctl.report.contrasts import outcome_figure
from labctl.report.page import COLOURS, GREY, image, literal, new_figure, render
from labctl.report.topography import draw_topography


def study_page(
    found: dict[str, Any], spec: FeatureSpec, model: Model | None, maps: dict[str, dict[str, float]], snr: np.ndarray
) -> bytes:
    return render(
        "study.html",
        found=found,
        spec=spec,
        model=model,
        outcomes=image(outcome_figure(found) if found.get("outcomes") else None),
        effects=image(_effects(found["responses"]) if "responses" in found else None),
        strata=image(_strata(found["validation"]["participants"]) if found.get("validation", {}).get("n") else None),
        maps=image(_maps(maps)),
        snr=image(_snr(snr, spec) if snr.size else None),
    )


def _effects(rows: list[dict[str, Any]]) -> Figure:
    figure, (panel,) = new_figure(9.5, 3)
    rows = sorted(rows, key=lambda row: row["effect_size"])
    colours = [COLOURS[0] if row["responder"] else COLOURS[4] if row["p_value"] < 0.05 else GREY for row in rows]
    panel.bar(range(len(rows)), [row["effect_size"] for row in rows], color=colours)
    controls = [np.nan if row["control_effect_size"] is None else row["control_effect_size"] for row in rows]
    panel.plot(controls, "k.", markersize=4)
    panel.axhline(0, color="black", linewidth=0.6)
    panel.set_xticks(range(len(rows)), [literal(row["participant"]) for row in rows], rotation=90)
    panel.set(ylabel="(real − sham) / SD of sham")
    return figure


def _strata(rows: list[dict[str, Any]]) -> Figure:
    figure, (panel,) = new_figure(6, 2.8)
    for side, sign, colour in ((True, "o", COLOURS[0]), (False, "X", GREY)):
        own = [row for row in rows if row["responder"] is side and row["probability"] is not None]
        panel.plot(
            [row["probability"] for row in own], [row["effect_size"] for row in own], sign, color=colour, alpha=0.8
        )
    panel.axvline(0.5, color="black", linewidth=0.6)
    panel.set(xlabel="predicted probability of responding", ylabel="effect size", xlim=(-0.03, 1.03))
    return figure


def _maps(maps: dict[str, dict[str, float]]) -> Figure | None:
    if len(maps) < 2:
        return None
    figure, panels = new_figure(8, 2.5, columns=3)
    levels = [level for one in maps.values() for level in one.values()]
    first, second = maps.values()
    difference = {label: first[label] - second[label] for label in first if label in second}
    most = max(map(abs, difference.values()), default=0) or 1
    drawn = [
        draw_topography(panel, one, (min(levels), max(levels)))
        for panel, one in zip(panels, maps.values(), strict=False)
    ]
    drawn.append(draw_topography(panels[2], difference, (-most, most), "RdBu_r"))
    if not all(drawn):
        return None
    for panel, title in zip(panels, [*maps, "difference"], strict=True):
        panel.set_title(title, size=10)
    for picture, panel in zip(drawn[1:], panels[1:], strict=True):
        figure.colorbar(picture, ax=panel, shrink=0.8).ax.tick_params(labelsize=8)
    return figure


def _snr(ratios: np.ndarray, spec: FeatureSpec) -> Figure:
    figure, (panel,) = new_figure(9.5, 2.8)
    freqs = np.arange(1, min(ratios.shape[2] - 1, 200))
    for name, own, colour in zip(spec.channels, ratios[:, :, freqs].swapaxes(0, 1), cycle(COLOURS), strict=False):
        mean, spread = own.mean(axis=0), own.std(axis=0)
        panel.plot(freqs, mean, color=colour, label=literal(name))
        panel.fill_between(freqs, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
    panel.axvspan(*spec.band, color=GREY, alpha=0.15, linewidth=0)
    panel.axhline(0, color="black", linewidth=0.6)
    panel.set(xlabel="Hz", ylabel="dB above saline")
    panel.legend(frameon=False, fontsize=8, ncols=5)
    return figure
