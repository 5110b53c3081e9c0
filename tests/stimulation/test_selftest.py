"""The self-test and the monitor's calibration on a virtual clock, and what their results allow."""

import datetime
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import HEAD, NO_RAMP, protocol_file
from labctl.config.loading import load_settings, parse_settings
from labctl.config.protocol import Protocol
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.report.selftest import selftest_page
from labctl.runner import monitor_checks
from labctl.runner.selftest.procedure import Procedure
from labctl.stimulation.monitor.gain import MonitorReadings, require_no_offset
from labctl.stimulation.selftest.program import SelfTestPrescriber, program
from labctl.streams.monitor import monitor_column
from locked_trains import LOCKED, before, locked_block
from monitored import Devices, VirtualLoad

BLOCK = "break: {duration: 12 s, stimulation: A}"


def protocol_of(folder, *steps, head=HEAD):
    return load_settings(protocol_file(folder, *steps, head=head), Protocol)[0]


def run_selftest(devices, protocol, ask=None):
    trials = program(devices.rig, protocol)
    prescriber = SelfTestPrescriber(devices.rig.model_copy(update={"calibration": None}), trials)
    return Procedure(devices.rig, VirtualLoad(devices, prescriber), ask, lambda text: None).run(trials)


def failures(results):
    return {line.what for line in results.lines if line.passed is False}


@pytest.mark.parametrize(("driver", "head"), [("waveplayer", HEAD), ("keysight33250a", NO_RAMP)])
@pytest.mark.parametrize(
    ("flaw", "failing"),
    [
        (None, set()),
        ("gain-high", {"amplitude", "monitor"}),
        ("dc-offset", {"offset", "monitor"}),
        ("no-output", {"amplitude", "monitor", "delay", "stop time"}),
        ("wrong-frequency", {"frequency", "monitor"}),
        ("stop-ignored", {"stop time"}),
    ],
)
def test_it_passes_a_sound_rig_and_catches_each_flaw(tmp_path, driver, head, flaw, failing):
    devices = Devices(driver)
    if flaw:
        devices.fail(flaw)
    results, _ = run_selftest(devices, protocol_of(tmp_path, BLOCK, head=head))
    assert results.passed == (not flaw)
    assert failures(results) >= failing and (flaw == "wrong-frequency" or failures(results) == failing)


@settings(max_examples=8)
@given(
    hz=st.sampled_from([1, 4, 9.85, 20, 70, 140]),
    ma_pp=st.sampled_from([0.2, 1, 2]),
    ramp=st.sampled_from([0, 0.05, 0.25, 1]),
    plateau=st.sampled_from([0.02, 0.3, 3]),
)
def test_no_sound_rig_fails(tmp_path_factory, hz, ma_pp, ramp, plateau):
    wave = f"frequency: {hz} Hz, amplitude: {ma_pp} mApp"
    head = HEAD.replace("frequency: 70 Hz, amplitude: 1 mApp", wave).replace("ramp: 1 s", f"ramp: {ramp} s")
    head = head.replace("frequency: 85 Hz, amplitude: 1 uApp", f"{wave}, fade: true") if ramp * hz >= 1 else head
    step = f"break: {{duration: 60 s, stimulation: A, trains: {{every: 9 s, length: {2 * ramp + plateau + 1 / hz} s}}}}"
    results, _ = run_selftest(Devices(), protocol_of(tmp_path_factory.mktemp("protocol"), step, head=head))
    assert [line for line in results.lines if not line.passed] == []


@pytest.mark.parametrize("delay", [0.0, 0.0173, 0.0516])
def test_it_finds_a_hidden_delay_to_a_fraction_of_a_sample(delay):
    results, _ = run_selftest(Devices(delay=delay), None)
    assert results.passed and results.delay == pytest.approx(delay, abs=2e-4) and results.jitter < 1e-4


def test_it_measures_the_ramps_and_its_report_shows_names_as_text(tmp_path):
    devices, protocol = Devices(), protocol_of(tmp_path, BLOCK, head=HEAD.replace("sham:", "<b>sham$:"))
    results, recordings = run_selftest(devices, protocol)
    seconds = {line.what: float(line.measured[:-2]) for line in results.lines if line.what.startswith("ramp")}
    assert seconds == pytest.approx({"ramp up": 1.0, "ramp down": 1.0}, abs=0.06)
    page = selftest_page(devices.rig, protocol, results, recordings, devices.header, datetime.datetime(2027, 1, 5))
    assert all(text in page for text in (b"The rig passed", b"2027-01-05", b"&lt;b&gt;sham$")) and b"<b>" not in page


