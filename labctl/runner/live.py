"""A room in real time: LSL streams, the guard's process and the windows."""

import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np

from labctl.config.rig import Rig
from labctl.console.brief import ConsoleBrief
from labctl.display.brief import DisplayBrief, StreamAddress
from labctl.errors import InputError
from labctl.links import StopLine
from labctl.messages import Message
from labctl.predictor.features import Features
from labctl.runner import preflight, survey, windows
from labctl.runner.children import has_screen
from labctl.runner.guardian import Guardian
from labctl.runner.job import Job
from labctl.runner.marker_box import MarkerPort
from labctl.runner.markers import CODES
from labctl.runner.room import Room, Take
from labctl.session import events, inputs
from labctl.session.setup import Setup
from labctl.stimulation.requests import Mark, Request
from labctl.store.journal import Check
from labctl.streams import loopback, lsl
from labctl.streams.clock import LiveClock
from labctl.streams.header import marker_header

POLL_S = 0.005
CHORES_S = 0.04
FIND_S = 5.0
TWIN_S = 0.5  # for two streams that match to have both answered
_STALLED_S = 0.5


class LiveRoom(Room):
    def __init__(self, job: Job, rig: Rig, rig_source: bytes) -> None:
        super().__init__(job.experiment, rig)
        if rig.simulator_token:
            loopback.confine()
        self.clock, self.rig_source, self._job = LiveClock(), rig_source, job
        self._stack = ExitStack()
        self._worker = self._stack.enter_context(ThreadPoolExecutor(1))
        self._inlets: dict[str, lsl.Connection] = {}
        self._guardian: Guardian | None = None
        self._marker_port: MarkerPort | None = None
        self._display: windows.Window | None = None
        self._console: windows.Window | None = None
        self._windowed = not job.options.headless and has_screen()
        self._covered_monitor: tuple[int, int] | None = None
        self._chores_done = self._looked = 0.0

    def connect(self, *, left_handed: bool) -> Iterator[Check]:
        # The guard goes first: after a crash, current may still be flowing.
        if self.experiment.protocol.blocks and self.rig.stimulator:
            self._guardian = Guardian(self._job.prescriber(self.rig), self.inbox.append)
            self._stack.callback(self._guardian.close)
        directory = lsl.Directory()
        yield from self._open_streams(directory)
        yield from self.read_layouts(left_handed=left_handed)
        if self._windowed:
            self._display = windows.open_display(self._display_brief(left_handed), self._stop_line, self.inbox.append)
            self._stack.callback(self._display.close)
        yield from self._survey_streams(directory, left_handed=left_handed)
        if self._guardian:
            yield preflight.device_check(self._guardian.wait_until_open(), self.rig)
        yield from self._open_marker_box()
        yield from self._display_checks()

    def begin(self, setup: Setup) -> None:
        self._outlet = lsl.open_outlet(marker_header(self.headers["eeg"]))
        if self._windowed and self._job.options.console:
            title = f"sub-{self._job.participant.id} · {setup.protocol.name}"
            streams = {key: self._address(key) for key in self.streams}
            brief = ConsoleBrief(title=title, setup=setup, streams=streams, covered_monitor=self._covered_monitor)
            self._console = windows.open_console(brief, self._stop_line, self.inbox.append)
            self._stack.callback(self._console.close)
            self._console.wait_until_ready()
        for event in self._job.history:
            if isinstance(event, windows.CARRIED_OVER):
                windows.tell_windows(event, self._display, self._console)
        # The simulated participant, or a recorder that waits for the stream, must not miss the first marker.
        simulated = self.headers["eeg"].note("simulator/token")
        self._outlet.wait_for_consumers(lsl.CONNECT_S if simulated else 0.5)
        for inlet in self._inlets.values():
            inlet.pull()

    def gather(self, take: Take, until: float) -> None:
        wait = 0.0 if self.inbox else min(max(until - self._looked, 0.0), POLL_S)
        times, data = self._inlets["eeg"].pull(wait)
        if len(times):
            take("eeg", times, data)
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
        if isinstance(output, Request) and self._guardian:
            self._guardian.send(output)
        elif isinstance(output, events.Show) and not self._display:
            self.inbox.append(inputs.Flip(number=output.number, onset=self.clock.now()))
        elif isinstance(output, events.Onset) and self._marker_port:
            self._marker_port.mark(CODES[output.scene.kind])
        elif isinstance(output, events.Onset) and self._guardian and self.rig.shares_box:
            self._guardian.send(Mark(code=CODES[output.scene.kind]))
        windows.tell_windows(output, self._display, self._console)

    def publish(self, text: str, time: float) -> None:
        self._outlet.push_sample([text], time)

    def stop_current(self) -> None:
        if self._stop_line:
            self._stop_line.release()

    def break_down(self, fault: str) -> None:
        if fault == "runner-crash":
            os._exit(1)
        owner = {"display-crash": self._display, "console-crash": self._console, "guard-crash": self._guardian}.get(
            fault
        )
        if owner:
            owner.child.crash()

    def clock_offset(self, stream: str) -> float:
        return self._inlets[stream].clock_offset()

    def has_console(self) -> bool:
        return bool(self._console and not self._console.given_up)

    def close(self) -> None:
        if self._guardian:  # before the windows, which may take a while
            self._guardian.close()
        self._stack.close()

    @property
    def _stop_line(self) -> StopLine | None:
        return self._guardian.stop_line if self._guardian else None

    def _supervise(self, now: float) -> None:
        stalled, self._chores_done = now - self._chores_done > _STALLED_S, now
        for owner in (self._guardian, self._display, self._console):
            if owner and stalled:
                owner.child.forgive()
        if self._guardian:
            self._guardian.supervise(now)
        console_lost, display_lost = (one and one.reopen_if_lost() for one in (self._console, self._display))
        if "froze" in (console_lost, display_lost) and self._guardian and self._guardian.could_stop_current:
            self.stop_current()
            text = "A window froze, and may have swallowed a STOP."
            self.inbox.append(inputs.Operator(action="stop", text=text, by="labctl"))
        if self._display and display_lost:
            self.inbox.append(inputs.DisplayLost())
            if self._display.given_up:
                self.inbox.append(inputs.Operator(action="end", text="The participant's window is lost.", by="labctl"))

    def _measured(self, number: int, done: Future[inputs.Measured]) -> None:
        if error := done.exception():
            features = Features(problems=(f"The features could not be computed: {error}",))
            self.inbox.append(inputs.Measured(number=number, features=features))
        else:
            self.inbox.append(done.result())

    def _open_streams(self, directory: lsl.Directory) -> Iterator[Check]:
        deadline = self.clock.now() + FIND_S
        self.clock.sleep(TWIN_S)
        for key in self.streams:
            source = getattr(self.rig, key)
            while not directory.matching(source) and self.clock.now() < deadline:
                self.clock.sleep(0.02)
            try:
                info = directory.one(source, key)
                self._inlets[key] = inlet = lsl.Connection(info, changed=partial(self._stream_changed, key))
            except InputError as error:
                yield preflight.fail(key, error)
                continue
            self._stack.callback(inlet.close)
            self.headers[key] = inlet.header

    def _survey_streams(self, directory: lsl.Directory, *, left_handed: bool) -> Iterator[Check]:
        """Watch the streams for a moment, in which a slow twin of either would also have shown itself."""
        # After real current the amplifier may be at its rail, and to say so would tell the condition.
        may_judge_eeg = not self._job.recovering(self.clock)
        for key, (times, data) in self._watch_streams().items():
            inlet = self._inlets[key]
            try:
                directory.one(getattr(self.rig, key), key)
            except InputError as error:
                yield preflight.fail(key, error)
                continue
            slowest = 0.0 if key == "eeg" else 1.25 / self.experiment.protocol.task.max_gap
            yield survey.rate_check(key, inlet.header, times + inlet.clock_offset(), self.clock.now(), slowest)
            if key == "tracker" and self.tracker and len(times):
                yield survey.hand_check(self.tracker, data)
            if key == "eeg" and self.eeg and may_judge_eeg:
                specs = self.needed_specs(left_handed=left_handed)
                rehearsal = bool(self.rig.simulator_token)
                yield from survey.signal_checks(self.eeg, self.rig.mains, data, specs, rehearsal=rehearsal)

    def _watch_streams(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return all that each stream has sent, once the EEG's rate can be told."""
        heard = {key: inlet.pull() for key, inlet in self._inlets.items()}
        begun = self.clock.now()
        while heard and (watched := self.clock.now() - begun) < survey.LONGEST_S:
            times = heard["eeg"][0] if "eeg" in heard else np.empty(0)
            is_enough = max(watched, np.ptp(times) if len(times) else 0) >= survey.SHORTEST_S
            if is_enough and ("eeg" not in heard or survey.rate_is_plain(self.headers["eeg"], times)):
                break
            self.clock.sleep(0.25)
            for key, inlet in self._inlets.items():
                (times, data), (later, more) = heard[key], inlet.pull()
                heard[key] = np.concatenate([times, later]), np.concatenate([data, more])
        return heard

    def _stream_changed(self, key: str, how: str) -> None:
        problem = f"The {'EEG' if key == 'eeg' else key} stream came back changed, so it is NOT being recorded: {how}."
        remedy = "Restart it with its earlier settings. Or end the session, and resume it with the new ones."
        self.inbox.append(inputs.Remark(text=f"{problem} {remedy}"))

    def _open_marker_box(self) -> Iterator[Check]:
        if not self.rig.marker_box or (self.rig.shares_box and self._guardian):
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
            yield preflight.fail("display", "The participant's window did not open.", "See above, or use --headless.")

    def _display_brief(self, left_handed: bool) -> DisplayBrief:
        return DisplayBrief(
            settings=self.rig.display,
            target_radius=self.experiment.protocol.task.target_radius,
            left_handed=left_handed,
            tracker=(self._address("tracker"), self.tracker) if self.tracker else None,
        )

    def _address(self, stream: str) -> StreamAddress:
        return StreamAddress(name=self.headers[stream].name, source_id=self.headers[stream].source_id)
