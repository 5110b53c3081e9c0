"""One contract for every driver, over a real serial connection to its emulator; then each device's own traps."""

import itertools
import struct
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labctl import plugins
from labctl.errors import DeviceError, InputError
from labctl.runner.fast import VirtualClock
from labctl.stimulation.interface import Waveform
from labctl.stimulation.line import Line
from labctl.streams.clock import LiveClock
from labctl_sim.devices.base import Cable, VirtualPort
from labctl_sim.devices.keysight import KeysightEmulator
from labctl_sim.devices.stored import StoredStimulator, TriggerBoxEmulator
from labctl_sim.devices.waveplayer import WavePlayerEmulator
from labctl_sim.server import SerialServer
from processes import wait_for

BOXES = ["triggerbox", "mmbt-s", "biosemi"]
SOURCES = ["waveplayer", "keysight33250a"]
PLAUSIBLE = [b"\x01", b"\xe4", b"\xe4\x06\0\0\0", b"0\n", b"1\n", b"nan\n", b"1e999\n", b",\n", b"\xff" * 300]


@dataclass
class Bench:
    driver: object
    cable: Cable
    clock: object
    panel: StoredStimulator | None = None

    def current(self):
        return self.cable.device.current(self.clock.now())

    def wave(self, duration=60.0, **more):
        return Waveform(**{"frequency": 70, "volts_pp": 0.5, "duration": duration, "ramp": 0.0} | more)

    def play(self, wave):
        self.driver.identify()
        self.driver.prepare(wave)
        assert self.current().size == 0
        self.driver.start()
        if self.driver.can.starts_by_hand:
            self.panel.press_start(self.clock.now())

    def trace(self, seconds, step=0.01):
        readings = []
        for _ in range(round(seconds / step)):
            readings.append(self.current().size)
            self.clock.sleep(step)
        return np.array(readings)


def bench_for(name, *, server=None, device=None):
    panel = None if name in SOURCES else StoredStimulator(1.0, 70, 60, 0)
    options = {"driver": "trigger", "box": name, "start_line": 8} if name in BOXES else {"driver": name}
    emulators = {"waveplayer": WavePlayerEmulator, "keysight33250a": KeysightEmulator, "manual": lambda: panel}
    cable = Cable(device or emulators.get(name, lambda: TriggerBoxEmulator(name, panel))())
    kind, clock = plugins.load("drivers", options["driver"]), LiveClock() if server else VirtualClock()
    settings = kind.Settings.model_validate(
        options | ({} if name == "manual" else {"port": server.url if server else "X"})
    )
    if server:
        server.plug_in(cable)
        line = Line(settings.port, kind.serial_options(settings))
    else:
        line = Line("X", kind.serial_options(settings), lambda port, **more: VirtualPort(cable, clock, **more))
    return Bench(kind(settings, line, clock), cable, clock, panel)


@pytest.fixture(params=[*SOURCES, *BOXES, "manual"])
def virtual(request):
    return bench_for(request.param)


@pytest.fixture(params=[*SOURCES, *BOXES, "manual"])
def wired(request):
    server = SerialServer()
    bench = bench_for(request.param, server=server)
    yield bench
    bench.driver.line.close()
    server.close()


def test_current_flows_only_after_start_and_a_stop_is_true_or_refused(wired):
    wired.play(wired.wave())
    wait_for(lambda: wired.current().ma_pp > 0.99)
    assert wired.current() == pytest.approx((1, 70, 0), rel=0.01)
    if wired.driver.can.stop:
        wired.driver.check()
        wired.driver.stop()
        assert wired.current().size == 0
    else:
        with pytest.raises(DeviceError, match="by hand"):
            wired.driver.stop()


def test_the_current_ends_on_time_with_no_computer_and_never_passes_the_request(virtual):
    assert virtual.driver.can.ends_alone
    virtual.play(virtual.wave())
    trace = virtual.trace(130, step=0.05)
    assert 0.99 < trace.max() <= 1
    assert (trace > 0).sum() * 0.05 == pytest.approx(60, abs=0.1)
    assert not trace[1202:].any()


