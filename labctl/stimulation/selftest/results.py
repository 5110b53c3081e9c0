"""What the self-test's recordings must show."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median, stdev

from labctl.config.rig import Rig
from labctl.messages import Record
from labctl.stimulation.interface import driver_for
from labctl.stimulation.limits import gain_of
from labctl.stimulation.monitor.judge import FLOOR_MA_PP, MOST_DC_MA, RAMP_HZ_TOLERANCE, Judge
from labctl.stimulation.monitor.plan import EARLY_S, LATE_S
from labctl.stimulation.monitor.sines import size_of
from labctl.stimulation.monitor.traces import Trace
from labctl.stimulation.monitor.watch import Plan
from labctl.stimulation.selftest.program import AFTER_STOP_S, Trial

AMPLITUDE_TOLERANCE, FREQUENCY_TOLERANCE, RAMP_TOLERANCE = 0.1, 0.02, 0.1
STOP_S, KILLED_S = 0.25, 2.0
"""The longest that current may go on after STOP, and after the runner's death."""
_BEGUN, _ENDED = 0.3, 0.1  # shares of the peak
_LONGEST_DELAY_SOUGHT_S = 0.3
_RESOLVED = 4  # a ramp of fewer windows than this cannot be timed


class Line(Record):
    """One thing that was measured. `passed` is None for what cannot be tried on this rig."""

    trial: str
    what: str
    wanted: str
    measured: str
    passed: bool | None


@dataclass
class Times:
    """`starts` has the time of each command to start, and `told` that of the one to stop."""

    starts: list[float]
    begun_by: float
    told: float = math.inf
    ended: float = math.inf


@dataclass
class Recording:
    trial: Trial
    trace: Trace
    times: Times


@dataclass
class Results:
    lines: list[Line] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(line.passed is not False for line in self.lines)

    @property
    def delay(self) -> float | None:
        return median(self.delays) if len(self.delays) > 1 else None

    @property
    def jitter(self) -> float | None:
        return stdev(self.delays) if len(self.delays) > 1 else None


