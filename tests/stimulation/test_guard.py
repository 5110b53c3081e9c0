import errno
import json
from unittest import mock

import pytest

from guard_room import HEAD, Room
from helpers import NO_RAMP, ROOT
from labctl.config.loading import parse_settings
from labctl.config.rig import Rig
from labctl.io.pipes import Beat
from labctl.runner.experiment import Experiment
from labctl.stimulation import limits
from labctl.stimulation import requests as say


@pytest.fixture
def room(tmp_path):
    return Room(tmp_path)


def test_a_block_runs_once(room):
    assert room.start().seconds == 60
    (stopped,) = room.wait(61)
    assert (stopped.cause, stopped.confirmed, stopped.delivered) == ("finished", True, 60)
    assert room.start().cause == "exhausted"
    room.wait(2)
    assert not any(room.trace)


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        ([say.Start(step=1)], "not armed"),
        ([say.Arm(step=2, by="operator"), say.Start(step=1)], "not armed"),
        ([say.Arm(step=1, by="simulator"), say.Start(step=1)], "Only the operator"),
        ([say.Prepare(step=0), say.Arm(step=0, by="operator"), say.Start(step=0)], "not stimulated"),
    ],
)
def test_no_current_without_the_operators_arming(room, requests, cause):
    _, refusal = room.send(say.Prepare(step=1), *requests)
    room.wait(3)
    assert cause in refusal.detail
    assert not any(room.trace)


def test_arming_expires_and_stop_disarms(room):
    room.send(say.Prepare(step=1), say.Arm(step=1, by="operator"))
    assert [reply.cause for reply in room.wait(31)] == ["expired"]
    assert room.send(say.Start(step=1)) == []
    room.send(say.Prepare(step=1), say.Arm(step=1, by="operator"))
    room.guard.stop("stop")
    assert room.send(say.Arm(step=1, by="operator"), say.Start(step=1)) == []
    assert room.study.register().person("P").doses == {}


def test_silence_from_the_runner_ends_the_current(room):
    room.start()
    room.wait(10)
    assert [reply.cause for reply in room.wait(3, beat=False)] == ["silence"]
    assert room.trace[0] > 0.99 and not any(room.trace[15:])


@pytest.mark.parametrize("sham", [None, "none", "{frequency: 70 Hz, amplitude: 1 mApp, fade: true}"])
@pytest.mark.parametrize("when", [2, 7, 30, 54.5, 58])
def test_a_halt_never_raises_the_amplitude_and_takes_as_long_in_either_condition(tmp_path, sham, when):
    head = HEAD.replace("{frequency: 85 Hz, amplitude: 1 uApp}", sham) if sham else HEAD
    outcomes = []
    for first in ("real", "sham"):
        room = Room(tmp_path / first, head=head, first=first)
        room.start()
        room.wait(when)
        before = room.world.current().size
        outcomes.append(room.send(say.Halt()) + room.wait(12))
        assert max(room.trace) <= before and room.trace == sorted(room.trace, reverse=True)
        assert (room.trace[20] > 0.5) == (first == "real" and when in (7, 30))
    assert outcomes[0] == outcomes[1]


def test_after_a_pause_only_the_remainder_is_offered(room):
    room.start()
    room.wait(20)
    (stopped,) = room.send(say.Halt()) + room.wait(10)
    assert stopped.delivered == pytest.approx(25, abs=0.11)
    assert room.start().seconds == pytest.approx(60 - stopped.delivered)


def test_the_intent_is_on_disk_first_or_no_current_flows(room):
    room.send(say.Prepare(step=1), say.Arm(step=1, by="operator"))
    with mock.patch("labctl.store.copies.write_durably", side_effect=OSError(errno.ENOSPC, "No space left")):
        (refusal,) = room.send(say.Start(step=1))
    assert "written down" in refusal.detail and "cable" not in refusal.detail
    room.wait(2)
    assert not any(room.trace)


