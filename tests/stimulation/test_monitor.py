"""The monitor, from the emulators' output to the guard's alarm."""

from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from helpers import HEAD, NO_RAMP, cli, options, simulate
from labctl.archive.current import recorded_current
from labctl.archive.summary import summarise
from labctl.runner import launch
from labctl.session import events
from labctl.stimulation import requests as say
from labctl.stimulation.interface import Waveform
from labctl.stimulation.monitor.judge import Judge
from labctl.stimulation.monitor.plan import Play
from labctl.stimulation.monitor.traces import Trace
from labctl.stimulation.prescription import Budget, Flow, Prescriber, Prescription, Train
from monitored import Devices, InProcessGuard


class Playing(Prescriber):
    def __init__(self, rig, wave, trains=0, blinded=False):
        super().__init__(rig, blinded=blinded)
        budget = Budget((Train(wave, "A", None),) * trains, wave.duration, 0.1, 60, False, False) if trains else None
        self._prescription, self.settled = Prescription(0, wave, budget=budget), []

    def prescribe(self, request, clock):
        return self._prescription

    def settle(self, dose, *, at_least, at_most):
        self.settled.append((at_least, at_most))


def started(driver="waveplayer", hz=70.0, *, ramp=None, silent=False, blinded=False, **simulation):
    """Return the devices, their guard and its prescriber, with a block of 1 mApp begun."""
    devices = Devices(driver, **simulation)
    ramp = (0.0 if driver == "keysight33250a" else 2.0) if ramp is None else ramp
    wave = Waveform(hz, 1.0 if devices.panel else 0.5, 12.0, ramp, silent=silent)
    prescriber = Playing(devices.rig, wave, blinded=blinded)
    guard = InProcessGuard(devices, prescriber, devices.tap())
    if devices.panel:
        devices.panel.waiting, devices.panel.active = driver == "trigger", not silent
    guard.start(0)
    if devices.panel:
        guard.sleep(1.5)
        if driver == "manual":
            devices.panel.press_start(guard.now())
        guard.send(say.Confirm(state="on"))
    return devices, guard, prescriber


def heard(guard, kind):
    return [(time, reply) for time, reply in guard.heard if isinstance(reply, kind)]


DRIVERS = "waveplayer", "keysight33250a", "trigger", "manual"
FOUND = {"gain-high": "1.2", "dc-offset": "direct current", "wrong-frequency": "frequency", "no-output": "was planned"}


@pytest.mark.parametrize("flaw", FOUND)
@pytest.mark.parametrize(("driver", "hz"), [*((driver, 70.0) for driver in DRIVERS), ("waveplayer", 10.0)])
def test_each_flaw_cuts_the_output_and_is_named_within_half_a_second(driver, hz, flaw):
    devices, guard, _ = started(driver, hz)
    guard.sleep(5.013)
    assert not heard(guard, say.Mismatch)
    struck = guard.now()
    devices.fail(flaw)
    guard.sleep(0.5)
    ((time, mismatch),) = heard(guard, say.Mismatch)
    assert time - struck < 0.5 and FOUND[flaw][:-1] in mismatch.text
    guard.sleep(0.5)
    stopped = heard(guard, say.Stopped)[-1][1]
    # Nothing but a hand stops a stored program, or takes an offset away.
    assert (stopped.cause, stopped.confirmed) == ("monitor", not devices.panel and flaw != "dc-offset")
    assert devices.panel or not devices.world.current().ma_pp
    assert stopped.delivered <= struck - heard(guard, say.Started)[0][1].onset


@pytest.mark.parametrize("flaw", ["gain-high", "dc-offset"])
@pytest.mark.parametrize("hz", [0.75, 2.0, 5.0, 150.0])
def test_slow_and_fast_waves_are_caught_as_soon(hz, flaw):
    devices, guard, _ = started(hz=hz, ramp=0.0)
    guard.sleep(5.013)
    devices.fail(flaw)
    guard.sleep(0.5)
    assert heard(guard, say.Mismatch)


