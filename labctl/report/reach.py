"""The reaching task's figures in a session's report."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from labctl.report.page import COLOURS, GREY, literal, new_figure
from labctl.tasks.reach.records import TrialEnded

_LEAST_ROUND = 4  # trials


def trajectories(blocks: dict[str, list[TrialEnded]]) -> Figure | None:
    if not any(trial.kinematics for trials in blocks.values() for trial in trials):
        return None
    views = [("From behind", 0, 1), ("From above", 0, 2), ("From the side", 2, 1)]
    reaches = (trial.kinematics for trials in blocks.values() for trial in trials if trial.kinematics)
    if not any(up for reach in reaches for _, up, _ in reach.path):  # a planar tracker
        views = views[1:2]
    figure, panels = new_figure(9.5, 3.1, columns=len(views))
    names = ("right", "up", "forward")
    for panel, (title, x, y) in zip(panels, views, strict=True):
        for trials, colour in zip(blocks.values(), cycle(COLOURS)):
            paths = [np.vstack([trial.kinematics.path, [np.nan] * 3]) * 100 for trial in trials if trial.kinematics]
            if paths:
                joined = np.vstack(paths)
                panel.plot(joined[:, x], joined[:, y], color=colour, linewidth=0.7, alpha=0.6)
        panel.set(title=title, xlabel=f"{names[x]}, cm", ylabel=f"{names[y]}, cm", aspect="equal")
    return figure


def by_trial(blocks: dict[str, list[TrialEnded]], scored: str) -> Figure | None:
    """`scored` names the NARJ that gave the score."""
    if not any(trial.kinematics for trials in blocks.values() for trial in trials):
        return None
    figure, (speed, narj) = new_figure(9.5, 3.8, rows=2, sharex=True)
    first = 1
    for (title, trials), colour in zip(blocks.items(), cycle(COLOURS)):
        reached = [(first + index, trial.kinematics) for index, trial in enumerate(trials) if trial.kinematics]
        places = [place for place, _ in reached]
        speed.plot(
            places, [reach.mean_speed_m_s for _, reach in reached], "o", ms=3.5, color=colour, label=literal(title)
        )
        narj.plot(places, [getattr(reach, scored) for _, reach in reached], "o", ms=3.5, color=colour)
        first += len(trials)
    speed.set(ylabel="mean speed, m/s")
    narj.set(ylabel="NARJ" if scored == "narj" else "NARJ from onset", yscale="log", xlabel="trial")
    narj.xaxis.set_major_locator(MaxNLocator(integer=True))
    narj.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    narj.yaxis.set_major_formatter("{x:g}")
    narj.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=8)
    return figure


def adaptation(blocks: dict[str, list[TrialEnded]]) -> Figure | None:
    """The hand's direction at each fixed target, beside the direction that would have hit it."""
    shown = {title: [one for one in trials if one.outcome != "void"] for title, trials in blocks.items()}
    shown = {title: trials for title, trials in shown.items() if trials and trials[0].target_angle_deg is not None}
    if not shown:
        return None
    figure, (panel,) = new_figure(9.5, 3.4)
    first = 1
    for (title, trials), colour in zip(shown.items(), cycle(COLOURS)):
        places = first + np.arange(len(trials))
        angles = np.array([trial.hand_angle_deg for trial in trials], float)
        seen = np.array([trial.cursor for trial in trials])
        panel.plot(places[seen], angles[seen], "o", ms=3, color=colour, alpha=0.5)
        panel.plot(places[~seen], angles[~seen], "o", ms=4, color=colour, markerfacecolor="none")
        panel.hlines(-trials[0].rotation_deg, places[0] - 0.5, places[-1] + 0.5, GREY, "dashed")
        # A round has each target once, so that its mean is free of each direction's own bias.
        size = max(len({trial.target_angle_deg for trial in trials}), _LEAST_ROUND)
        rounds = (places - first) // size
        measured = [(rounds == number) & ~np.isnan(angles) for number in range(rounds[-1] + 1)]
        means = np.array([(places[own].mean(), angles[own].mean()) for own in measured if own.any()]).reshape(-1, 2)
        panel.plot(*means.T, marker=".", color=colour, linewidth=2, label=literal(title))
        first += len(trials)
    panel.set(xlabel="trial", ylabel="hand angle, degrees anticlockwise")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=8)
    return figure