@pytest.mark.parametrize("name", SOURCES)
class TestWaveformSources:
    def test_a_new_driver_stops_what_another_left_running(self, name):
        bench = bench_for(name)
        bench.play(bench.wave())
        type(bench.driver)(bench.driver.settings, bench.driver.line, bench.clock).stop()
        assert bench.current().size == 0

    def test_silence_takes_the_same_traffic_and_gives_nothing(self, name):
        efforts = []
        for silent in (False, True):
            bench = bench_for(name)
            bench.play(bench.wave(silent=silent))
            efforts.append((len(bench.driver.line.transcript), bench.clock.now()))
        assert efforts[0] == efforts[1]
        assert not bench.trace(5).any()

    @pytest.mark.parametrize("volts", [0.0021, 0.12349, 0.4999999, 1.23456])
    def test_an_amplitude_is_never_rounded_up(self, name, volts):
        bench = bench_for(name)
        bench.play(wave := bench.wave(volts_pp=volts))
        promised = bench.driver.achievable(wave)
        assert volts - max(4e-4, volts / 1000) < promised <= volts
        assert bench.trace(1).max() / 2 == pytest.approx(promised)

    @pytest.mark.parametrize("fault", ["port-lost", "device-hang", "reply-late", "reply-partial", "reply-garbled"])
    def test_a_stop_that_is_not_properly_answered_is_not_confirmed(self, name, fault):
        bench = bench_for(name)
        bench.play(bench.wave())
        bench.cable.fail(fault, bench.clock.now())
        with pytest.raises((DeviceError, OSError)):
            bench.driver.stop()

    @pytest.mark.parametrize("action", ["identify", "start", "check", "stop"])
    @given(place=st.integers(0, 20), garbage=st.binary(max_size=12) | st.sampled_from(PLAUSIBLE))
    def test_any_reply_gives_an_error_or_the_true_state(self, name, action, place, garbage):
        bench, count = bench_for(name), itertools.count()
        bench.driver.identify()
        bench.driver.prepare(bench.wave(0.5))
        if action in ("check", "stop"):
            bench.driver.start()
        receive, began = bench.cable.device.receive, bench.clock.now()
        bench.cable.device.receive = lambda *a: garbage if (reply := receive(*a)) and next(count) == place else reply
        with suppress(DeviceError, InputError):
            getattr(bench.driver, action)()
            assert action != "stop" or bench.current().size == 0
        assert bench.current().size <= 1 and bench.clock.now() < began + 2

    @given(replies=st.lists(st.binary(max_size=12) | st.sampled_from(PLAUSIBLE), max_size=6))
    def test_only_the_true_replies_confirm_a_stop(self, name, replies):
        bench, waiting = bench_for(name), iter(replies)
        bench.cable.device.receive = lambda data, now: next(waiting, b"") if data.endswith((b"?\n", b"\xe3")) else b""
        with suppress(DeviceError):
            bench.driver.stop()
            said = b"".join(replies[:2])
            assert said[:6:5] == b"\xe4\xe4" if name == "waveplayer" else not any(map(float, said.split()[:2]))

    def test_one_stale_reply_does_not_confirm_a_stop(self, name):
        bench = bench_for(name)
        bench.play(bench.wave())
        bench.driver.stop()
        bench.play(bench.wave())
        bench.cable.fail("reply-late", bench.clock.now())
        with pytest.raises(DeviceError):
            bench.driver.check()
        bench.cable.fail("device-hang", bench.clock.now())
        with pytest.raises(DeviceError):
            bench.driver.stop()

    def test_a_reset_after_preparing_puts_out_nothing(self, name):
        bench = bench_for(name)
        bench.driver.identify()
        bench.driver.prepare(bench.wave())
        bench.cable.device.reset()
        if name == "keysight33250a":
            with pytest.raises(DeviceError, match="TRIG:SOUR IMM"):
                bench.driver.start()
        else:
            bench.driver.start()
        assert not bench.trace(2).any()

    def test_a_block_that_does_not_fit_is_refused(self, name):
        with pytest.raises(InputError, match="Split the block"):
            bench_for(name).driver.achievable(Waveform(300, 0.5, 3600, 0))