@pytest.mark.parametrize("driver", DRIVERS)
def test_current_in_a_sham_is_caught_and_a_blinded_operator_reads_the_same_as_for_any_flaw(driver):
    texts = set()
    for silent, flaw in ((True, "dc-offset"), (False, "no-output"), (False, "gain-high")):
        devices, guard, _ = started(driver, silent=silent, blinded=True)
        guard.sleep(5)
        devices.fail(flaw)
        guard.sleep(0.5)
        texts.add(heard(guard, say.Mismatch)[0][1].text)
    assert texts == {"The monitor did not measure what was prescribed."}


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_new_guard_does_not_report_the_real_current_that_the_last_one_left(driver):
    devices, guard, prescriber = started(driver, blinded=True)
    guard.sleep(4)
    devices.clock.sleep(0.5)
    prescriber.left_open = lambda clock: Flow("dose", clock.now() - 4.5, 0.0, ceiling=12.0)
    successor = InProcessGuard(devices, prescriber, devices.tap())
    successor.sleep(3)
    assert not heard(successor, say.Mismatch)


def test_a_stored_program_that_starts_by_itself_raises_the_alarm():
    devices = Devices("manual")
    devices.panel.ramp = 0.0
    guard = InProcessGuard(devices, Playing(devices.rig, Waveform(70.0, 1.0, 12.0, 0.0)), devices.tap())
    guard.sleep(1)
    devices.panel.press_start(guard.now())
    guard.sleep(0.5)
    assert "no current was planned" in heard(guard, say.Mismatch)[0][1].text
    assert not heard(guard, say.Stopped)[-1][1].confirmed


@pytest.mark.parametrize("driver", DRIVERS[:2])
def test_a_stop_that_the_device_only_claims_is_not_confirmed_and_its_dose_stays_open(driver):
    devices, guard, prescriber = started(driver)
    guard.sleep(4)
    devices.fail("stop-ignored")
    guard.press_stop()
    assert not heard(guard, say.Stopped)[-1][1].confirmed and not prescriber.settled
    flowed = 4.0
    while devices.world.current().ma_pp:
        guard.sleep(0.1)
        flowed = guard.now() - heard(guard, say.Started)[0][1].onset
    guard.sleep(2)
    assert heard(guard, say.Stopped)[-1][1].confirmed and prescriber.settled[0][1] >= min(flowed - 0.3, 12)


@pytest.mark.parametrize("fault", ["stop", "clock-jump", "clock-reset"])
def test_without_its_samples_the_block_ends_alike_in_real_and_sham(fault):
    ends = []
    for silent in (False, True):
        devices, guard, _ = started(silent=silent, blinded=True)
        guard.sleep(4)
        devices.world._sources["eeg"].fail(fault, struck := guard.now())
        guard.sleep(3)
        _, stopped = heard(guard, say.Stopped)[-1]
        ends.append((stopped.cause, stopped.detail, round(stopped.time - struck, 1)))
        assert not stopped.confirmed
        assert not heard(guard, say.Mismatch) and not devices.world.current().size
    assert ends[0] == ends[1] and "stream has stopped" in ends[0][1] and ends[0][2] <= 1.1
    guard.send(say.Confirm(state="off"))
    guard.send(say.Prepare(step=0))
    refusal = heard(guard, say.Stopped)[-1][1]
    assert refusal.cause == "refused" and "stream has stopped" in refusal.detail


@pytest.mark.parametrize("fault", ["dropout", "freeze"])
def test_after_an_outage_the_monitor_confirms_the_stop_by_itself_alike_in_real_and_sham(fault):
    replies = []
    for silent in (False, True):
        devices, guard, _ = started(silent=silent, blinded=True)
        guard.sleep(4)
        devices.world._sources["eeg"].fail(fault, struck := guard.now())
        guard.sleep(6)
        assert not heard(guard, say.Mismatch)
        replies.append([(round(time - struck, 1), stop.confirmed) for time, stop in heard(guard, say.Stopped)[-2:]])
    assert replies[0] == replies[1] and [confirmed for _, confirmed in replies[0]] == [False, True]