class Assessor:
    """`idle` is what the monitor read before anything was played."""

    def __init__(self, rig: Rig, idle: Trace) -> None:
        assert rig.stimulator
        self._rig, self._driver = rig, driver_for(rig.stimulator)
        self._zero, self._noise = float(idle.milliamps.mean()), size_of(idle.milliamps)
        self._results = Results()

    def assess(self, recordings: list[Recording]) -> Results:
        lines = self._results.lines
        lines.append(_offset_line("no current", self._zero))
        most = f"under {FLOOR_MA_PP * 1000:g} uApp"
        lines.append(_line("no current", "noise", most, f"{self._noise * 1000:.0f} uApp", self._noise < FLOOR_MA_PP))
        if timed := [one for one in recordings if one.trial.kind == "timing"]:
            lines.append(self._timing(timed))
        for recording in recordings:
            if recording.trial.kind == "condition":
                lines += [*self._condition(recording), self._monitor(recording)]
            elif recording.trial.kind != "timing":
                lines.append(self._stop(recording))
        if not self._driver.can.stop:
            lines.append(_line("STOP, a pause, a killed runner", "stop time", "", "it is stopped by hand", None))
        return self._results

    def _ma_pp(self, trial: Trial) -> float:
        return 0.0 if trial.wave.silent else trial.wave.volts_pp * gain_of(self._rig)

    def _timing(self, recordings: list[Recording]) -> Line:
        delays = [self._delay(one, start) for one in recordings for start in one.times.starts]
        wanted = f"{-EARLY_S * 1000:g} to {LATE_S * 1000:g} ms"
        if None in delays:
            missed = f"no current in {delays.count(None)} of {len(delays)} starts"
            return _line("timing", "delay", wanted, missed, False)
        results = self._results
        results.delays = [delay for delay in delays if delay is not None]
        assert results.delay is not None and results.jitter is not None
        measured = f"{results.delay * 1000:.1f} ms, with a jitter of {results.jitter * 1000:.2f} ms"
        return _line("timing", "delay", wanted, measured, -EARLY_S < results.delay < LATE_S)

    def _delay(self, recording: Recording, start: float) -> float | None:
        """A threshold finds the first crest roughly, and the sine's phase then finds it to a fraction of a sample."""
        wave = recording.trial.wave
        trace = recording.trace.between(start - EARLY_S, start + _LONGEST_DELAY_SOUGHT_S + wave.duration)
        flowing = trace.beyond(max(_BEGUN * self._ma_pp(recording.trial) / 2, self._noise), self._zero)
        if not len(flowing):
            return None
        lead = self._driver.first_peak(wave)
        crest = trace.crest_near(flowing[0] + lead * (1 - _BEGUN), wave.frequency)
        return None if crest is None else float(crest - lead - start)

    def _condition(self, recording: Recording) -> Iterator[Line]:
        trial, wave = recording.trial, recording.trial.wave
        ma_pp, shape = self._ma_pp(trial), recording.trace.shape(wave)
        if shape is None:
            yield _line(trial.name, "amplitude", f"{ma_pp:.3g} mApp", "no samples", False)
            return
        allowed = max(AMPLITUDE_TOLERANCE * ma_pp, FLOOR_MA_PP / 2)
        # A wave whose plateau is too short to fill a window is measured partly in its ramps.
        lacking = max(shape.resolution + 2 / wave.frequency - (wave.end - 2 * wave.ramp), 0.0)
        share = 1 - lacking / (2 * wave.ramp) if wave.ramp else 1.0
        least, most = max(ma_pp * share - allowed, 0.0), ma_pp + allowed
        wanted = f"{least:.3g} to {most:.3g} mApp"
        yield _line(trial.name, "amplitude", wanted, f"{shape.ma_pp:.3f} mApp", least <= shape.ma_pp <= most)
        yield _offset_line(trial.name, shape.offset_ma)
        if shape.hz is None or not ma_pp:
            return
        allowed = (RAMP_HZ_TOLERANCE if lacking else FREQUENCY_TOLERANCE) * wave.frequency
        wanted = f"{wave.frequency:g} ± {allowed:.2g} Hz"
        yield _line(trial.name, "frequency", wanted, f"{shape.hz:.2f} Hz", abs(shape.hz - wave.frequency) <= allowed)
        # A stored program that was switched off early has not shown how it ends.
        ramps = {"ramp up": shape.rise} | ({"ramp down": shape.fall} if recording.times.told == math.inf else {})
        for what, seconds in ramps.items() if wave.ramp > _RESOLVED * shape.resolution else ():
            allowed = RAMP_TOLERANCE * wave.ramp + 2 * shape.resolution
            wanted = f"{wave.ramp:g} ± {allowed:.2g} s"
            yield _line(trial.name, what, wanted, f"{seconds:.2f} s", abs(seconds - wave.ramp) <= allowed)

    def _monitor(self, recording: Recording) -> Line:
        """Judge it as the guard would in a session, where a false alarm would cost a block."""
        plan = Plan(self._rig)
        plan.starting(recording.trial.wave, recording.times.starts[0])
        plan.started(recording.times.begun_by)
        plan.stopping(recording.times.told)
        plan.stopped(recording.times.ended)
        finding = Judge(recording.trace.rate, plan.plays).hear(recording.trace.times, recording.trace.milliamps)
        return _line(recording.trial.name, "monitor", "no alarm", finding.text if finding else "no alarm", not finding)

    def _stop(self, recording: Recording) -> Line:
        trial, told = recording.trial, recording.times.told + (self._results.delay or 0.0)
        longest = {"stop": STOP_S, "kill": KILLED_S}.get(trial.kind, trial.wave.ramp + STOP_S)
        shortest = max(trial.wave.ramp / 2 - 1 / trial.wave.frequency, 0.0)  # a pause ramps down, in whole cycles
        wanted = f"{shortest:.2g} to {longest:g} s" if shortest else f"at most {longest:g} s"
        flowing = recording.trace.beyond(max(_ENDED * self._ma_pp(trial) / 2, self._noise * 2), self._zero)
        if not len(flowing) or flowing[-1] < told - max(STOP_S, 1 / trial.wave.frequency):
            return _line(trial.name, "stop time", wanted, "there was no current to stop", False)
        if recording.trace.times[-1] < told + longest:
            return _line(trial.name, "stop time", wanted, "the monitor's stream broke off", False)
        seconds = max(flowing[-1] - told, 0.0)
        went_on = seconds > trial.wave.ramp + AFTER_STOP_S - 2 * LATE_S
        measured = f"it did not stop in {seconds:.1f} s" if went_on else f"{seconds:.3f} s"
        return _line(trial.name, "stop time", wanted, measured, shortest <= seconds <= longest)


def _offset_line(trial: str, offset_ma: float) -> Line:
    wanted = f"within ± {MOST_DC_MA * 1000:g} uA"
    return _line(trial, "offset", wanted, f"{round(offset_ma * 1000):+d} uA", abs(offset_ma) <= MOST_DC_MA)


def _line(trial: str, what: str, wanted: str, measured: str, passed: bool | None) -> Line:
    return Line(trial=trial, what=what, wanted=wanted, measured=measured, passed=passed)
