"""The self-test's report, for a lab's records and its ethics board."""

import datetime
import math
from importlib.metadata import version

import numpy as np
from matplotlib.figure import Figure

from labctl.config.protocol import Protocol
from labctl.config.rhythm import LOCKABLE_HZ
from labctl.config.rig import Rig
from labctl.report.page import COLOURS, image, literal, new_figure, render
from labctl.stimulation.interface import driver_for
from labctl.stimulation.monitor.objections import fastest_rhythm
from labctl.stimulation.selftest.results import Recording, Results
from labctl.streams.header import Header

_COLUMNS = 3


def selftest_page(
    rig: Rig,
    protocol: Protocol | None,
    results: Results,
    recordings: list[Recording],
    stream: Header,
    when: datetime.datetime,
) -> bytes:
    assert rig.stimulator
    can_lock = driver_for(rig.stimulator).can.trains
    fastest = min(fastest_rhythm(results.jitter), LOCKABLE_HZ[1]) if can_lock and results.jitter is not None else None
    return render(
        "selftest.html",
        rig=rig,
        protocol=protocol,
        results=results,
        failures=[line for line in results.lines if line.passed is False],
        when=when,
        stream=stream.name,
        simulated=bool(stream.note("simulator/token")),
        version=version("labctl"),
        fastest=fastest,
        traces=image(_traces([one for one in recordings if one.trial.kind != "timing"])),
        delays=image(_delays(results.delays)),
    )


def _traces(recordings: list[Recording]) -> Figure:
    rows = math.ceil(len(recordings) / _COLUMNS)
    figure, panels = new_figure(9.5, 1.8 * rows, _COLUMNS, rows, sharey=True)
    for panel, recording in zip(panels, recordings, strict=False):
        start, told = recording.times.starts[0], recording.times.told
        trace = recording.trace.between(start - 0.3, math.inf)
        panel.plot(trace.times - start, trace.milliamps, color=COLOURS[0], linewidth=0.6)
        if told < math.inf:
            panel.axvline(told - start, color=COLOURS[4], linestyle="--", linewidth=1)
        panel.set_title(literal(recording.trial.name), size=9)
        panel.set_xlabel("s from the start", size=8)
    for panel in panels[::_COLUMNS]:
        panel.set_ylabel("mA", size=8)
    for panel in panels[len(recordings) :]:
        panel.set_axis_off()
    return figure


def _delays(delays: list[float]) -> Figure | None:
    if not delays:
        return None
    figure, (panel,) = new_figure(9.5, 1.8)
    panel.plot(np.arange(1, len(delays) + 1), 1000 * np.array(delays), "o", color=COLOURS[0], markersize=4)
    panel.set(xlabel="start", ylabel="delay, ms", xticks=range(1, len(delays) + 1))
    panel.ticklabel_format(axis="y", useOffset=False)
    return figure
