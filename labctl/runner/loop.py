"""The loop round the engine, for live and fast sessions alike."""

from contextlib import ExitStack, suppress

import numpy as np

from labctl.config.roles import MARKERS
from labctl.console.terminal import Terminal
from labctl.errors import LabctlError
from labctl.io import terminals
from labctl.messages import Message
from labctl.runner import advice, bookkeeping, design_checks, logbook, monitor_checks, preflight, signals
from labctl.runner.job import Job
from labctl.runner.markers import marker_text
from labctl.runner.operator_stand_in import SCRIPTED, OperatorStandIn
from labctl.runner.recap import story_so_far
from labctl.runner.room import Room
from labctl.session import events
from labctl.session.engine import Engine
from labctl.session.inputs import ClockOffset, Operator, Remark, Tick
from labctl.store.journal import Check
from labctl.tasks.catalogue import carry_out_step

FLUSH_S = 0.04
OFFSET_S = 5.0


def run_checks(job: Job, room: Room) -> list[Check]:
    """Run preflight, which also connects the room."""
    checks = [*preflight.rig_checks(job, room.rig), *monitor_checks.file_checks(job.experiment.protocol, room.rig)]
    checks += room.connect(left_handed=job.participant.left_handed)
    if room.loop_delay is not None:
        checks += monitor_checks.rhythm_checks(bookkeeping.setup_for(job, room))
    if job.participant.id and room.eeg:
        specs = room.needed_specs(left_handed=job.participant.left_handed)
        checks += preflight.unmixing_checks(job, specs, room.eeg.labels)
    if job.participant.id:
        checks += preflight.participant_checks(job, room.rig, room.clock)
        checks += design_checks.design_checks(job, room.clock.wall())
    if room.eeg:
        checks += design_checks.channel_checks(job, room.eeg)
    checks.append(preflight.disk_check(job.experiment, list(room.headers.values()), job.study.folder))
    return [check.model_copy(update={"remedy": advice.naming_rig(check.remedy, job.rig_path)}) for check in checks]


def conduct(job: Job, room: Room) -> None:
    """Run preflight, and then the session until it ends. Nothing is written unless preflight passes."""
    with ExitStack() as stack:
        terminal = stack.enter_context(Terminal(job.experiment.protocol)) if job.options.terminal else None
        if terminal and not job.options.fast:
            stack.enter_context(terminals.without_selecting())
        checks = run_checks(job, room)
        if any(check.status == "fail" for check in checks):
            raise preflight.PreflightError(checks)
        if terminal:
            terminal.show_checks(checks)
        loop = Loop(job, room, checks, terminal)
        try:
            with signals.taken_as_commands(loop.command, live=not job.options.fast):
                loop.run()
        except BaseException as error:
            room.stop_current()
            with suppress(OSError):
                loop.recorder.close()
            if isinstance(error, OSError):
                resume = advice.resume_command(job.part.folder, fast=job.options.fast, manual=job.options.manual)
                remedy = f"What was recorded is safe. Mend it, then run: {resume}"
                raise LabctlError(f"Recording failed, so the session was stopped: {error}. {remedy}") from None
            raise
        loop.recorder.close()


class Loop:
    """Whatever it gives the engine, it also gives the recorder."""

    def __init__(self, job: Job, room: Room, checks: list[Check], terminal: Terminal | None) -> None:
        self.room, self.terminal = room, terminal
        setup = bookkeeping.setup_for(job, room)
        self.engine = Engine(setup, carry_out_step, job.so_far())
        room.begin(setup)
        self.recorder = bookkeeping.open_part(job, room, setup, checks)
        logbook.begin(job.part, checks)
        autopilot = job.participant.simulated and not job.options.manual

        def attended() -> bool:
            return room.has_console() or bool(terminal and terminal.attended(expected=not autopilot))

        self.stand_in = OperatorStandIn(
            autopilot=autopilot,
            attended=attended,
            faults=job.options.faults,
            answers=job.simulation.answers if job.simulation else {},
        )
        room.inbox.extend(Remark(text=f"Amendment: {text}") for text in job.amendments)
        room.inbox.extend(Remark(text=check.message) for check in checks if check.is_deviation)
        if terminal:
            for message in story_so_far(job):
                terminal.take_note(message)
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
        room = self.room
        engine = self.engine
        now = self.room.clock.now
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
            said = [output for output in outputs if isinstance(output, Message)]
            self.recorder.entry(now, message, said)
        for output in outputs:
            self.room.send(output)
        for output in said:
            self.stand_in.hear(output)
            logbook.note(output)
            if self.terminal:
                self.terminal.show(output)
            if text := marker_text(output):
                time = output.time if isinstance(output, events.Onset) else now
                self.recorder.marker(time, text)
                self.room.publish(text, time)

    def _note_offsets(self) -> float:
        now = self.room.clock.now()
        self.recorder.clock_offset(MARKERS, now, 0.0)
        for stream in self.room.headers:
            offset = self.room.clock_offset(stream)
            self.recorder.clock_offset(stream, now, offset)
            self._give(ClockOffset(stream=stream, offset=offset))
        return now + OFFSET_S

    def _attend(self) -> None:
        if command := self.stand_in.command():
            self.command(command)
        elif (fault := self.stand_in.due(self.room.clock.now())) in SCRIPTED:
            self.command(Operator.model_validate({"action": fault, "text": "rehearsed", "by": "simulator"}))
        elif fault:
            self.room.break_down(fault)
