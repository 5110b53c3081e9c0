"""The simulator, the guard and the drivers in one process, on a virtual clock."""

import time
from collections.abc import Iterator

import numpy as np

from labctl.config.loading import parse_settings
from labctl.config.rig import Rig
from labctl.config.roles import EEG
from labctl.errors import LabctlError
from labctl.io.pipes import Beat
from labctl.messages import Message
from labctl.runner import advice, preflight
from labctl.runner.fast_loop import CHUNK_S, FastController, FastTap
from labctl.runner.job import Job
from labctl.runner.room import Room, Take
from labctl.runner.simulator import create_world
from labctl.session.events import Measure, Show
from labctl.session.inputs import DisplayLost, Flip
from labctl.session.setup import Setup
from labctl.stimulation.guard.machine import Guard
from labctl.stimulation.requests import GuardLost, Reply, Request
from labctl.store.journal import Check

_VIRTUAL_PORT = "socket://127.0.0.1:0"


class VirtualClock:
    """Stands still until it is told to sleep."""

    def __init__(self, start: float = 1000.0) -> None:
        self.time, self.epoch = start, time.time() - start
        self.suspended = 0.0

    def now(self) -> float:
        return self.time

    def wall(self) -> float:
        return self.epoch + self.time

    def boot(self) -> str:
        return ""

    def slept(self) -> float:
        return self.suspended

    def sleep(self, seconds: float) -> None:
        self.advance_to(self.time + seconds)

    def advance_to(self, time: float) -> None:
        self.time = max(self.time, time)


class FastRoom(Room):
    clock: VirtualClock

    def __init__(self, job: Job, clock: VirtualClock | None = None) -> None:
        assert job.simulation
        self.clock, self._job = clock or VirtualClock(), job
        self.clock.epoch += 86_400 * job.simulation.days_later
        self._world = create_world(job.simulation, self.clock, _VIRTUAL_PORT)
        self._guard: Guard | None = None
        self._tap: FastTap | None = None
        self._controller = FastController()
        self._produced: list[tuple[str, np.ndarray, np.ndarray]] = []
        self._stop_pressed = False
        self.rig_source = self._world.rig_text().encode()
        super().__init__(job.experiment, parse_settings(self.rig_source, Rig, "the simulator's rig"))

    def connect(self, *, left_handed: bool) -> Iterator[Check]:
        protocol = self.experiment.protocol
        self.headers = {name: one for name, one in self._world.headers.items() if name == EEG or name in protocol.needs}
        if protocol.stimulated_blocks:
            yield self._start_guard()
        yield from preflight.needs_checks(protocol, self.headers)
        yield from self.read_layouts(left_handed=left_handed)

    def begin(self, setup: Setup) -> None:
        pass

    def gather(self, take: Take, until: float) -> None:
        guard = self._guard
        if guard and self._stop_pressed:
            self._stop_pressed = False
            self.inbox += guard.stop("stop")
        if not self.inbox:
            self._pass_time(until)
        self._produce()
        produced, self._produced = self._produced, []
        for stream, times, data in produced:
            take(stream, times, data)

    def send(self, output: Message | Measure) -> None:
        if isinstance(output, Show):
            self.inbox.append(Flip(number=output.number, onset=self.clock.now()))
        elif isinstance(output, Measure):
            self.inbox.append(output.run())
        elif isinstance(output, Request) and self._guard:
            self.inbox += self._guard.handle(output)

    def publish(self, text: str, time: float) -> None:
        self._world.hear(text)

    def stop_current(self) -> None:
        self._stop_pressed = True  # Ctrl-C can land in the middle of one of the guard's calls

    def break_down(self, fault: str) -> None:
        if fault == "display-crash":
            self.inbox.append(DisplayLost())
        elif fault == "guard-crash" and self._guard:
            self.inbox.append(GuardLost(how="died"))
            self._start_guard()
        elif fault == "controller-crash":
            self._controller.mishap = "died"
        elif fault == "runner-crash":
            resume = advice.resume_command(self._job.part.folder, fast=True)
            raise LabctlError(f"The runner crashed, as rehearsed. Go on with: {resume}")

    def close(self) -> None:
        if self._guard:
            self._guard.close()

    def _pass_time(self, until: float) -> None:
        """Serve the guard until then, or until it has something to say. Its own deadlines depend on the condition."""
        guard = self._guard
        while True:
            next_chunk = self.clock.now() + CHUNK_S if self._controller.is_invited else until
            self.clock.advance_to(min(until, next_chunk, guard.deadline if guard else until))
            if guard:
                self.inbox += guard.handle(Beat()) + self._serve_controller(guard) + guard.poll()
            if self.inbox or self.clock.now() >= until:
                return

    def _serve_controller(self, guard: Guard) -> list[Reply]:
        if self._controller.is_invited:
            self._produce()
        replies = []
        while self._controller.asks:
            replies += guard.hear_controller(self._controller.asks.pop(0))
        return replies

    def _produce(self) -> None:
        """Give what the streams have sent by now to all who read them."""
        rhythm = self.experiment.protocol.rhythm
        for stream, times, data in self._world.samples(self.headers):
            self._produced.append((stream, times, data))
            if self._tap and stream == EEG:
                self._tap.offer(times, data)
            if rhythm and stream == rhythm.stream:
                self._controller.hear(times, data, self.clock.now())

    def _start_guard(self) -> Check:
        prescriber = self._job.prescriber(self.rig)
        self._tap = FastTap(self.headers[EEG], self._produce) if prescriber.is_monitored else None
        self._controller = FastController()
        opener = self._world.open_port
        self._guard = Guard(prescriber, self.clock, opener, monitor=self._tap, controller=self._controller)
        self.inbox.append(opened := self._guard.open())
        return preflight.device_check(opened, self.rig)