def test_a_stop_that_is_ignored_while_the_stream_is_down_is_not_confirmed_and_its_dose_stays_open():
    devices, guard, prescriber = started("keysight33250a")
    guard.sleep(2)
    devices.fail("stop-ignored")
    devices.world._sources["eeg"].fail("stop", guard.now())
    guard.press_stop()
    guard.sleep(5)
    assert devices.world.current().ma_pp and not heard(guard, say.Stopped)[-1][1].confirmed and not prescriber.settled


@settings(max_examples=40)
@given(
    hz=st.sampled_from([1.0, 3.0, 6.0, 9.85, 20.0, 41.0, 70.0, 100.0, 150.0]),
    volts=st.sampled_from([0.0005, 0.1, 0.5, 2.0]),
    ramp=st.sampled_from([0.0, 0.05, 0.25, 1.5]),
    plateau=st.sampled_from([0.03, 0.2, 1.3]),
    form=st.sampled_from(["whole", "fade", "trains", "halt", "stop"]),
    delay=st.sampled_from([0.0, 0.03, 0.12]),
)
def test_a_sound_rig_raises_no_alarm(hz, volts, ramp, plateau, form, delay):
    devices = Devices(delay=delay)
    wave = Waveform(hz, volts, 2 * ramp + plateau + 1.01 / hz, ramp, fade=form == "fade" and ramp * hz >= 1)
    guard = InProcessGuard(devices, Playing(devices.rig, wave, trains=3 * (form == "trains")), devices.tap())
    guard.start(0)
    for _ in range(3 * (form == "trains")):
        guard.send(say.Release(time=guard.now()))
        guard.sleep(wave.duration + 0.11)
    guard.sleep(wave.duration * (0.55 if form in ("halt", "stop") else 1.0) + 0.001)
    guard.press_stop() if form == "stop" else guard.send(say.Halt())
    guard.sleep(ramp + 1.5)
    assert not heard(guard, say.Mismatch) and heard(guard, say.Stopped)[-1][1].confirmed


@pytest.mark.parametrize("driver", DRIVERS[1:])
def test_the_other_drivers_raise_none_either(driver):
    _, guard, _ = started(driver)
    guard.sleep(14)
    guard.send(say.Confirm(state="off"))
    guard.sleep(2)
    assert not heard(guard, say.Mismatch) and heard(guard, say.Stopped)[-1][1].confirmed


@pytest.mark.parametrize(("gain", "is_caught"), [(0.95, False), (1.05, False), (1.2, True)])
def test_through_an_amplifier_as_real_ones_are(gain, is_caught):
    """It filters, hums, stamps each chunk of 100 ms a little late, runs fast, and loses a chunk."""
    rng, rate, wave = np.random.default_rng(0), 1000.0, Waveform(10.0, 0.5, 0.5, 0.0)
    onsets = np.arange(1, 20, 1.37)
    fine = np.arange(0, 21, 1 / (5.0005 * rate))
    since = fine - onsets[np.maximum(onsets.searchsorted(fine) - 1, 0)]
    current = np.where((since >= 0) & (since < 0.5), gain * 0.5 * np.sin(2 * np.pi * 10 * since), 0)
    for order, hz, kind in ((1, 0.1, "highpass"), (4, 250, "lowpass")):
        current = signal.sosfilt(signal.butter(order, hz, kind, fs=5 * rate, output="sos"), current)
    times, values = fine[::5] + 0.0516, current[::5] + 0.008 * np.sin(2 * np.pi * 50 * fine[::5])
    plays = deque(Play(wave, 1.0, onset, onset + 0.016) for onset in onsets)
    judge, findings = Judge(rate, plays), []
    for start in (start for start in range(0, len(times) - 100, 100) if start != 9000):
        chunk = slice(start, start + 100)
        findings.append(judge.hear(times[chunk] + rng.exponential(0.003), values[chunk] + rng.normal(0, 0.002, 100)))
    assert {finding.kind for finding in findings if finding} == ({"too high"} if is_caught else set())


