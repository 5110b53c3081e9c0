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
from labctl.errors import DeviceError, InputError, LeaseError
from labctl.runner.fast import VirtualClock
from labctl.stimulation.interface import Waveform
from labctl.stimulation.line import Line
from labctl.stimulation.requests import LEASE_S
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
class Hookup:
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
        if self.panel:
            self.panel.waiting = True
        self.driver.start()
        if self.driver.can.starts_by_hand:
            self.panel.press_start(self.clock.now())

    def wait(self, seconds, late=lambda: 0):
        """Tend the driver as the guard does, each time so many seconds `late`."""
        end = self.clock.now() + seconds
        while (due := min(self.driver.due, self.clock.now() + 0.25)) <= end:
            self.clock.advance_to(due + late())
            self.driver.tend()
        self.clock.advance_to(end)
        self.driver.tend()

    def trace(self, seconds, step=0.01, *, tended=False):
        readings = []
        for _ in range(round(seconds / step)):
            readings.append(self.current().size)
            (self.wait if tended else self.clock.sleep)(step)
        return np.array(readings)


def hookup_for(name, *, server=None, device=None):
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
    return Hookup(kind(settings, line, clock), cable, clock, panel)


@pytest.fixture(params=[*SOURCES, *BOXES, "manual"])
def virtual(request):
    return hookup_for(request.param)


@pytest.fixture(params=[*SOURCES, *BOXES, "manual"])
def wired(request):
    server = SerialServer()
    hookup = hookup_for(request.param, server=server)
    yield hookup
    hookup.driver.line.close()
    server.close()


def test_current_flows_only_after_start_and_a_stop_is_true_or_refused(wired):
    wired.play(wired.wave())
    current = wait_for(lambda: (now := wired.current()).ma_pp > 0.99 and now)
    assert current == pytest.approx((1, 70, 0), rel=0.01)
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
    trace = np.concatenate([virtual.trace(59, step=0.05, tended=virtual.driver.can.leased), virtual.trace(70, 0.05)])
    assert 0.99 < trace.max() <= 1
    assert (trace > 0).sum() * 0.05 == pytest.approx(60, abs=0.1)
    assert not trace[1202:].any()


@pytest.mark.parametrize("name", SOURCES)
class TestWaveformSources:
    def test_a_new_driver_stops_what_another_left_running(self, name):
        hookup = hookup_for(name)
        hookup.play(hookup.wave())
        type(hookup.driver)(hookup.driver.settings, hookup.driver.line, hookup.clock).stop()
        assert hookup.current().size == 0

    def test_silence_takes_the_same_traffic_and_gives_nothing(self, name):
        efforts = []
        for silent in (False, True):
            hookup = hookup_for(name)
            hookup.play(hookup.wave(silent=silent))
            efforts.append((len(hookup.driver.line.transcript), hookup.clock.now()))
        assert efforts[0] == efforts[1]
        assert not hookup.trace(5).any()

    @pytest.mark.parametrize("volts", [0.0021, 0.12349, 0.4999999, 1.23456])
    def test_an_amplitude_is_never_rounded_up(self, name, volts):
        hookup = hookup_for(name)
        hookup.play(wave := hookup.wave(volts_pp=volts))
        promised = hookup.driver.achievable(wave)
        assert volts - max(4e-4, volts / 1000) < promised <= volts
        assert hookup.trace(1).max() / 2 == pytest.approx(promised)

    @pytest.mark.parametrize("fault", ["port-lost", "device-hang", "reply-late", "reply-partial", "reply-garbled"])
    def test_a_stop_that_is_not_properly_answered_is_not_confirmed(self, name, fault):
        hookup = hookup_for(name)
        hookup.play(hookup.wave())
        hookup.cable.fail(fault, hookup.clock.now())
        with pytest.raises((DeviceError, OSError)):
            hookup.driver.stop()

    @pytest.mark.parametrize("action", ["identify", "start", "check_waiting", "tend", "stop"])
    @given(place=st.integers(0, 20), garbage=st.binary(max_size=12) | st.sampled_from(PLAUSIBLE))
    def test_any_reply_gives_an_error_or_the_true_state(self, name, action, place, garbage):
        hookup, count = hookup_for(name), itertools.count()
        hookup.driver.identify()
        hookup.driver.prepare(hookup.wave(0.5))
        if action in ("tend", "stop"):
            hookup.driver.start()
        receive, began = hookup.cable.device.receive, hookup.clock.now()
        hookup.cable.device.receive = lambda *a: garbage if (reply := receive(*a)) and next(count) == place else reply
        with suppress(DeviceError, InputError):
            getattr(hookup.driver, action)()
            assert action != "stop" or hookup.current().size == 0
        assert hookup.current().size <= 1 and hookup.clock.now() < began + 2

    @given(replies=st.lists(st.binary(max_size=12) | st.sampled_from(PLAUSIBLE), max_size=6))
    def test_only_the_true_replies_confirm_a_stop(self, name, replies):
        hookup, waiting = hookup_for(name), iter(replies)
        hookup.cable.device.receive = lambda data, now: next(waiting, b"") if data.endswith((b"?\n", b"\xe3")) else b""
        with suppress(DeviceError):
            hookup.driver.stop()
            said = b"".join(replies[:2])
            assert said[:6:5] == b"\xe4\xe4" if name == "waveplayer" else not any(map(float, said.split()[:2]))

    def test_one_stale_reply_does_not_confirm_a_stop(self, name):
        hookup = hookup_for(name)
        hookup.play(hookup.wave())
        hookup.driver.stop()
        hookup.play(hookup.wave())
        hookup.cable.fail("reply-late", hookup.clock.now())
        with pytest.raises(DeviceError):
            hookup.driver.check()
        hookup.cable.fail("device-hang", hookup.clock.now())
        with pytest.raises(DeviceError):
            hookup.driver.stop()

    def test_a_reset_after_preparing_puts_out_nothing(self, name):
        hookup = hookup_for(name)
        hookup.driver.identify()
        hookup.driver.prepare(hookup.wave())
        hookup.cable.device.reset()
        if name == "keysight33250a":
            with pytest.raises(DeviceError, match="TRIG:SOUR IMM"):
                hookup.driver.start()
        else:
            hookup.driver.start()
        assert not hookup.trace(2).any()


