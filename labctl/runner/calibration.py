"""Walk the operator through measuring the stimulator on a dummy load. The guard owns the port here too."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue

import yaml

from labctl.config.loading import load_settings, parse_settings
from labctl.config.quantities import RESISTANCE, SWING, TIME, Dimension
from labctl.config.rig import Calibration, Rig
from labctl.console.words import means_stop
from labctl.errors import DeviceError, InputError
from labctl.io.files import replace
from labctl.messages import Message
from labctl.stimulation import dummy_load, requests
from labctl.stimulation.guard.client import PREPARING_S, GuardClient
from labctl.stimulation.interface import driver_for
from labctl.stimulation.measurements import note_gain
from labctl.streams.clock import LiveClock

Ask = Callable[[str], str]
_PHRASE = "dummy load"


def calibrate(path: Path, ask: Ask) -> Calibration:
    """Measure the rig's stimulator, and save the result in its file. `ask` puts a question to the operator."""
    rig, source = load_settings(path, Rig)
    if not rig.stimulator:
        raise InputError(f"{path} has no 'stimulator' to calibrate.")
    answer = ask(
        "Take the electrodes off everyone. Connect a resistor of about 5 kOhm across the stimulator's output, "
        f"and an isolated oscilloscope across the resistor.\nType '{_PHRASE}' when that is done"
    )
    if answer.strip().lower() != _PHRASE:
        raise InputError(f"Calibration puts out current, so it needs '{_PHRASE}' typed in full. Nothing was played.")
    ohms = _quantity(ask, "The resistor's value", RESISTANCE)
    with _bench(rig) as guard:
        measure = _measure_source if driver_for(rig.stimulator).can.programmable else _measure_stored_program
        calibration = measure(rig, guard, ask, ohms)
    replace(path, _with_calibration(source, calibration, str(path)))
    if calibration.gain:
        note_gain(calibration.wiring, calibration.gain, saved=True)
    return calibration


def _measure_source(rig: Rig, guard: _BenchGuard, ask: Ask, ohms: float) -> Calibration:
    assert rig.stimulator
    gains = []
    for level in range(len(dummy_load.LEVELS)):
        with guard.playing(level):
            which = f"Level {level + 1} of {len(dummy_load.LEVELS)}" + ", higher than the last" * bool(level)
            gains.append(dummy_load.measured_gain(rig, level, _milliamps(ask, ohms, f"{which}. ")))
            # Even if it is refused, a reading may show that the old calibration no longer holds.
            note_gain(rig.stimulator.wiring, gains[-1], saved=False)
        dummy_load.check_gains(rig, gains)  # before the next level, which a wrong gain would take past the limit
    return dummy_load.source_calibration(rig, guard.device, gains)


def _measure_stored_program(rig: Rig, guard: _BenchGuard, ask: Ask, ohms: float) -> Calibration:
    ask("Select the real (not the sham) program. If it has a trigger, make it wait for that now. Press Enter")
    with guard.playing(0):
        ask("Start it, unless the trigger has. Press Enter once it has ramped up")
        current = _milliamps(ask, ohms)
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
            if value := dimension.parse(typed):
                return value
            complaint = "It must be more than zero.\n"
        except InputError as error:
            complaint = f"{error}\n"


class _BenchGuard:
    def __init__(self, rig: Rig) -> None:
        self._replies: SimpleQueue[Message] = SimpleQueue()
        self.client = GuardClient(dummy_load.DummyLoadPrescriber(rig), self._replies.put)
        self.device = ""

    def open(self) -> None:
        opened = self._expect(requests.Stopped)
        if opened.cause != "opened":
            raise DeviceError(f"The stimulator cannot be used: {opened.detail}")
        self.device = opened.device

    @contextmanager
    def playing(self, level: int) -> Iterator[None]:
        self.client.send(requests.Prepare(step=level))
        self._expect(requests.Prepared)
        self.client.send(requests.Arm(step=level, by="operator"))
        self.client.send(requests.Start(step=level))
        stored = isinstance(self._expect(requests.Reply), requests.ConfirmStart)
        yield
        if not self._replies.empty():
            raise DeviceError("The test current ended before the reading was entered. Calibrate again.")
        self.client.send(requests.Halt())
        if not self._expect(requests.Stopped).confirmed:
            if not stored:
                raise DeviceError("The stop could not be confirmed. Switch the stimulator off by hand.")
            self.client.send(requests.Confirm(state="off"))

    def _expect[R: requests.Reply](self, kind: type[R]) -> R:
        try:
            reply = self._replies.get(timeout=PREPARING_S)
        except Empty:
            raise DeviceError("The guard did not answer.") from None
        if not isinstance(reply, kind) or (isinstance(reply, requests.Stopped) and kind is not requests.Stopped):
            raise DeviceError(f"Calibration was stopped. {getattr(reply, 'detail', '') or getattr(reply, 'text', '')}")
        return reply


@contextmanager
def _bench(rig: Rig) -> Iterator[_BenchGuard]:
    """The heartbeat has a thread here, since the main one waits for the operator."""
    closing = threading.Event()
    guard = _BenchGuard(rig)

    def beat() -> None:
        while not closing.wait(0.05):
            guard.client.supervise(LiveClock.now())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        guard.open()
        yield guard
    finally:
        closing.set()
        heart.join()
        guard.client.close()


def _with_calibration(source: bytes, calibration: Calibration, name: str) -> bytes:
    """Return the rig file with its calibration section replaced, and every other line as it was."""
    values = calibration.model_dump(mode="json", exclude_none=True)
    section = yaml.safe_dump({"calibration": values}, sort_keys=False, allow_unicode=True, width=1000)
    text = source.decode("utf-8-sig", errors="replace")
    kept = re.sub(r"(?m)^calibration\s*:.*\n?(?:[ \t]+.*\n?)*", "", text).rstrip()
    result = f"{kept}\n\n{section}".encode()
    try:
        parse_settings(result, Rig, name)
    except InputError:
        raise InputError(f"{name} is laid out in a way that labctl cannot edit. Add this to it:\n{section}") from None
    return result