def test_a_session_pauses_with_an_alarm_goes_on_and_reports_its_measured_dose(tmp_path):
    blocks = "break: {duration: 8 s, stimulation: A}", "break: {duration: 8 s, stimulation: B}"
    head = HEAD.replace("steps:", "  blinded: false\nsteps:")
    sound = simulate(tmp_path, *blocks, head=head, channels=4, simulation={"monitor": True}, report=True)
    assert summarise(sound)["concerns"] == [] and "Measured current" in (sound.folder / "report.html").read_text()
    real, sham = sorted(recorded_current(sound).doses, key=lambda dose: dose.condition)
    assert real.measured == pytest.approx(real.prescribed, rel=0.03) and sham.measured.ma_pp < 0.01

    weak = simulate(
        tmp_path,
        *blocks,
        head=head.replace("{frequency: 85 Hz, amplitude: 1 uApp}", "{frequency: 70 Hz, amplitude: 0.5 mApp}"),
        participant="P2",
        channels=4,
        simulation={"monitor": True},
        faults=["gain-high@4"],
    )
    assert [alarm.key for alarm in weak.messages(events.Alarm)] == ["mismatch"]
    assert weak.messages(events.Prompt)[-1].values == {"cause": "monitor"}
    assert "The monitor raised an alarm" in " ".join(summarise(weak)["concerns"])


@pytest.mark.parametrize("delay", [0.0, 0.14])
def test_the_charge_of_trains_in_quick_succession_is_counted_once(tmp_path, delay):
    step = "break: {duration: 8 s, stimulation: A, trains: {every: 0.25 s, length: 0.1 s}}"
    head = NO_RAMP.replace("steps:", "  blinded: false\nsteps:")
    session = simulate(tmp_path, step, head=head, channels=4, simulation={"monitor": True, "delay": delay})
    (dose,) = recorded_current(session).doses
    assert dose.measured.charge_mc == pytest.approx(dose.prescribed.charge_mc, rel=0.02)


def test_a_later_amendment_does_not_change_what_a_block_was_prescribed(tmp_path):
    blocks = "break: {duration: 8 s, stimulation: A}", "break: {duration: 8 s, stimulation: B}"
    head = HEAD.replace("steps:", "  blinded: false\nsteps:")
    session = simulate(tmp_path, *blocks, head=head, channels=4, simulation={"monitor": True}, faults=["end@12"])
    before, path = recorded_current(session).doses[0], tmp_path / "test.yaml"
    path.write_text(path.read_text().replace("8 s", "6 s"))
    resumed = launch.resume(session.folder, options=options(), holds="file")
    assert len(resumed.parts) == 2 and recorded_current(resumed).doses[0] == before


def test_after_unblinding_the_report_says_what_the_monitor_found(tmp_path):
    step = "break: {duration: 8 s, stimulation: A}"
    session = simulate(tmp_path, step, channels=4, simulation={"monitor": True}, faults=["dc-offset@4"], report=True)
    assert "direct current" not in (session.folder / "report.html").read_text()
    cli("unblind", tmp_path / "study", "--reason", "a fault", "--yes")
    cli("report", session.folder)
    assert "direct current of over 50 uA" in (session.folder / "report.html").read_text()


@pytest.mark.parametrize(("hz", "length"), [(5.0, 0.5), (10.0, 0.3), (10.0, 0.5), (70.0, 0.1)])
def test_a_wrong_frequency_is_caught_and_measured_in_the_first_short_train(hz, length):
    devices, wave = Devices(), Waveform(hz, 0.5, length + 0.001, 0.0)
    devices.fail("wrong-frequency")
    guard = InProcessGuard(devices, Playing(devices.rig, wave, trains=1), devices.tap())
    guard.start(0)
    guard.send(say.Release(time=guard.now()))
    guard.sleep(0.5)
    assert "frequency" in heard(guard, say.Mismatch)[0][1].text
    times = np.arange(-0.2, length + 0.2, 0.002)
    current = np.where((times > 0) & (times < wave.end / 1.2), 0.5 * np.sin(2 * np.pi * 1.2 * hz * times), 0)
    shape = Trace(times, current, 500.0).shape(wave)
    assert (shape.hz, shape.ma_pp) == pytest.approx((1.2 * hz, 1), rel=0.03) and abs(shape.offset_ma) < 0.02


