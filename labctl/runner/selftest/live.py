"""The self-test on a rig, from its checks to its report."""

import datetime
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from labctl.config.loading import load_settings
from labctl.config.protocol import Protocol
from labctl.config.rig import Rig, SelfTest
from labctl.config.rig_file import save_sections
from labctl.console.words import means_stop
from labctl.errors import DeviceError, InputError, LabctlError
from labctl.io.children import Child
from labctl.io.files import write_durably
from labctl.io.pipes import Link, StopLine
from labctl.runner.advice import naming_rig
from labctl.runner.dummy_load import Ask, Probe, guarded, require_dummy_load
from labctl.runner.job import claims_simulator
from labctl.runner.selftest.procedure import Procedure
from labctl.stimulation import limits, requests
from labctl.stimulation.interface import driver_for
from labctl.stimulation.measurements import outdated_calibration
from labctl.stimulation.monitor.objections import is_calibrated
from labctl.stimulation.monitor.sines import require_rate
from labctl.stimulation.monitor.traces import Trace
from labctl.stimulation.prescription import Prescriber
from labctl.stimulation.selftest.program import SelfTestPrescriber, program
from labctl.stimulation.selftest.results import Results
from labctl.streams.clock import LiveClock

_GIVEN_UP = "The self-test was stopped, and nothing was saved. Switch the stimulator off by hand: it is not proven."


def selftest(
    path: Path, protocol: Protocol | None, ask: Ask, say: Callable[[str], None], *, listen: bool = False
) -> tuple[SelfTest, Results]:
    """Test the rig in this file, write a report beside it, and note the result in it.

    With `listen`, a thread asks for the word 'stop' for as long as this process lives.
    """
    from labctl.report.selftest import selftest_page

    rig = load_settings(path, Rig)[0]
    try:
        _require_testable(rig, protocol, path)
    except InputError as error:
        raise InputError(naming_rig(str(error), path)) from None
    assert rig.stimulator
    trials = program(rig, protocol)
    prescriber = SelfTestPrescriber(rig, trials)
    with closing(Probe(rig)) as probe:
        require_rate(probe.header.rate, max(trial.wave.frequency for trial in trials))
        simulated = claims_simulator(rig) and probe.header.note("simulator/token") == rig.simulator_token
        if not simulated:
            require_dummy_load(ask)
        try:
            with closing(LiveLoad(prescriber, probe)) as load:
                if listen and driver_for(rig.stimulator).can.programmable:  # a stored program has its own questions
                    threading.Thread(target=load.await_stop, args=(ask,), daemon=True).start()
                results, recordings = Procedure(rig, load, partial(load.ask, ask), say).run(trials)
        except KeyboardInterrupt:
            raise LabctlError(_GIVEN_UP) from None
    now = datetime.datetime.now().astimezone()
    summary = SelfTest.model_validate(
        {
            "wiring": rig.tested_wiring,
            "rate": f"{probe.header.rate!r} Hz",
            "date": now.date(),
            "passed": results.passed,
            "delay": None if results.delay is None else f"{results.delay:.5f} s",
            "jitter": None if results.jitter is None else f"{results.jitter:.5f} s",
            "report": f"selftest-{now:%Y-%m-%d-%H%M%S}.html",
        }
    )
    write_durably(path.with_name(summary.report), selftest_page(rig, protocol, results, recordings, probe.header, now))
    save_sections(path, selftest=summary)
    return summary, results


def _require_testable(rig: Rig, protocol: Protocol | None, path: Path) -> None:
    if not rig.stimulator:
        raise InputError(f"{path} has no 'stimulator' to test.")
    if not rig.monitor:
        raise InputError(
            f"The self-test measures the current at a monitor, and {path} has none. Wire the stimulator's signal "
            "output to a spare input of the amplifier, name it like 'monitor: AUX1', and run 'labctl calibrate'."
        )
    if not is_calibrated(rig) or not rig.calibration or rig.calibration.wiring != rig.stimulator.wiring:
        raise InputError("The stimulator and the monitor must be calibrated as they are wired. Run 'labctl calibrate'.")
    if not rig.simulator_token and (outdated := outdated_calibration(rig)):
        raise InputError(outdated)
    if protocol and (reasons := limits.objections(protocol, rig)):
        raise InputError("\n".join(reasons))


class _InterruptibleClock(LiveClock):
    def __init__(self) -> None:
        self.given_up = threading.Event()

    def sleep(self, seconds: float) -> None:
        if self.given_up.wait(seconds):
            raise LabctlError(_GIVEN_UP)


class LiveLoad:
    def __init__(self, prescriber: Prescriber, probe: Probe) -> None:
        self._prescriber, self._probe = prescriber, probe
        self._stack = ExitStack()
        self.clock = _InterruptibleClock()
        self.guard = self._stack.enter_context(guarded(prescriber))
        self._left_to_others = False

    def await_stop(self, ask: Ask) -> None:
        with suppress(InputError):  # there is no terminal
            while not means_stop(ask("To give up, type 'stop'")):
                pass
            self.guard.press_stop()
            self.clock.given_up.set()

    def ask(self, ask: Ask, question: str) -> str:
        if means_stop(answer := ask(question)):
            raise LabctlError(_GIVEN_UP)
        return answer

    def trace(self) -> Trace:
        calibration = self._prescriber.rig.calibration
        assert calibration and calibration.monitor
        times, values = self._probe.pull()
        return Trace(times, (values - calibration.monitor.zero) / calibration.monitor.per_ma, self._probe.header.rate)

    def kill_runner(self, step: int, after: float) -> tuple[float, float]:
        """It must be the last trial, since this process gives up the port for it."""
        self._stack.close()
        self._left_to_others = True
        replies: SimpleQueue[Any] = SimpleQueue()
        # Semaphores of its own would be left behind by the kill.
        arguments = self._prescriber, self.guard.client.stop_line, step
        runner = Child("runner", f"{__name__}:_play_until_killed", arguments, replies.put)
        try:
            if not isinstance(started := replies.get(), requests.Started):
                raise started if isinstance(started, LabctlError) else DeviceError("The second runner failed to start.")
            self.clock.sleep(after)
            return started.onset, self.clock.now()
        finally:
            runner.kill()

    def close(self) -> None:
        """A new guard begins with a stop, whatever the killed runner's has left behind."""
        self._stack.close()
        if self._left_to_others:
            with guarded(self._prescriber):
                pass


def _play_until_killed(connection: Any, prescriber: Prescriber, stop_line: StopLine, step: int) -> None:
    inbox: SimpleQueue[Any] = SimpleQueue()
    link = Link(connection, inbox.put)
    try:
        with guarded(prescriber, stop_line) as guard:
            link.send(guard.start(step))
            inbox.get()  # or until the self-test itself has gone
    except LabctlError as error:
        link.send(error)
        link.close()