def rectified_share(samples):
    return abs(samples.sum()) / np.abs(samples).sum()


@pytest.mark.parametrize(("hz", "ramp", "jitter"), [(70, 10, 0.001), (70, 1, 0.001), (70.3, 10, 0.015), (10, 5, 0.004)])
def test_waveplayer_ramps_in_fine_steps_with_no_net_charge_however_late_its_steps(hz, ramp, jitter):
    hookup, rng = hookup_for("waveplayer"), np.random.default_rng(0)
    hookup.play(hookup.wave(60, frequency=hz, ramp=ramp))
    hookup.wait(61, late=lambda: rng.uniform(0, jitter))
    playbacks, output = hookup.cable.device._playbacks, hookup.cable.device.output(hookup.clock.now())
    peaks, lengths = [int(one.codes.max()) for one in playbacks], [one.length for one in playbacks]
    top = lengths.index(max(lengths))
    for steps in (peaks[:top], peaks[:top:-1]):
        assert len(set(steps)) >= 40 and steps == sorted(steps)
    up, _, down = np.split(output, np.cumsum(lengths)[[top - 1, top]])
    assert len(up) * playbacks[0].period == pytest.approx(ramp, rel=0.05)
    assert max(rectified_share(up), rectified_share(down)) < 0.01
    assert 59.8 < len(output) * playbacks[0].period <= 60


@pytest.mark.parametrize("hz", [0.5, 10, 70, 85, 140, 300])
def test_waveplayer_plays_an_hour_with_no_seam_no_card_and_hardly_any_images(hz):
    hookup = hookup_for("waveplayer")
    hookup.cable.fail("card-failed", 0)
    hookup.play(hookup.wave(3600, frequency=hz))
    hookup.wait(3597)
    assert hookup.current() == pytest.approx((1, hz, 0), rel=0.001)
    hookup.wait(4)
    (loop,) = hookup.cable.device._playbacks
    cycle = loop.codes.astype(float) - 32768
    assert np.abs(np.diff(cycle, append=cycle[0])).max() < 2 * np.pi / len(cycle) * cycle.max() + 16
    spectrum = np.abs(np.fft.rfft(np.repeat(cycle, 16)))
    assert spectrum[2:].max() < spectrum[1] * (0.01 if hz <= 70 else 0.045)
    assert 3599.6 - 1 / hz < loop.length * loop.period <= 3600


