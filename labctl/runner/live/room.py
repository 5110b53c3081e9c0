"""A room in real time: LSL streams, the guard's process and the windows."""

import os
import secrets
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from labctl.config.rig import Rig
from labctl.config.roles import EEG, TRACKER
from labctl.console.messages import ConsoleConfig
from labctl.display.messages import DisplayConfig
from labctl.errors import InputError
from labctl.io.awake import kept_awake
from labctl.io.children import has_screen
from labctl.io.log import LOG
from labctl.io.pipes import StopLine
from labctl.messages import Message
from labctl.predictor.features import Features
from labctl.runner import monitor_checks, preflight
from labctl.runner.job import Job
from labctl.runner.live import survey, windows
from labctl.runner.live.inlets import Inlets
from labctl.runner.live.marker_box import MarkerPort
from labctl.runner.markers import trigger_code
from labctl.runner.recap import story_so_far
from labctl.runner.room import Room, Take
from labctl.session import events, inputs
from labctl.session.setup import Setup
from labctl.stimulation.guard.client import GuardClient
from labctl.stimulation.requests import Mark, Request
from labctl.store.journal import Check
from labctl.streams import loopback, lsl, mouse
from labctl.streams.clock import LiveClock
from labctl.streams.header import Header
from labctl.streams.layouts import tracker_layout

POLL_S = 0.005
TRAINS_POLL_S = 0.001
"""While a flip can release a train, it must not wait long in the inbox."""
CHORES_S = 0.04
_STALLED_S = 0.5


