"""Calibration on a dummy load: what to play, and what the readings mean."""

import datetime

from labctl.config.rig import Calibration, Rig
from labctl.errors import InputError
from labctl.stimulation.interface import Clock, Waveform, driver_for
from labctl.stimulation.limits import GAIN_TOLERANCE
from labctl.stimulation.prescription import Prescriber, Prescription
from labctl.stimulation.requests import Prepare

LEVELS = (0.4, 0.8)  # of the rig's amplitude limit, if the gain is as expected
PLAY_S = 120.0
FREQUENCY_HZ = 70.0
LINEAR_TOLERANCE = 0.05


def dummy_load_waveform(rig: Rig, level: int) -> Waveform:
    assert rig.limits
    volts = LEVELS[level] * rig.limits.amplitude / getattr(rig.stimulator, "expected_gain", 1.0)
    low, high = rig.limits.frequency
    return Waveform(min(max(FREQUENCY_HZ, low), high), volts, min(PLAY_S, rig.limits.block_duration), ramp=0.0)


class DummyLoadPrescriber(Prescriber):
    """Prescribes the test tones. Its steps are the indices of `LEVELS`."""

    def prescribe(self, request: Prepare, clock: Clock) -> Prescription:
        return Prescription(request.step, dummy_load_waveform(self.rig, request.step))


def measured_gain(rig: Rig, level: int, current: float) -> float:
    assert rig.stimulator
    return current / driver_for(rig.stimulator).achievable(dummy_load_waveform(rig, level))


def check_gains(rig: Rig, gains: list[float]) -> None:
    """Refuse the readings so far if they look like a mistake."""
    expected = getattr(rig.stimulator, "expected_gain", 1.0)
    if min(gains) < (1 - LINEAR_TOLERANCE) * max(gains):
        raise InputError(
            f"The two readings disagree: {gains[0]:.3g} and {gains[1]:.3g} mA/V. If the second is lower, the "
            "stimulator may be at its voltage limit: use a smaller load. Nothing was saved."
        )
    gain = max(gains)
    if abs(gain / expected - 1) > GAIN_TOLERANCE:
        likely = (
            "a peak or RMS reading given as peak-to-peak, or a 10x probe"
            if gain < expected
            else "a peak-to-peak reading given as peak, or a generator that is set for a 50 ohm load"
        )
        raise InputError(
            f"The readings give {gain:.3g} mA/V, but the rig expects {expected:g}. Look for {likely}. If this "
            "gain is meant, as with an attenuator, set 'stimulator.expected_gain'. Nothing was saved."
        )


def source_calibration(rig: Rig, device: str, gains: list[float]) -> Calibration:
    """A gain that is taken too low raises every later current, so the largest is kept."""
    return _calibration(rig, device, gain=f"{max(gains):.4g} mA/V")


def stored_calibration(rig: Rig, device: str, current: float, duration: float) -> Calibration:
    """Note what a stored program was measured to give."""
    return _calibration(rig, device, amplitude=f"{current:.4g} mApp", duration=f"{duration:g} s")


def _calibration(rig: Rig, device: str, **measured: str) -> Calibration:
    assert rig.stimulator
    known = {"wiring": rig.stimulator.wiring, "device": device, "date": datetime.date.today()}
    return Calibration.model_validate(known | measured)
