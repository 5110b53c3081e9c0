"""A trigger box that carries markers only, served by a thread so that its pulses delay nothing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from labctl import plugins
from labctl.config.rig import MarkerBox
from labctl.stimulation.boxes import TriggerBox
from labctl.stimulation.interface import Clock
from labctl.stimulation.line import Line, claim_port


class MarkerPort:
    def __init__(self, settings: MarkerBox, clock: Clock, complain: Callable[[str], None]) -> None:
        self.box: TriggerBox = plugins.load("trigger_boxes", settings.box)
        self._clock, self._complain, self._working = clock, complain, True
        self._claim = claim_port(settings.port)
        self._line = Line(settings.port, {"baudrate": self.box.baud})
        self._thread = ThreadPoolExecutor(1)
        try:
            self.box.lower(self._line, clock)
        except BaseException:
            self.close()
            raise

    def mark(self, code: int) -> None:
        self._thread.submit(self._pulse, code)

    def close(self) -> None:
        self._thread.shutdown()
        self._line.close()
        self._claim.release()

    def _pulse(self, code: int) -> None:
        try:
            self.box.pulse(self._line, self._clock, code)
            self._working = True
        except Exception as error:
            self._line.close()
            if self._working:
                self._complain(f"The marker box failed ({error}). LSL markers are still recorded.")
            self._working = False
