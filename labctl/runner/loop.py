"""The loop round the engine, for live and fast sessions alike."""

import datetime
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version

import numpy as np

from labctl.console.terminal import Terminal
from labctl.errors import LabctlError
from labctl.files import write_durably
from labctl.messages import Message
from labctl.runner import preflight
from labctl.runner.attendant import SCRIPTED, Attendant
from labctl.runner.job import Job
from labctl.runner.markers import marker_text
from labctl.runner.room import Room
from labctl.session import events
from labctl.session.engine import Engine
from labctl.session.inputs import ClockOffset, Operator, Tick
from labctl.session.setup import Setup
from labctl.store.journal import Check, JournalHeader
from labctl.store.recorder import Recorder
from labctl.streams.header import marker_header

FLUSH_S = 0.04
OFFSET_S = 5.0


def run_checks(job: Job, room: Room) -> list[Check]:
    """Run preflight, which also connects the room."""
    checks = [*preflight.rig_checks(job.experiment, room.rig), *room.connect(left_handed=job.participant.left_handed)]
    if job.participant.id:
        checks += preflight.unmixing_checks(job, room.eeg)
        checks += preflight.participant_checks(job, room.rig, room.clock.wall())
    return [*checks, preflight.disk_check(job.experiment, list(room.headers.values()), job.study.folder)]


def conduct(job: Job, room: Room) -> None:
    """Run preflight, and then the session until it ends. Nothing is written unless preflight passes."""
    with ExitStack() as stack:
        terminal = stack.enter_context(Terminal(job.experiment.protocol)) if job.options.terminal else None
        checks = run_checks(job, room)
        if any(check.status == "fail" for check in checks):
            raise preflight.PreflightError(checks)
        if terminal:
            terminal.show_checks(checks)
        loop = Loop(job, room, checks, terminal)
        try:
            with _ctrl_c_ends_session(loop):
                loop.run()
        except BaseException as error:
            room.stop_current()
            with suppress(OSError):
                loop.recorder.close()
            if isinstance(error, OSError):
                advice = f"What was recorded is safe. Mend it, then run: labctl resume {job.part.folder}"
                raise LabctlError(f"Recording failed, so the session was stopped: {error}. {advice}") from None
            raise
        loop.recorder.close()


class Loop:
    """Whatever it gives the engine, it also gives the recorder."""

    def __init__(self, job: Job, room: Room, checks: list[Check], terminal: Terminal | None) -> None:
        assert room.eeg
        self.room, self.terminal = room, terminal
        setup = Setup(
            protocol=job.experiment.protocol,
            models=job.experiment.models,
            eeg=room.eeg,
            tracker=room.tracker,
            mains=room.rig.mains,
            seed=job.seed,
            left_handed=job.participant.left_handed,
            unmixing=job.unmixing(),
        )
        self.engine = Engine(setup, job.progress())
        room.begin(setup)
        self.recorder = _open_recorder(job, room, setup, checks)
        autopilot = job.participant.simulated and not job.options.manual

        def attended() -> bool:
            return room.has_console() or bool(terminal and terminal.attended(expected=not autopilot))

        self.attendant = Attendant(
            autopilot=autopilot,
            attended=attended,
            faults=job.options.faults,
            answers=job.simulation.answers if job.simulation else {},
        )
        if terminal and not job.options.fast:
            terminal.listen(self.command)

    def command(self, command: Operator) -> None:
        """Take an operator's command, from any thread."""
        if command.action == "stop":
            self.room.stop_current()
        self.room.inbox.append(command)

    def take(self, stream: str, times: np.ndarray, data: np.ndarray) -> None:
        self.recorder.samples(stream, times, data)
        self.engine.push(stream, times, data)

    def run(self) -> None:
        room, engine, now = self.room, self.engine, self.room.clock.now
        next_offsets, next_flush = self._note_offsets(), 0.0
        while not engine.finished:
            room.gather(self.take, engine.deadline)
            if room.inbox:
                self._give(room.inbox.popleft())
            elif (time := now()) >= engine.deadline:
                self._give(Tick())
            elif time < next_flush:
                continue
            self.recorder.flush()
            next_flush = now() + FLUSH_S
            if now() >= next_offsets:
                next_offsets = self._note_offsets()
            self._attend()
        self._give(Tick())  # puts the last markers under a checksum

    def _give(self, message: Message) -> None:
        now, outputs = self.room.clock.now(), []
        try:
            outputs = self.engine.handle(message, now)
        finally:
            self.recorder.entry(now, message, said := [output for output in outputs if isinstance(output, Message)])
        for output in outputs:
            self.room.send(output)
        for output in said:
            self.attendant.hear(output)
            if self.terminal:
                self.terminal.show(output)
            if text := marker_text(output):
                time = output.time if isinstance(output, events.Onset) else now
                self.recorder.marker(time, text)
                self.room.publish(text, time)

    def _note_offsets(self) -> float:
        now = self.room.clock.now()
        self.recorder.clock_offset("markers", now, 0.0)
        for stream in self.room.streams:
            offset = self.room.clock_offset(stream)
            self.recorder.clock_offset(stream, now, offset)
            self._give(ClockOffset.model_validate({"stream": stream, "offset": offset}))
        return now + OFFSET_S

    def _attend(self) -> None:
        if command := self.attendant.command():
            self.command(command)
        elif (fault := self.attendant.due(self.room.clock.now())) in SCRIPTED:
            self.command(Operator.model_validate({"action": fault, "text": "rehearsed", "by": "simulator"}))
        elif fault:
            self.room.break_down(fault)


def _open_recorder(job: Job, room: Room, setup: Setup, checks: list[Check]) -> Recorder:
    part = job.part
    job.study.enrol(job.participant)
    part.folder.mkdir(exist_ok=True)
    sources = job.experiment.sources | {"rig.yaml": room.rig_source}
    for name, source in sources.items():
        write_durably(part.file(name), source)
    notes = {"labctl_layout": setup.eeg.model_dump_json(), "labctl_mains": repr(setup.mains)}
    eeg = room.headers["eeg"]
    streams = room.headers | {"eeg": eeg.with_notes(notes), "markers": marker_header(eeg)}
    header = JournalHeader(
        labctl=version("labctl"),
        participant=job.participant.id,
        started=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        simulated=job.participant.simulated,
        simulation=job.simulation,
        streams=tuple(streams),
        preflight=tuple(checks),
        setup=setup,
    )
    return Recorder(part, header, streams, sync=not job.options.fast)


@contextmanager
def _ctrl_c_ends_session(loop: Loop) -> Iterator[None]:
    """The first Ctrl-C is STOP and an orderly end. A second is the usual KeyboardInterrupt."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def end(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loop.command(Operator(action="stop", text="Ctrl-C"))
        loop.command(Operator(action="end", text="Ctrl-C"))

    before = signal.signal(signal.SIGINT, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