@pytest.mark.parametrize("drift", [-1e-4, 1e-4])
@pytest.mark.parametrize("when", [0.1, 3.3, 10.01, 500, 3589.99, 3595, 3599.5])
def test_waveplayer_falls_silent_soon_after_its_last_renewal_and_never_after_the_end(when, drift):
    hookup = hookup_for("waveplayer", device=WavePlayerEmulator(drift=drift))
    hookup.play(hookup.wave(3600, ramp=10))
    hookup.wait(when)
    assert hookup.current().size > 0
    hookup.clock.sleep(min(LEASE_S, 3600 - when))
    assert not hookup.trace(3).any()


def test_waveplayer_never_starts_again_once_its_lease_may_have_lapsed():
    hookup = hookup_for("waveplayer")
    hookup.play(hookup.wave(ramp=10))
    hookup.wait(5)
    hookup.clock.sleep(1.2)
    steps = len(hookup.cable.device._playbacks)
    with pytest.raises(LeaseError):
        hookup.driver.tend()
    assert len(hookup.cable.device._playbacks) == steps


@pytest.mark.parametrize("kept", range(1, 30))
def test_waveplayer_is_stopped_wherever_a_step_was_cut_and_never_loses_its_lease(kept):
    hookup = hookup_for("waveplayer")
    hookup.play(hookup.wave(900, ramp=10))
    hookup.wait(889)
    write = hookup.cable.write
    hookup.cable.write = lambda data, now: write(data[:kept] if data[:1] == b"O" else data, now)
    with pytest.raises(DeviceError):
        hookup.wait(2)
    hookup.clock.sleep(LEASE_S)
    assert hookup.current().ma_pp == 0
    with suppress(DeviceError):
        hookup.driver.stop()
    assert hookup.current().size == 0


@given(
    volts=st.floats(0.001, 9.9),
    hz=st.sampled_from([1, 10, 70, 300]),
    ramp=st.sampled_from([0, 10]),
    cut=st.floats(0, 1),
)
def test_waveplayer_holds_no_voltage_after_an_upload_that_stalls_at_any_byte(volts, hz, ramp, cut):
    hookup = hookup_for("waveplayer")
    device, write = hookup.cable.device, hookup.cable.write

    def stall_the_last(data, now):
        if data[:2] != b"L\x32":
            write(data, now)
            return
        place = 6 + int(cut * (len(data) - 50))
        write(data[:place], now)
        hookup.clock.sleep(1.2)
        write(data[place:], hookup.clock.now())

    hookup.cable.write = stall_the_last
    hookup.driver.identify()
    with pytest.raises(DeviceError):
        hookup.driver.prepare(hookup.wave(volts_pp=volts, frequency=hz, ramp=ramp))
    assert hookup.current().size == 0
    assert device.largest_held <= volts / 2 * device.gain
    hookup.driver.stop()


def test_the_waveplayer_emulator_has_the_documented_traps():
    sine = (32768 + 1600 * np.sin(np.arange(20_000) * 2 * np.pi / 160)).astype("<u2").tobytes()
    upload = b"L\0" + struct.pack("<I", 20_000) + sine
    cable = Cable(WavePlayerEmulator())
    cable.fail("card-failed", 0)
    cable.write(upload + b"P\x01\0", 1)
    assert (cable.read(1), cable.device.current(1.1).ma_pp) == (b"\x01", pytest.approx(0.98, abs=0.01))
    assert cable.device.current(1.2) == (0, 0, -10)

    cable = Cable(WavePlayerEmulator())
    cable.fail("upload-stall", 0)
    cable.write(b"L\0" + struct.pack("<I", 200) + struct.pack("<H", 0x8100) * 200, 1)
    assert (cable.read(2.1), cable.device.current(2.1).size) == (b"\x01", 0)
    cable.catch_up(3)
    assert cable.device.current(100).ma_dc != 0


def test_waveplayer_ramps_down_without_rising_or_uploading():
    hookup = hookup_for("waveplayer")
    hookup.play(hookup.wave(ramp=2))
    plateau = hookup.trace(5, tended=True).max()
    hookup.driver.ramp_down()
    trace = hookup.trace(10, step=0.1, tended=True)
    assert trace[0] <= plateau and (np.diff(trace) <= 0).all()
    assert (trace[10], trace[20:].max()) == (pytest.approx(0.5, abs=0.02), 0)
    hookup.driver.start()
    hookup.driver.prepare(hookup.wave())
    assert hookup.cable.device.uploads_while_playing == 0


