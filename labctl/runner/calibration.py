"""Walk the operator through measuring the stimulator on a dummy load. The guard owns the port here too."""

from contextlib import ExitStack, closing
from pathlib import Path

from labctl.config.loading import load_settings
from labctl.config.quantities import RESISTANCE, STEADY_VOLTAGE, SWING, TIME, Dimension
from labctl.config.rig import Calibration, Rig
from labctl.config.rig_file import save_sections
from labctl.console.words import means_stop
from labctl.errors import InputError
from labctl.runner.dummy_load import Ask, LoadGuard, Probe, guarded, require_dummy_load
from labctl.stimulation import dummy_load
from labctl.stimulation.interface import driver_for
from labctl.stimulation.measurements import note_gain
from labctl.stimulation.monitor.gain import MonitorReadings, require_no_offset


def calibrate(path: Path, ask: Ask) -> Calibration:
    """Measure the rig's stimulator, and save the result in its file. `ask` puts a question to the operator."""
    rig = load_settings(path, Rig)[0]
    if not rig.stimulator:
        raise InputError(f"{path} has no 'stimulator' to calibrate.")
    with ExitStack() as stack:
        probe = stack.enter_context(closing(Probe(rig))) if rig.monitor else None
        monitor = MonitorReadings(rig, probe.header.rate, probe.record) if probe else None
        require_dummy_load(ask, also=", and an isolated oscilloscope across the resistor")
        ohms = _quantity(ask, "The resistor's value", RESISTANCE)
        guard = stack.enter_context(guarded(dummy_load.DummyLoadPrescriber(rig)))
        if monitor:
            monitor.read_zero()
        measure = _measure_source if driver_for(rig.stimulator).can.programmable else _measure_stored_program
        calibration = measure(rig, guard, ask, ohms, monitor)
        if monitor:
            question = "No current should flow now. With the oscilloscope on DC, the steady voltage across the resistor"
            require_no_offset(1000 * _quantity(ask, question, STEADY_VOLTAGE) / ohms)
    if monitor:
        calibration = calibration.model_copy(update={"monitor": monitor.calibration()})
    # A self-test speaks for the calibration that it was made with. One that failed stands until another passes.
    failed_test = rig.selftest if rig.selftest and not rig.selftest.passed else None
    save_sections(path, calibration=calibration, selftest=failed_test)
    if calibration.gain:
        note_gain(calibration.wiring, calibration.gain, saved=True)
    return calibration


def _measure_source(rig: Rig, guard: LoadGuard, ask: Ask, ohms: float, monitor: MonitorReadings | None) -> Calibration:
    assert rig.stimulator
    gains = []
    for level in range(len(dummy_load.LEVELS)):
        with guard.playing(level):
            which = f"Level {level + 1} of {len(dummy_load.LEVELS)}" + ", higher than the last" * bool(level)
            current = _milliamps(ask, ohms, f"{which}. ")
            gains.append(dummy_load.measured_gain(rig, level, current))
            # Even if it is refused, a reading may show that the old calibration no longer holds.
            note_gain(rig.stimulator.wiring, gains[-1], saved=False)
            if monitor:
                monitor.read_current(current)
        dummy_load.check_gains(rig, gains)  # before the next level, which a wrong gain would take past the limit
    return dummy_load.source_calibration(rig, guard.device, gains)


def _measure_stored_program(
    rig: Rig, guard: LoadGuard, ask: Ask, ohms: float, monitor: MonitorReadings | None
) -> Calibration:
    ask("Select the real (not the sham) program. If it has a trigger, make it wait for that now. Press Enter")
    with guard.playing(0):
        ask("Start it, unless the trigger has. Press Enter once it has ramped up")
        current = _milliamps(ask, ohms)
        if monitor:
            monitor.read_current(current)
        seconds = _quantity(ask, "Let it finish. How long did it run, ramps included", TIME)
    return dummy_load.stored_calibration(rig, guard.device, current, seconds)


def _milliamps(ask: Ask, ohms: float, level: str = "") -> float:
    question = f"{level}Current is flowing; 'stop' gives up. The voltage across the resistor, in Vpp, Vpeak or Vrms"
    return 1000 * _quantity(ask, question, SWING) / ohms


def _quantity(ask: Ask, question: str, dimension: Dimension) -> float:
    complaint = ""
    while True:
        typed = ask(f"{complaint}{question} (such as {dimension.example})")
        if means_stop(typed):
            raise InputError("Calibration was stopped. Nothing was saved. Switch a stored program off by hand.")
        try:
            if (value := dimension.parse(typed)) or dimension.signed:
                return value
            complaint = "It must be more than zero.\n"
        except InputError as error:
            complaint = f"{error}\n"
