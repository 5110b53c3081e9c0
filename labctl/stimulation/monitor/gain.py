"""Learn how the monitor's channel reads a current, from the currents that the operator measures."""

from collections.abc import Callable

import numpy as np

from labctl.config.rig import MonitorCalibration, Rig
from labctl.errors import InputError
from labctl.stimulation.dummy_load import LINEAR_TOLERANCE, dummy_load_waveform
from labctl.stimulation.monitor.judge import FLOOR_MA_PP
from labctl.stimulation.monitor.sines import require_rate, size_of

MOST_OFFSET_MA = 0.02
_READING_S = 1.0
_CYCLES = 10  # so that the part of a cycle at the end hardly matters


def require_no_offset(milliamps: float) -> None:
    """The monitor's zero is read while nothing plays. Direct current that flowed then would be hidden for good."""
    if abs(milliamps) > MOST_OFFSET_MA:
        raise InputError(
            f"{abs(milliamps) * 1000:.0f} uA of direct current flow with nothing playing, and at most "
            f"{MOST_OFFSET_MA * 1000:g} uA may. Look for an offset in the waveform source or the stimulator, and "
            "do not use the rig until it is gone. Nothing was saved."
        )


class MonitorReadings:
    """`record` returns the channel's next so many seconds."""

    def __init__(self, rig: Rig, rate: float, record: Callable[[float], np.ndarray]) -> None:
        assert rig.monitor
        hz = dummy_load_waveform(rig, 0).frequency
        require_rate(rate, hz)
        self._wiring, self._record = rig.monitor.wiring, record
        self._seconds = max(_READING_S, _CYCLES / hz)
        self._zero = self._noise = 0.0
        self._gains: list[float] = []

    def read_zero(self) -> None:
        values = self._record(_READING_S)
        self._zero, self._noise = float(values.mean()), size_of(values)

    def read_current(self, ma_pp: float) -> None:
        self._gains.append(size_of(self._record(self._seconds)) / ma_pp)

    def calibration(self) -> MonitorCalibration:
        """A gain that is taken too high hides too much current, so the smallest is kept."""
        gain, monitor = min(self._gains), f"The monitor, {self._wiring},"
        if self._noise >= gain * FLOOR_MA_PP / 2:
            raise InputError(
                f"{monitor} shows no current, or too little over its noise to tell {FLOOR_MA_PP * 1000:g} uApp. "
                "Check its lead and 'monitor.channel', and that the stimulator's signal output is switched on. "
                "Nothing was saved."
            )
        if gain < (1 - LINEAR_TOLERANCE) * max(self._gains):
            raise InputError(
                f"{monitor} does not rise in step with the current. Check that it is the right channel. If it is, its "
                "input may be clipping: widen its range, or divide the signal. Nothing was saved."
            )
        return MonitorCalibration(wiring=self._wiring, per_ma=float(f"{gain:.5g}"), zero=float(f"{self._zero:.7g}"))