@pytest.mark.parametrize("driver", ["trigger", "manual"])
@pytest.mark.parametrize("sham_has_current", [False, True])
def test_a_stored_program_is_tested_by_hand(tmp_path, driver, sham_has_current):
    devices = Devices(driver)

    def operator(question):
        panel = devices.panel
        if question.startswith("Set"):
            panel.active, panel.waiting = "real" in question or sham_has_current, "trigger" in question
        elif question.startswith("Start"):
            panel.press_start(devices.clock.now())
        else:
            devices.world.cable.before_change(devices.clock.now())
            panel.reset()

    protocol = protocol_of(tmp_path, BLOCK, head=NO_RAMP.replace("ramp: 0 s", "ramp: 2 s"))
    results, _ = run_selftest(devices, protocol, operator)
    assert failures(results) == ({"amplitude", "monitor"} if sham_has_current else set())
    assert results.delay is None and results.lines[-1].passed is None


def calibrated(per_ma=900.0, noise=1.0, clipped_at=np.inf, rate=500.0):
    rng, peaks = np.random.default_rng(0), iter([0.0, 0.4, 0.8])
    sine = np.sin(2 * np.pi * 70 * np.arange(500) / 500)

    def record(seconds):
        return np.clip(per_ma * next(peaks) * sine, -clipped_at, clipped_at) + rng.normal(35, noise, 500)

    readings = MonitorReadings(Devices().rig, rate, record)
    readings.read_zero()
    for ma_pp in (0.8, 1.6):
        readings.read_current(ma_pp)
    return readings.calibration()


def test_calibration_refuses_direct_current_that_would_become_the_monitors_zero():
    assert require_no_offset(-0.015) is None
    with pytest.raises(InputError, match="60 uA of direct current"):
        require_no_offset(-0.06)


def test_calibration_learns_the_monitors_gain_and_zero():
    assert (calibrated().per_ma, calibrated().zero) == pytest.approx((900, 35), abs=0.5)


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        ({"per_ma": 0.0}, "shows no current"),
        ({"noise": 20.0}, "over its noise"),
        ({"clipped_at": 500.0}, "may be clipping"),
        ({"rate": 125.0}, "needs 210 Hz"),
    ],
)
def test_calibration_refuses_a_monitor_that_could_not_do_its_job(mistake, told):
    with pytest.raises(InputError, match=told):
        calibrated(**mistake)


@pytest.mark.parametrize(
    ("right", "wrong", "is_locked", "status", "told"),
    [
        ("", "", True, "ok", "Passed on"),
        ("selftest:\n(  .*\n)*", "", False, "warn", "no self-test"),
        ("selftest:\n(  .*\n)*", "", True, "fail", "need the loop's delay"),
        ("passed: true", "passed: false", False, "fail", "failed its self-test"),
        ("jitter: 0 ms", "jitter: 4 ms", True, "fail", "no rhythm above 10.4 Hz.*rules out gamma"),
        ("delay: .*", "delay: 120 ms", True, "fail", "delay is 120 ms"),
        ("\nmonitor: Monitor", "\nmonitor: AUX2", False, "fail", "has no calibration"),
        ("\nmonitor: Monitor", "", True, "fail", "Give the rig a 'monitor'"),
        ("; monitor Monitor", "; monitor AUX2", True, "fail", "The self-test was of"),
    ],
)
def test_preflight_says_what_the_self_test_allows(tmp_path, right, wrong, is_locked, status, told):
    rig = parse_settings(re.sub(right, wrong, Devices().text).encode(), Rig, "rig")
    steps = (before(), locked_block(10)) if is_locked else (BLOCK,)
    (check,) = monitor_checks.file_checks(protocol_of(tmp_path, *steps, head=LOCKED if is_locked else HEAD), rig)
    assert check.status == status and re.search(told, f"{check.message} {check.remedy}")


def test_the_monitor_is_found_by_its_label_in_any_case_or_by_its_number():
    devices = Devices()
    monitors = [devices.rig.monitor.model_copy(update={"channel": name}) for name in ("MONITOR", "4", "Moniter")]
    assert [monitor_column(devices.header, monitor) for monitor in monitors[:2]] == [3, 3]
    with pytest.raises(InputError, match="Did you mean 'Monitor'"):
        monitor_column(devices.header, monitors[2])