def test_a_stop_while_the_intent_is_being_written_keeps_the_current_off(room):
    room.replace_guard(stop_pressed=lambda: True)
    assert room.start().cause == "stop"
    assert (len(room.world.cable.device.output(room.clock.now() + 1)), room.counted()) == (0, 0)


@pytest.mark.parametrize(("part", "jump", "counted"), [(2, 0, 20), (2, -3600, 60), (2, 5, 60), (1, 5, 20)])
def test_a_new_guard_stops_the_device_and_counts_doubt_against_the_limits(tmp_path, part, jump, counted):
    room = Room(tmp_path, head=NO_RAMP, driver="keysight33250a")
    room.start()
    room.clock.sleep(20)
    room.clock.epoch += jump
    assert (room.counted(), room.world.current().size) == (60, 1)
    assert room.replace_guard(part).at_most == room.counted() == pytest.approx(counted)
    assert room.world.current().size == 0


@pytest.mark.parametrize("jump", [2, -2, 86400])
def test_a_step_of_the_wall_clock_changes_no_dose(room, jump):
    room.start()
    room.wait(20)
    room.clock.epoch += jump
    (stopped,) = room.send(say.Halt()) + room.wait(10)
    assert stopped.delivered == stopped.at_most == pytest.approx(25, abs=0.11)
    assert room.start().seconds == pytest.approx(35, abs=0.11)


@pytest.mark.parametrize("frozen_for", [2, 100])
def test_a_guard_that_stood_still_does_not_start_again_and_counts_only_what_the_lease_gave(room, frozen_for):
    room.start()
    room.wait(3)
    room.clock.sleep(frozen_for)
    (stopped,) = room.wait(8)
    assert stopped.cause == "silence" and not any(room.trace)
    flowed = sum(playback.length * playback.period for playback in room.world.cable.device._playbacks)
    assert flowed - 1.5 < stopped.delivered <= flowed <= stopped.at_most < flowed + 0.5


@pytest.mark.parametrize(("driver", "at_most"), [("waveplayer", 11.5), ("keysight33250a", 40)])
def test_time_for_which_the_computer_slept_counts_as_the_device_spent_it(tmp_path, driver, at_most):
    room = Room(tmp_path, head=NO_RAMP, driver=driver)
    room.start()
    room.wait(10)
    room.clock.suspended += 30
    (stopped,) = room.wait(1)
    assert "suspended" in stopped.detail
    assert (stopped.delivered, stopped.at_most) == pytest.approx((10, at_most), abs=0.31)


@pytest.mark.parametrize("driver", ["waveplayer", "keysight33250a"])
@pytest.mark.parametrize("fault", ["port-lost", "device-hang"])
def test_the_device_is_checked_while_a_block_waits_to_be_armed(tmp_path, driver, fault):
    room = Room(tmp_path, head=NO_RAMP, driver=driver)
    room.send(say.Prepare(step=1))
    assert room.wait(5) == []
    room.world.cable.fail(fault, room.clock.now())
    assert [(reply.cause, reply.confirmed) for reply in room.wait(0.4)] == [("fault", False)]


def test_a_voltage_that_is_held_while_a_block_waits_is_cleared(room):
    room.send(say.Prepare(step=1))
    room.world.cable.device.receive(b"!\x01\0\0", room.clock.now())
    room.wait(1)
    assert room.trace[0] == 20 and not any(room.trace[3:])


def test_an_unconfirmed_stop_is_said_and_retried_and_blocks_more_current(room):
    room.start()
    room.wait(10)
    room.world.cable.fail("port-lost", room.clock.now())
    (stopped,) = room.wait(5)
    assert (stopped.confirmed, stopped.delivered, stopped.at_most) == (False, pytest.approx(10, abs=0.31), 60)
    assert "not been confirmed" in room.start(2).detail
    room.world.cable.fail("port-back", room.clock.now())
    assert [reply.confirmed for reply in room.wait(2)] == [True]
    assert room.world.current().size == 0