def test_waveplayer_fades_a_sham_in_and_out():
    hookup = hookup_for("waveplayer")
    hookup.play(hookup.wave(ramp=2, fade=True))
    trace = hookup.trace(60, step=0.1, tended=True)
    assert (trace[20], trace[40:].max()) == (pytest.approx(1, abs=0.02), 0)


def test_waveplayer_undoes_what_another_program_set():
    hookup = hookup_for("waveplayer")
    hookup.cable.write(b"R\x05T\x02B\x01O\x01\x01\x01\x01D" + b"\xff" * 16 + b"!\x01" + struct.pack("<H", 40000), 0)
    assert hookup.current().ma_dc > 5
    hookup.play(hookup.wave(3))
    trace = hookup.trace(10, tended=True)
    assert 0.99 < trace.max() <= 1 and not trace[302:].any()


def test_waveplayer_freezes_on_a_cut_command_until_it_is_stopped():
    hookup = hookup_for("waveplayer")
    hookup.play(hookup.wave())
    hookup.clock.sleep(0.503)
    hookup.cable.write(b"P\x01", hookup.clock.now())
    assert hookup.current().ma_dc != 0
    hookup.driver.stop()
    assert hookup.current().size == 0


def test_waveplayer_firmware_is_checked_and_may_leave_the_period_unacknowledged():
    with pytest.raises(InputError, match="firmware 5"):
        hookup_for("waveplayer", device=WavePlayerEmulator(firmware=5)).driver.identify()
    hookup = hookup_for("waveplayer", device=WavePlayerEmulator(acknowledges_period=False))
    hookup.play(hookup.wave())
    assert hookup.trace(1).max() > 0.99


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


def test_keysight_refuses_a_block_that_does_not_fit():
    with pytest.raises(InputError, match="Split the block"):
        hookup_for("keysight33250a").driver.achievable(Waveform(300, 0.5, 3600, 0))


def test_the_keysight_emulator_loses_commands_that_are_not_paced():
    device = KeysightEmulator()
    device.receive(b"FREQ 70\n" * 20, 0)
    device.receive(b"OUTP 1\n", 0)
    assert device.current(1).size == 0


def test_keysight_reads_each_setting_back_before_the_next():
    hookup = hookup_for("keysight33250a")
    hookup.play(hookup.wave())
    sent = [line[4:-3].removeprefix("\\n") for line in hookup.driver.line.transcript if line.startswith(">")]
    settings = [(one, following) for one, following in itertools.pairwise(sent) if " " in one]
    assert len(settings) > 11 and all(following == f"{one.split()[0]}?" for one, following in settings)


def test_keysight_clicks_alike_in_real_and_silent_blocks():
    clicks = []
    for silent in (False, True):
        hookup = hookup_for("keysight33250a")
        hookup.play(hookup.wave(silent=silent))
        clicks.append(hookup.cable.device.clicks)
        hookup.driver.stop()
        clicks.append(hookup.cable.device.clicks)
    assert clicks == [1, 2, 1, 2]


@pytest.mark.parametrize("knob", [b"VOLT 2\n", b"VOLT:OFFS 0.5\n", b"FREQ 7\n"])
def test_keysight_notices_a_knob_that_is_turned_while_it_plays(knob):
    hookup = hookup_for("keysight33250a")
    hookup.play(hookup.wave())
    hookup.cable.write(knob, hookup.clock.now())
    with pytest.raises(DeviceError, match=knob.split()[0].decode()):
        hookup.wait(3)


def test_another_program_starts_a_stimulator_that_waits_on_a_triggerbox():
    hookup = hookup_for("triggerbox")
    hookup.cable.device.use_from_another_program(hookup.clock.now())
    assert not hookup.trace(1).any()
    hookup.panel.waiting = True
    hookup.cable.device.use_from_another_program(hookup.clock.now())
    assert hookup.trace(1).all()


def test_keysight_notices_a_clipped_setting():
    hookup = hookup_for("keysight33250a")
    with pytest.raises(DeviceError, match="VOLT"):
        hookup.driver.prepare(hookup.wave(volts_pp=0.0005))


@pytest.mark.parametrize("box", BOXES)
def test_no_marker_starts_current_and_each_is_told_from_the_last(box):
    hookup = hookup_for(box)
    hookup.driver.identify()
    hookup.panel.waiting = True
    for code in (7, 7, *range(256)):
        hookup.driver.mark(code)
        assert hookup.current().size == 0
    assert hookup.cable.device.codes[:4] == [7, 7, 1, 2]
