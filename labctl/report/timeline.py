"""A session's steps, current and alarms over time, with the breaks between its parts."""

import math
from collections.abc import Iterator
from itertools import pairwise

from matplotlib.figure import Figure

from labctl.archive.timeline import Leg, StepSpan
from labctl.config.quantities import clock_text
from labctl.report.page import COLOURS, GREY, literal, new_figure
from labctl.session import events

_MOST_NAMED = 45
_LONGEST_NAME = 36
_TICKS_S = 1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600
_DAY_S = 86_400


def gap_text(seconds: float) -> str:
    """Return how long a session lay between two parts."""
    if seconds >= 2 * _DAY_S:
        return f"{seconds / _DAY_S:.0f} days"
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.0f} s"


def timeline(legs: list[Leg], spans: list[StepSpan]) -> Figure:
    """Each step has a row. The clock stands still between parts, so a line there says for how long."""
    names = {span.number: span.caption for span in spans}
    rows = {number: row for row, number in enumerate(names)}
    total = max(legs[-1].stop if legs else 0.0, 1.0)
    figure, (panel,) = new_figure(9.5, 1.3 + 0.2 * min(len(rows), _MOST_NAMED))

    def draw(row: int, start: float, stop: float, colour: str, label: str, height: float = 0.7) -> None:
        panel.barh(row, max(stop - start, total / 500), height, start, color=colour, label=label)

    def row_at(elapsed: float) -> int:
        return next((rows[span.number] for span in reversed(spans) if span.start <= elapsed), 0)

    for span in spans:
        is_done = span.outcome == "done"
        label = "done" if is_done else "broken off, skipped or repeated"
        draw(rows[span.number], span.start, span.stop, COLOURS[0] if is_done else GREY, label)
    for leg in legs:
        for step, start, stop in _current(leg):
            draw(rows[step + 1], start, stop, COLOURS[1], "stimulation, real or sham", height=0.4)
        for elapsed in (leg.elapsed(alarm.time) for alarm in leg.part.messages(events.Alarm)):
            panel.plot(elapsed, row_at(elapsed), "v", color=COLOURS[4], markeredgecolor="black", label="alarm")
    for order, (earlier, leg) in enumerate(pairwise(legs)):
        text = f" part {leg.part.number}, after {gap_text(leg.seconds_since(earlier))} unrecorded "
        side = "left" if leg.start < total / 2 else "right"
        panel.axvline(leg.start, color="black", linestyle="--", linewidth=1)
        panel.annotate(
            text, (leg.start, 1), (0, 2 + 10 * (order % 3)), ("data", "axes fraction"), "offset points", ha=side, size=8
        )

    named = list(names)[:: math.ceil(len(names) / _MOST_NAMED) or 1]
    panel.set_yticks([rows[number] for number in named], [literal(names[number][:_LONGEST_NAME]) for number in named])
    every = next((seconds for seconds in _TICKS_S if total / seconds <= 12), _TICKS_S[-1])
    ticks = range(0, int(total) + 1, every)
    panel.set_xticks(ticks, map(clock_text, ticks))
    panel.set(xlim=(0, 1.01 * total), ylim=(max(len(rows), 1) - 0.4, -0.6))
    panel.set_xlabel("recorded time, min:s", size=9)
    keys = {label: handle for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    return figure


def _current(leg: Leg) -> Iterator[tuple[int, float, float]]:
    """Yield each stretch's step, start and stop. After a crash, nothing is known beyond the part's end."""
    ends = [leg.elapsed(off.time) for off in leg.part.messages(events.CurrentOff)]
    for on in leg.part.messages(events.CurrentOn):
        start = leg.elapsed(on.time)
        yield on.step, start, next((end for end in ends if end >= start), leg.stop)