def test_the_daily_limit_holds_across_sessions_and_counts_sham(tmp_path):
    limit = ("daily_duration: 40 min", "daily_duration: 150 s")
    morning = Room(tmp_path, first="sham", rig=limit)
    for step in (1, 2):
        morning.start(step)
        morning.wait(61)
    evening = Room(tmp_path, head=HEAD.replace("name: test", "name: later"), rig=limit)
    assert "2:00 of stimulation today" in evening.start().detail
    evening.clock.epoch -= 5 * 86400
    assert evening.start().cause == "refused"
    evening.clock.epoch += 7 * 86400
    assert isinstance(evening.start(), say.Started)


def test_a_torn_line_in_the_register_loses_no_dose(room):
    room.start()
    room.wait(61)
    for copy in (room.study.own_copy, room.study.sealed_copy, room.study.computer_copy):
        copy.path.write_bytes(copy.path.read_bytes()[:-9])
    room.replace_guard()
    room.start(2)
    assert [room.counted(step) for step in (1, 2)] == [60, 60]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (("amplitude: 2 mApp", "amplitude: 0.9 mApp"), "passes the rig's limit of 0.9 mApp"),
        (("0.5 mApeak/cm2", "0.15 mApeak/cm2"), "current density"),
        (("1-150 Hz", "1-80 Hz"), "sham frequency"),
        (("block_duration: 20 min", "block_duration: 59 s"), "A block of 1:00"),
        (("daily_duration: 40 min", "daily_duration: 119 s"), "add up to 2:00"),
        (("  gain: 2 mA/V", ""), "no calibration"),
        (("  port: socket://127.0.0.1:1", "  port: COM3"), "calibration is of"),
        (("hardware 1", "hardware 2"), "but the device is"),
        (("  gain: 2 mA/V", "  gain: 4 mA/V"), "its smallest is 1.22 uApp"),
        (("  gain: 2 mA/V", "  gain: 0.4 mA/V"), "'stimulator.expected_gain' is 2 mA/V"),
    ],
)
def test_the_guard_itself_refuses_alike_for_real_and_sham(tmp_path, change, reason):
    real, sham = (Room(tmp_path / first, first=first, rig=change).start() for first in ("real", "sham"))
    assert real == sham
    assert reason in real.detail


def test_a_device_that_cannot_is_refused_with_the_ways_out(tmp_path):
    room = Room(tmp_path, driver="keysight33250a")
    ramp, amplitude = limits.objections(room.experiment.protocol, room.rig)
    assert "cannot ramp" in ramp and "'ramp: 0 s'" in ramp
    assert "smallest is 4 uApp" in amplitude and "'sham: none'" in amplitude


def test_a_stored_program_must_be_the_protocols():
    text = (ROOT / "protocols/rigs/manual.yaml").read_text()
    text += "calibration: {wiring: manual, device: x, date: 2027-01-01, amplitude: 0.5 mApp, duration: 20 min}"
    reasons = limits.objections(
        Experiment.load(ROOT / "protocols/day2.yaml").protocol, parse_settings(text.encode(), Rig, "")
    )
    assert "gave 0.5 mApp" in reasons[0] and "lasts 1200 s" in reasons[1]


def test_true_settings_and_device_errors_go_only_to_the_sealed_log(tmp_path):
    room = Room(tmp_path, first="sham")
    room.start()
    room.world.cable.fail("reply-garbled", room.clock.now())
    (stopped,) = room.wait(1)
    assert "answered b" not in stopped.detail and "answered b" in room.sealed_log
    (noted,) = [
        entry["details"] for entry in map(json.loads, room.sealed_log.split("\n")[1:]) if entry["what"] == "prescribed"
    ]
    assert (noted["condition"], noted["requested_ma_pp"]) == ("sham", 0.001)
    assert noted["achievable_ma_pp"] == pytest.approx(0.00061, abs=1e-5)


def test_a_device_that_hangs_just_before_the_end_is_a_fault_and_no_planned_finish(room):
    room.start()
    assert room.wait(59.9) == []
    room.world.cable.fail("device-hang", room.clock.now())
    room.clock.sleep(0.11)
    (stopped,) = room.send(Beat()) + room.guard.poll()
    assert (stopped.cause, stopped.confirmed) == ("fault", False)
