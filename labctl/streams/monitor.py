"""Where the monitor's channel is in its stream, and how it reads a current."""

import numpy as np

from labctl.config.rig import Monitor, Rig
from labctl.errors import InputError, matching, suggest
from labctl.messages import Record
from labctl.streams.header import Header

SLOWEST_HZ = 100.0


class MonitorLayout(Record):
    """`stream` is its name in the session. `per_ma` and `zero` are in the channel's own units."""

    stream: str
    column: int
    rate: float
    per_ma: float
    zero: float

    def milliamps(self, data: np.ndarray) -> np.ndarray:
        return (data[:, self.column].astype(float) - self.zero) / self.per_ma


def monitor_column(header: Header, monitor: Monitor) -> int:
    header.require_supported()
    if header.format == "string" or header.rate < SLOWEST_HZ:
        found = f"Stream '{header.name}' holds {header.format} at {header.rate:g} Hz."
        raise InputError(f"{found} A monitor must be numbers at {SLOWEST_HZ:g} Hz or more.")
    labels = [channel.get("label", "") for channel in header.channels]
    numbers = [str(number) for number in range(1, len(labels) + 1)]
    columns = matching(monitor.channel, labels) or matching(monitor.channel, numbers)
    if len(columns) > 1:
        raise InputError(f"Stream '{header.name}' has several channels '{monitor.channel}'. Give the number of one.")
    if not columns:
        advice = suggest(monitor.channel, filter(None, labels) if any(labels) else numbers)
        raise InputError(f"Stream '{header.name}' has no channel '{monitor.channel}' for the monitor. {advice}")
    return columns[0]


def monitor_layout(header: Header, rig: Rig, *, stream: str) -> MonitorLayout:
    """Of a rig whose monitor has been calibrated."""
    assert rig.monitor and rig.calibration and rig.calibration.monitor
    measured = rig.calibration.monitor
    column = monitor_column(header, rig.monitor)
    return MonitorLayout(stream=stream, column=column, rate=header.rate, per_ma=measured.per_ma, zero=measured.zero)