def test_waveplayer_holds_both_ramps_with_no_net_charge():
    bench = bench_for("waveplayer")
    bench.play(bench.wave(900, frequency=70.3, ramp=10))
    trace = bench.trace(901, step=0.5)
    assert trace[[10, 900, 1790]] == pytest.approx([0.5, 1, 0.5], abs=0.03)
    assert abs(bench.cable.device._waves[0].codes.astype(float).mean() - 32768) < 0.01


def test_waveplayer_ramps_down_without_rising_or_uploading():
    bench = bench_for("waveplayer")
    bench.play(bench.wave(ramp=2))
    plateau = bench.trace(5).max()
    bench.driver.ramp_down()
    trace = bench.trace(10, step=0.1)
    assert trace[0] <= plateau and (np.diff(trace) <= 0).all()
    assert (trace[10], trace[21:].max()) == (pytest.approx(0.5, abs=0.02), 0)
    bench.driver.start()
    bench.driver.prepare(bench.wave())
    assert bench.cable.device.uploads_while_playing == 0


def test_waveplayer_fades_a_sham_in_and_out():
    bench = bench_for("waveplayer")
    bench.play(bench.wave(ramp=2, fade=True))
    trace = bench.trace(60, step=0.1)
    assert (trace[20], trace[41:].max()) == (pytest.approx(1, abs=0.02), 0)


def test_waveplayer_undoes_what_another_program_set():
    bench = bench_for("waveplayer")
    bench.cable.write(b"R\x05T\x02B\x01O\x01\x01\x01\x01D" + b"\xff" * 16 + b"!\x01" + struct.pack("<H", 40000), 0)
    assert bench.current().ma_dc > 5
    bench.play(bench.wave(3))
    trace = bench.trace(10)
    assert 0.99 < trace.max() <= 1 and not trace[302:].any()


def test_waveplayer_freezes_on_a_cut_command_until_it_is_stopped():
    bench = bench_for("waveplayer")
    bench.play(bench.wave())
    bench.clock.sleep(1.003)
    bench.cable.write(b"P\x01", bench.clock.now())
    assert bench.current().ma_dc != 0
    bench.driver.stop()
    assert bench.current().size == 0


def test_waveplayer_firmware_is_checked_and_may_leave_the_period_unacknowledged():
    with pytest.raises(InputError, match="firmware 5"):
        bench_for("waveplayer", device=WavePlayerEmulator(firmware=5)).driver.identify()
    bench = bench_for("waveplayer", device=WavePlayerEmulator(acknowledges_period=False))
    bench.play(bench.wave())
    assert bench.trace(1).max() > 0.99


@pytest.mark.parametrize(
    ("commands", "current"),
    [
        ("VOLT 0.5|OUTP 1", (2, 1000, 0)),  # doubled by the 50 ohm setting
        ("VOLT 0.5|OUTP:LOAD INF|OUTP 1", (2, 1000, 0)),  # and still, if the load comes second
        ("OUTP:LOAD INF|VOLT 0.5|BURS:STAT 1|OUTP 1", (1, 1000, 0)),  # the default trigger repeats for ever
        ("OUTP:LOAD INF|VOLT 0.5|TRIG:SOUR BUS|BURS:PHAS 90|BURS:STAT 1|OUTP 1", (0, 0, 0.5)),
        ("OUTP:LOAD INF|TRIG:SOUR BUS|BURS:NCYC 1E6|BURS:STAT 1|OUTP 1|*TRG|*WAI|OUTP 0", (0.4, 1000, 0)),
        ("APPL:SIN", (0.4, 1000, 0)),
    ],
)
def test_the_keysight_emulator_has_the_documented_traps(commands, current):
    device = KeysightEmulator()
    device.receive(commands.replace("|", "\n").encode() + b"\n", 0)
    assert device.current(100) == pytest.approx(current)


def test_keysight_notices_a_clipped_setting():
    bench = bench_for("keysight33250a")
    with pytest.raises(DeviceError, match="VOLT"):
        bench.driver.prepare(bench.wave(volts_pp=0.0005))


@pytest.mark.parametrize("box", BOXES)
def test_no_marker_starts_current_and_each_is_told_from_the_last(box):
    bench = bench_for(box)
    bench.driver.identify()
    for code in (7, 7, *range(256)):
        bench.driver.mark(code)
        assert bench.current().size == 0
    assert bench.cable.device.codes[:4] == [7, 7, 1, 2]
