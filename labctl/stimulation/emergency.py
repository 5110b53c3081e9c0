"""The one thing that is ever said to a stimulator without a guard: stop."""

from contextlib import suppress

from labctl.config.rig import StimulatorSettings
from labctl.stimulation.interface import Clock, driver_for
from labctl.stimulation.line import Line, claim_port


def cut_output(settings: StimulatorSettings, clock: Clock) -> None:
    """Try once, since a new guard takes a while to start. That guard stops it again, and judges the answer."""
    driver = driver_for(settings)
    if not driver.can.stop or not settings.port:
        return
    with suppress(Exception):
        claim = claim_port(settings.port)
        line = Line(settings.port, driver.serial_options(settings))
        try:
            driver(settings, line, clock).stop()
        finally:
            line.close()
            claim.release()
