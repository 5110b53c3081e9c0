"""The participant's window: it draws each frame, and reports when scenes appeared."""

import gc
from queue import SimpleQueue
from statistics import median
from typing import Any

import numpy as np
from pyglet import canvas

from labctl.display.controls import Controls
from labctl.display.form import Form
from labctl.display.messages import DisplayConfig, DisplayReady, Playhead
from labctl.display.pointer import Pointer
from labctl.display.stage import Stage
from labctl.display.tone import Tone
from labctl.io.pipes import Closed, Link, StopLine
from labctl.reaching.hand import locate
from labctl.session import events
from labctl.session.inputs import Flip, Frames, Operator
from labctl.streams.clock import LiveClock
from labctl.streams.lsl import Tap
from labctl.tasks.reach.records import HomeFound, WorkspaceFound

REPORT_S = 5.0
_TRIAL_FRAMES = 30
_HAND_KEPT_S = 0.25
_FAREWELL_S = 1.5  # for which the last words stay, before the window closes


class Window:
    def __init__(self, connection: Any, config: DisplayConfig, stop_line: StopLine | None) -> None:
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._link = Link(connection, self._inbox.put)
        self._clock = LiveClock()
        self._config = config
        self._stop_line = stop_line
        self._tap = Tap(config.tracker[0]) if config.tracker else None
        self._stage = Stage(config)
        self._controls = Controls(self._stage.window.winHandle, self._press_stop)
        self._pointer: Pointer | None = None
        if config.mouse and config.tracker:
            self._pointer = Pointer(self._stage.window, config.tracker[0].source_id or "")
        self._tone = Tone() if config.has_tone else None
        self._scene = events.Scene(kind="text", text=config.texts.wait)
        self._shown_at = 0.0
        self._playhead: float | None = None
        self._unreported = 0
        """The number of the scene whose onset is still to be reported."""
        self._patch_lit = False
        self._offsets: np.ndarray | None = None
        self._hand: np.ndarray | None = None
        self._hand_seen = 0.0
        self._late: list[bool] = []
        self._ages: list[float] = []

    def run(self) -> None:
        clock, period = self._clock, 1 / self._config.settings.refresh_rate
        self._stage.rehearse()
        ready = self._measure_refresh(period)
        period = 1 / ready.refresh_rate if ready.synchronised else period
        gc.freeze()  # or each full collection would walk all of PsychoPy, and drop a frame
        self._link.send(ready)
        due = flipped = reported = clock.now()
        is_open = True
        while is_open:
            if not ready.synchronised:
                due = max(due + period, clock.now())
                clock.sleep(max(due - clock.now(), 0))
            is_open = self._read_inbox()
            self._find_hand()
            self._draw()
            self._stage.window.flip()  # which also hands out the keys and clicks
            self._pass_on_answer()
            before, flipped = flipped, clock.now()
            # With a monitor to wait for, a late frame shows as a skipped refresh.
            self._late.append(flipped - before > 1.5 * period if ready.synchronised else flipped - due > period)
            if self._unreported:
                self._link.send(Flip(number=self._unreported, onset=flipped))
                self._unreported = 0
            if flipped > reported + REPORT_S:
                reported = flipped
                self._report_frames()
            self._link.beat(flipped)
        if self._tone:
            self._tone.finish()
        if self._scene.text and self._scene.text == self._config.texts.finished and self._playhead is None:
            clock.sleep(max(self._shown_at + _FAREWELL_S - clock.now(), 0))
        self._stage.window.close()

    def _session_time(self) -> float:
        return self._clock.now() if self._playhead is None else self._playhead

    def _draw(self) -> None:
        self._stage.draw(
            self._scene,
            self._hand,
            now=self._session_time(),
            since=self._shown_at,
            form=self._controls.form,
            patch_lit=self._patch_lit,
        )

    def _measure_refresh(self, period: float) -> DisplayReady:
        """Time empty frames."""
        flips = []
        for _ in range(_TRIAL_FRAMES):
            self._stage.window.flip()
            flips.append(self._clock.now())
        intervals = np.diff(flips)
        usual = float(np.median(intervals))
        steady = np.median(np.abs(intervals - usual)) < 0.05 * usual
        synchronised = bool(steady and usual > min(period / 2, 1 / 165))
        has_sound = bool(self._tone and self._tone.is_audible)
        return DisplayReady(
            refresh_rate=1 / usual, synchronised=synchronised, monitors=_monitors(), has_sound=has_sound
        )

    def _read_inbox(self) -> bool:
        while not self._inbox.empty():
            match item := self._inbox.get():
                case Closed():
                    return False
                case events.Show():
                    self._change_scene(item)
                case Playhead():
                    self._playhead = item.time
                case HomeFound():
                    self._offsets = np.array(item.offsets)
                    self._stage.room.set_home(np.array(item.home))
                case WorkspaceFound():
                    self._stage.room.frame(np.array(item.corners))
        return True

    def _change_scene(self, show: events.Show) -> None:
        scene = show.scene
        if self._tone and self._scene.kind == events.EYES_CLOSED != scene.kind:
            self._tone.play()  # also at a pause or a skip, which closed eyes would not see
        if bool(scene.question) != bool(self._scene.question):
            self._stage.show_pointer(bool(scene.question))
        self._controls.form = Form(scene, self._stage.window.aspect) if scene.question else None
        self._patch_lit ^= not self._unreported
        self._scene, self._unreported = scene, show.number
        self._shown_at = self._session_time()
        if self._pointer and scene.kind == "hold":
            self._pointer.centre()

    def _pass_on_answer(self) -> None:
        form = self._controls.form
        if form and form.is_given:
            form.is_given = False
            answer = form.answer or ""
            self._link.send(Operator(action="answer", text=answer, by="participant", question=self._scene.question))

    def _find_hand(self) -> None:
        """Take the newest sample in which the hand was seen, however many have come since the last frame."""
        chunk, now = self._tap.pull() if self._tap else None, self._session_time()
        if chunk and self._config.tracker and self._offsets is not None:
            hand = locate(self._config.tracker[1].metres(chunk[1][-32:]), self._offsets)
            if len(seen := np.flatnonzero(~np.isnan(hand[:, 0]))):
                self._hand, self._hand_seen = hand[seen[-1]], now
                self._ages.append(now - chunk[0][-32:][seen[-1]])
        if now - self._hand_seen > _HAND_KEPT_S:
            self._hand = None

    def _report_frames(self) -> None:
        age = median(self._ages) if self._ages else None
        self._link.send(Frames(drawn=len(self._late), late=sum(self._late), sample_age=age))
        self._late, self._ages = [], []

    def _press_stop(self) -> None:
        if self._stop_line:
            self._stop_line.press()
        self._link.send(Operator(action="stop"))


def show(connection: Any, config: DisplayConfig, stop_line: StopLine | None) -> None:
    if config.settings.screen <= len(_monitors()):
        Window(connection, config, stop_line).run()
    else:  # PsychoPy would take the first monitor, and cover the console
        connection.send(DisplayReady(monitors=_monitors()))


def _monitors() -> tuple[tuple[int, int], ...]:
    return tuple((screen.x, screen.y) for screen in canvas.get_display().get_screens())
