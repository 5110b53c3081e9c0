"""Preflight's checks of the monitor, the self-test, and the rhythm that trains are locked to."""

from collections.abc import Iterator

import numpy as np

from labctl.config.protocol import Protocol
from labctl.config.rig import Rig
from labctl.config.roles import TRACKER
from labctl.errors import InputError
from labctl.runner.preflight import fail, ok, warn
from labctl.session.locking import rhythm_weights
from labctl.session.setup import Setup
from labctl.stimulation import limits
from labctl.stimulation.monitor import objections
from labctl.stimulation.monitor.judge import FLOOR_MA_PP, MOST_DC_MA
from labctl.stimulation.monitor.sines import require_rate, size_of
from labctl.store.journal import Check
from labctl.streams.header import Header
from labctl.streams.monitor import MonitorLayout


def file_checks(protocol: Protocol, rig: Rig) -> Iterator[Check]:
    if not (protocol.stimulated_blocks and rig.stimulator):
        return
    reasons = [*objections.monitor_objections(protocol, rig)]
    yield from (fail("self-test" if objections.is_calibrated(rig) else "monitor", reason) for reason in reasons)
    if reasons or (rig.simulator_token and not rig.monitor):
        return
    if lack := objections.lack_of_selftest(rig):
        add_monitor = "Give it a 'monitor', run 'labctl calibrate', and then 'labctl selftest'."
        yield warn("self-test", lack, objections.RUN_SELFTEST if rig.monitor else add_monitor)
    elif test := rig.selftest:
        yield ok("self-test", f"Passed on {test.date}.")


def monitor_stream(rig: Rig, headers: dict[str, Header]) -> str | None:
    """Return the session's name for the stream with the monitor, if that was found."""
    source = rig.monitor_source
    return next((name for name, header in headers.items() if source and header.matches(source)), None)


def require_fit_monitor(protocol: Protocol, monitor: MonitorLayout) -> None:
    if monitor.stream == TRACKER:
        raise InputError("The tracker's stream is never masked, so it cannot have the monitor. Use another input.")
    stimulation = protocol.stimulation if protocol.stimulated_blocks else None
    conditions = limits.at_extremes(stimulation)[1].conditions.values() if stimulation else ()
    fastest = max((condition.hz for condition in conditions if condition.amplitude), default=0.0)
    require_rate(monitor.rate, fastest)


def loop_delay(protocol: Protocol, rig: Rig, monitor: MonitorLayout | None) -> float | None:
    """Return the seconds from a command to the timestamp that the rhythm's stream gives that moment.

    The self-test's delay is mostly the amplifier's own, and so holds only for the stream that has the monitor.
    """
    rhythm, test = protocol.rhythm, rig.selftest
    if not (rhythm and monitor and test):
        return None
    if rhythm.stream != monitor.stream:
        if rhythm.stream not in rig.delays:
            unknown = f"The monitor is not in the stream '{rhythm.stream}', so its delay could not be measured."
            raise InputError(f"{unknown} State it in the rig, like 'delays: {{{rhythm.stream}: 8 ms}}'.")
        return rig.delays[rhythm.stream]
    if test.rate != monitor.rate:
        changed = f"The loop's delay was measured at {test.rate:g} Hz, and the stream now has {monitor.rate:g} Hz."
        raise InputError(f"{changed} {objections.RUN_SELFTEST}")
    return test.delay


def rhythm_checks(setup: Setup) -> Iterator[Check]:
    if not (rhythm := setup.protocol.rhythm) or setup.loop_delay is None:
        return
    try:
        rhythm_weights(rhythm, setup.layout_of(rhythm.stream), left_handed=setup.left_handed)
    except InputError as error:
        yield fail("rhythm", error)
        return
    yield ok("rhythm", f"{rhythm}, with a delay of {setup.loop_delay * 1000:.1f} ms.")


def reading_check(monitor: MonitorLayout, data: np.ndarray) -> Check:
    """Judge a few seconds in which no current should flow. Those before a stop by this preflight do not count."""
    milliamps = monitor.milliamps(data)[-round(monitor.rate) :]
    if not len(milliamps) or not np.isfinite(milliamps).all():
        return fail("monitor", "Its channel has no numbers.", "Check the amplifier and 'monitor.channel'.")
    offset, size = float(milliamps.mean()), size_of(milliamps)
    reading = f"It reads {round(offset * 1000)} uA of DC and {size * 1000:.0f} uApp"
    if abs(offset) > MOST_DC_MA or size > FLOOR_MA_PP:
        remedy = "SWITCH THE STIMULATOR OFF. If it still reads that, check its lead, and run 'labctl calibrate'."
        return fail("monitor", f"{reading}, where no current should flow.", remedy)
    return ok("monitor", f"{reading}, with no current.")