def test_while_blinded_nothing_of_the_monitor_is_read(tmp_path):
    session = simulate(tmp_path, "break: {duration: 6 s, stimulation: A}", simulation={"monitor": True}, report=True)
    assert recorded_current(session) == ([], [], []) and "Monitor" not in session.header.setup.eeg.labels
    assert "Measured current" not in (session.folder / "report.html").read_text()


def judged_with_a_gap(gap, *, scale=1.0):
    """Return the first finding on 0.6 s of current from 2 s on, which the amplifier shows 30 ms late."""
    play = Play(Waveform(70.0, 0.5, 0.6, 0.0), 1.0, earliest=2.0, latest=2.0)
    times = np.arange(0, 6, 0.002)
    values = scale * 0.5 * np.sin(2 * np.pi * 70 * (times - 2.03)) * ((times >= 2.03) & (times < 2.63))
    kept = (times < gap[0]) | (times >= gap[1])
    judge = Judge(500.0, deque([play]))
    chunks = zip(np.array_split(times[kept], 90), np.array_split(values[kept], 90), strict=True)
    return next(filter(None, (judge.hear(*chunk) for chunk in chunks)), None)


@pytest.mark.parametrize("length", [0.03, 0.1, 0.17, 0.2, 0.5, 3.0])
def test_a_gap_in_the_stream_raises_no_alarm_that_a_sham_would_not(length):
    assert [start for start in np.arange(1.5, 2.9, 0.03) if judged_with_a_gap((start, start + length))] == []


@pytest.mark.parametrize(("scale", "kind"), [(1.3, "too high"), (0.0, "missing")])
def test_a_flaw_is_found_after_a_gap(scale, kind):
    assert judged_with_a_gap((1.6, 2.1), scale=scale).kind == kind


def test_a_stream_that_is_full_of_gaps_is_still_judged():
    judge = Judge(500.0, deque([Play(Waveform(10.0, 0.5, 60.0, 0.0), 1.0, earliest=0.0, latest=0.0)]))
    bursts = [start + np.arange(25) / 500 for start in np.arange(0, 3, 0.25)]
    assert any(judge.hear(times, np.sin(2 * np.pi * 10 * times)) for times in bursts)


@pytest.mark.parametrize(
    ("hz", "scale", "offset", "gap", "every"),
    [(10.0, 1, 0.5, 0.8, 1.02), (10.0, 3, 0.5, 0.92, 1.02), (0.75, 0, 0, 0.2, 1.4), (0.75, 3, 0, 0.2, 5.3)],
)
def test_gaps_that_keep_coming_hide_no_fault(hz, scale, offset, gap, every):
    judge = Judge(500.0, deque([Play(Waveform(hz, 0.5, 60.0, 0.0), 1.0, earliest=0.0, latest=0.0)]))
    times = np.arange(every - gap - 0.05, 4 + every - gap, 0.002)
    times = times[times % every < every - gap]
    values = scale * 0.5 * np.sin(2 * np.pi * hz * times) + offset
    assert judge.hear(times, values)


def judged_on_a_plateau(hz, gaps, *, scale=1.0, offset=0.0, pitch=1.0):
    """Return the first finding. Each gap is a start and a length, and each chunk of 40 ms is stamped a little late."""
    judge = Judge(250.0, deque([Play(Waveform(hz, 0.5, 60.0, 0.0), 1.0, earliest=0.0, latest=0.0)]))
    times = np.arange(650) / 250 + 2
    stamps = times + np.random.default_rng(0).exponential(0.003, 65).repeat(10)
    kept = ~np.any([(times >= start) & (times < start + length) for start, length in gaps], axis=0)
    values = scale * 0.5 * np.sin(2 * np.pi * pitch * hz * times) + offset
    return judge.hear(stamps[kept], values[kept])