class LiveRoom(Room):
    def __init__(self, job: Job, rig: Rig, rig_source: bytes) -> None:
        self._replaced_tracker = rig.tracker if job.options.mouse else None
        self._mouse_id = f"labctl-mouse-{secrets.token_hex(8)}" if job.options.mouse else ""
        if self._mouse_id:
            rig = rig.model_copy(update={"tracker": mouse.settings(self._mouse_id)})
        super().__init__(job.experiment, rig)
        if rig.simulator_token:
            loopback.confine()
        self.clock = LiveClock()
        self.rig_source = rig_source
        self._job = job
        self._stack = ExitStack()
        self._worker = self._stack.enter_context(ThreadPoolExecutor(1))
        self._inlets: dict[str, lsl.Connection] = {}
        self._guard: GuardClient | None = None
        self._marker_port: MarkerPort | None = None
        self._display: windows.Window | None = None
        self._console: windows.Window | None = None
        self._windowed = not job.options.headless and has_screen()
        self._covered_monitor: tuple[int, int] | None = None
        self._chores_done = self._looked = 0.0
        self._poll_s = POLL_S

    def connect(self, *, left_handed: bool) -> Iterator[Check]:
        # The guard goes first: after a crash, current may still be flowing.
        if self.experiment.protocol.stimulated_blocks and self.rig.stimulator:
            self._guard = GuardClient(self._job.prescriber(self.rig), self.inbox.append)
            self._stack.callback(self._guard.close)
        if not self._stack.enter_context(kept_awake()) and not self.rig.simulator_token:
            yield preflight.warn(
                "sleep", "labctl cannot keep this computer awake.", "Switch off sleep and the screen saver by hand."
            )
        if self._mouse_id:  # the window is then a stream's source
            self._open_display(mouse.header(self._mouse_id), left_handed).wait_until_ready()
        inlets = Inlets(self.rig, self.experiment.protocol, self._stream_changed)
        self._stack.callback(inlets.close)
        yield from inlets.open()
        self._inlets = inlets.by_name
        self.headers = {name: inlet.header for name, inlet in self._inlets.items()}
        yield from self.read_layouts(left_handed=left_handed)
        if self._windowed and not self._display:
            self._open_display(self.headers[TRACKER] if self.tracker else None, left_handed)
        yield from self._survey_streams(left_handed=left_handed)
        yield from inlets.second_look(unwanted=self._replaced_tracker)
        if self._guard:
            yield preflight.device_check(self._guard.wait_until_open(), self.rig)
        yield from self._open_marker_box()
        yield from self._display_checks()

    def begin(self, setup: Setup) -> None:
        self._outlet = lsl.open_outlet(self.marker_header)
        if self._windowed and self._job.options.console:
            title = f"sub-{self._job.participant.id} · {setup.protocol.name}"
            drawn = EEG, TRACKER, *([setup.protocol.rhythm.stream] if setup.protocol.rhythm else [])
            streams = {name: self.headers[name].address for name in drawn if name in self.headers}
            config = ConsoleConfig(title=title, setup=setup, streams=streams, covered_monitor=self._covered_monitor)
            self._console = windows.open_console(config, self._stop_line, self.inbox.append)
            self._stack.callback(self._console.close)
            self._console.wait_until_ready()
        for message in story_so_far(self._job):
            windows.tell_windows(message, self._display, self._console)
        # The simulated participant, or a recorder that waits for the stream, must not miss the first marker.
        simulated = any(header.note("simulator/token") for header in self.headers.values())
        self._outlet.wait_for_consumers(lsl.CONNECT_S if simulated else 0.5)
        for inlet in self._inlets.values():
            inlet.pull()

    def gather(self, take: Take, until: float) -> None:
        wait = 0.0 if self.inbox else min(max(until - self._looked, 0.0), self._poll_s)
        first, first_inlet = next(iter(self._inlets.items()))  # it wakes the loop, and the others are polled
        times, data = first_inlet.pull(wait)
        if len(times):
            take(first, times, data)
        now = self._looked = self.clock.now()
        if self.inbox or now >= until or now >= self._chores_done + CHORES_S:
            for stream, inlet in self._inlets.items():
                times, data = inlet.pull()
                if len(times):
                    take(stream, times, data)
            self._supervise(now)

    def send(self, output: Message | events.Measure) -> None:
        if isinstance(output, events.Measure):
            number = output.number
            self._worker.submit(output.run).add_done_callback(lambda done: self._measured(number, done))
            return
        if isinstance(output, Request) and self._guard:
            self._guard.send(output)
        elif isinstance(output, events.Show) and not self._display:
            self.inbox.append(inputs.Flip(number=output.number, onset=self.clock.now()))
        elif isinstance(output, events.Onset) and (code := trigger_code(output.scene)):
            self._mark(code)
        elif isinstance(output, events.CurrentOn | events.CurrentOff):
            self._poll_s = TRAINS_POLL_S if isinstance(output, events.CurrentOn) and output.in_trains else POLL_S
        windows.tell_windows(output, self._display, self._console)

    def publish(self, text: str, time: float) -> None:
        self._outlet.push_sample([text], time)

    def stop_current(self) -> None:
        if self._stop_line:
            self._stop_line.press()

    def break_down(self, fault: str) -> None:
        if fault == "runner-crash":
            os._exit(1)
        if fault == "controller-crash" and self._guard:
            self._guard.child.crash_children()
        owner = {"display-crash": self._display, "console-crash": self._console, "guard-crash": self._guard}.get(fault)
        if owner:
            owner.child.crash()

    def clock_offset(self, stream: str) -> float:
        return self._inlets[stream].clock_offset()

    def has_console(self) -> bool:
        return bool(self._console and not self._console.given_up)

    def close(self) -> None:
        if self._guard:  # before the windows, which may take a while
            self._guard.close()
        self._stack.close()

    @property
    def _stop_line(self) -> StopLine | None:
        return self._guard.stop_line if self._guard else None

    def _mark(self, code: int) -> None:
        if self._marker_port:
            self._marker_port.mark(code)
        elif self._guard and self.rig.shares_box:
            self._guard.send(Mark(code=code))

    def _supervise(self, now: float) -> None:
        stalled, self._chores_done = now - self._chores_done > _STALLED_S, now
        for owner in (self._guard, self._display, self._console):
            if owner and stalled:
                owner.child.forgive()
        if self._guard:
            self._guard.supervise(now)
        console_lost, display_lost = (one and one.reopen_if_lost() for one in (self._console, self._display))
        if "froze" in (console_lost, display_lost) and self._guard and self._guard.could_stop_current:
            self.stop_current()
            text = "A window froze, and may have swallowed a STOP."
            self.inbox.append(inputs.Operator(action="stop", text=text, by="labctl"))
        if self._display and display_lost:
            self.inbox.append(inputs.DisplayLost())
            if self._display.given_up:
                self.inbox.append(inputs.Operator(action="end", text="The participant's window is lost.", by="labctl"))

    def _measured(self, number: int, done: Future[inputs.Measured]) -> None:
        if error := done.exception():
            LOG.error("A rest could not be measured.", exc_info=error)
            features = Features(problems=(f"The features could not be computed: {error}",))
            self.inbox.append(inputs.Measured(number=number, features=features))
        else:
            self.inbox.append(done.result())

    def _survey_streams(self, *, left_handed: bool) -> Iterator[Check]:
        # After real current the amplifier may be at its rail, and to say so would tell the condition.
        may_judge_eeg = not self._job.recovering(self.clock)
        for name, (times, data) in survey.watch(self._inlets, self.clock).items():
            inlet = self._inlets[name]
            # A stored program that a crash left running is real or sham, and the guard raises the alarm for both.
            if self._guard and self.monitor and name == self.monitor.stream and may_judge_eeg:
                yield monitor_checks.reading_check(self.monitor, data)
            if name in self.others and inlet.header.rate < survey.SLOWEST_JUDGED_HZ:
                continue
            slowest = 1.25 / self.experiment.protocol.task.max_gap if name == TRACKER else 0.0
            yield survey.rate_check(name, inlet.header, times + inlet.clock_offset(), self.clock.now(), slowest)
            if name == TRACKER and self.tracker and len(times):
                yield survey.hand_check(self.tracker, data)
            if name == EEG and self.eeg and may_judge_eeg:
                specs = self.needed_specs(left_handed=left_handed)
                rehearsal = bool(self.rig.simulator_token)
                yield from survey.signal_checks(self.eeg, self.rig.mains, data, specs, rehearsal=rehearsal)

    def _stream_changed(self, name: str, how: str) -> None:
        problem = f"The {'EEG' if name == EEG else name} stream came back changed, so it is NOT being recorded: {how}."
        remedy = "Restart it with its earlier settings. Or end the session, and resume it with the new ones."
        self.inbox.append(inputs.Remark(text=f"{problem} {remedy}"))

    def _open_marker_box(self) -> Iterator[Check]:
        if not self.rig.marker_box or (self.rig.shares_box and self._guard):
            return
        try:
            self._marker_port = MarkerPort(
                self.rig.marker_box, self.clock, lambda text: self.inbox.append(inputs.Remark(text=text))
            )
        except (InputError, OSError, ValueError) as error:
            yield preflight.fail("marker box", error, "Check its cable and 'marker_box.port'.")
            return
        self._stack.callback(self._marker_port.close)
        yield preflight.ok("marker box", f"{self._marker_port.box.name} is open.")

    def _display_checks(self) -> Iterator[Check]:
        settings = self.rig.display
        if not self._display:
            yield preflight.no_window_check(self._job, self.rig)
        elif ready := self._display.wait_until_ready():
            yield from preflight.monitor_checks(self._job, settings, ready)
            if settings.fullscreen and settings.screen <= len(ready.monitors):
                self._covered_monitor = ready.monitors[settings.screen - 1]
        else:
            remedy = "See above." if self._job.options.mouse else "See above, or use --headless."
            yield preflight.fail("display", "The participant's window did not open.", remedy)

    def _open_display(self, tracker: Header | None, left_handed: bool) -> windows.Window:
        config = DisplayConfig.of(
            self.experiment.protocol,
            self.rig.display,
            tracker=(tracker.address, tracker_layout(tracker, self.rig.tracker)) if tracker else None,
            left_handed=left_handed,
            mouse=bool(self._mouse_id),
        )
        self._display = windows.open_display(config, self._stop_line, self.inbox.append)
        self._stack.callback(self._display.close)
        return self._display