@pytest.mark.parametrize("hz", [0.75, 2.0, 4.0, 6.0, 10.0])
@pytest.mark.parametrize("length", [0.03, 0.1, 0.5])
def test_a_sound_slow_wave_raises_no_alarm_at_a_gap_nor_at_the_next(hz, length):
    starts = np.arange(2.4, 3.0, 0.13)
    assert [start for start in starts if judged_on_a_plateau(hz, [(start, length), (start + 0.8, length)])] == []


@pytest.mark.parametrize("hz", [4.0, 10.0, 70.0])
@pytest.mark.parametrize("flaw", [{"scale": 1.2}, {"scale": 0.0}, {"offset": 0.1}, {"pitch": 1.2}], ids=str)
def test_short_gaps_in_every_window_hide_no_fault(hz, flaw):
    gaps = [(start, 0.03) for start in np.arange(2, 5, 0.09)]
    assert judged_on_a_plateau(hz, gaps, **flaw)


def test_too_much_current_is_found_in_the_first_slow_train_though_every_window_has_a_gap():
    wave = Waveform(2.0, 0.5, 2.0, 0.5)
    times = np.arange(-1, 2.2, 0.002)
    times = times[times % 0.3 > 0.08]
    envelope = np.clip(np.minimum(times, 2 - times) / 0.5, 0, 1)
    judge = Judge(500.0, deque([Play(wave, 1.0, earliest=0.0, latest=0.0)]))
    assert judge.hear(times, 1.2 * 0.5 * envelope * np.sin(2 * np.pi * 2 * times)).kind == "too high"


class Lossy:
    """A monitor's stream without the samples whose times `is_lost` picks."""

    def __init__(self, stream, is_lost):
        self._stream, self.is_lost = stream, is_lost

    @property
    def header(self):
        return self._stream.header

    def pull(self):
        if not (chunk := self._stream.pull()):
            return None
        kept = ~self.is_lost(chunk[0])
        return chunk[0][kept], chunk[1][kept]


def started_on_a_lossy_stream(*, silent=False):
    devices = Devices()
    stream = Lossy(devices.tap(), lambda times: times < 0)
    guard = InProcessGuard(devices, Playing(devices.rig, Waveform(70.0, 0.5, 12.0, 0.0, silent=silent)), stream)
    guard.start(0)
    guard.sleep(2)
    return devices, guard, stream


@pytest.mark.parametrize("silent", [False, True])
def test_a_stream_that_loses_most_samples_ends_real_and_sham_alike(silent):
    devices, guard, stream = started_on_a_lossy_stream(silent=silent)
    stream.is_lost = lambda times: times % 0.5 > 0.05
    guard.sleep(3.5)
    assert "loses most samples" in heard(guard, say.Stopped)[-1][1].detail
    assert not heard(guard, say.Mismatch) and not devices.world.current().size


def test_a_gap_at_a_stop_does_not_confirm_it_while_current_flows():
    devices, guard, stream = started_on_a_lossy_stream()
    devices.fail("stop-ignored")
    pressed = guard.now()
    stream.is_lost = lambda times: (times > pressed) & (times < pressed + 0.3)
    guard.press_stop()
    assert not heard(guard, say.Stopped)[-1][1].confirmed


@pytest.mark.parametrize("hz", [0.5, 0.75, 2.0, 10.0])
def test_a_sound_slow_wave_raises_no_alarm_after_a_gap(hz):
    for start in np.arange(3, 5, 0.17):
        judge = Judge(500.0, deque([Play(Waveform(hz, 0.5, 60.0, 0.0), 1.0, earliest=0.0, latest=0.0)]))
        times = np.concatenate([np.arange(start - 0.1, start, 0.002), np.arange(start + 0.5, start + 1.5, 0.002)])
        assert not judge.hear(times, 0.5 * np.sin(2 * np.pi * hz * times))
