"""Show a recorded session again, or publish its streams again. Nothing here can open a stimulator."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labctl.archive.doses import delivered_doses
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import revealed_order
from labctl.archive.timeline import Leg, legs_of, step_spans
from labctl.config.rig import Display
from labctl.config.roles import EEG, TRACKER
from labctl.console.messages import ConsoleConfig, Outline, Pace, PartBegins, Rewind, Seek, StepMark
from labctl.console.terminal import Terminal
from labctl.display.messages import DisplayConfig, Playhead
from labctl.errors import InputError
from labctl.io.children import has_screen
from labctl.messages import Message
from labctl.runner.live import windows
from labctl.runner.republishing import Outlets, Recording
from labctl.session import events
from labctl.streams import loopback, xdf
from labctl.streams.clock import LiveClock

STEP_S = 0.01
LISTENER_WAIT_S = 5.0
_SCREENFUL_S = 5.0  # of samples, which a seek sends ahead so that a paused replay shows them


def play(
    path: Path,
    *,
    speed: float = 1.0,
    stream: bool = False,
    lan: bool = False,
    headless: bool = False,
    terminal: bool = False,
) -> None:
    """Play all parts, one after another, at `speed` times real time, in the windows where there is a screen.

    With `stream`, wait a moment for other programs to connect. The streams stay on this computer unless
    `lan` is set. Until unblinding, the EEG and further streams of blinded blocks are left out.
    """
    if not 0 < speed <= 1000:
        raise InputError(f"The speed must be above 0 and at most 1000, not {speed:g}.")
    if lan and not stream:
        raise InputError("--lan goes with --stream.")
    if not lan:
        loopback.confine()
    session = RecordedSession.open(path)
    if not legs_of(session.parts):
        raise InputError(f"{session.folder} broke off before anything was recorded.")
    with ExitStack() as stack:
        printer = stack.enter_context(Terminal(session.header.setup.protocol)) if terminal else None
        _Player(session, stack, printer, stream=stream, windowed=not headless and has_screen()).run(Pace(speed=speed))


@dataclass(frozen=True)
class _Run:
    """Playing from `origin`, on the session's clock, since `anchor` on the computer's."""

    origin: float
    anchor: float
    pace: Pace

    def elapsed(self, now: float) -> float:
        return self.origin if self.pace.paused else self.origin + (now - self.anchor) * self.pace.speed

    def computer_time(self, elapsed: np.ndarray) -> np.ndarray:
        return self.anchor + (elapsed - self.origin) / self.pace.speed


class _Player:
    def __init__(
        self, session: RecordedSession, stack: ExitStack, terminal: Terminal | None, *, stream: bool, windowed: bool
    ) -> None:
        self._doses = delivered_doses(session)
        self._session, self._stack, self._terminal = session, stack, terminal
        self._streams_out, self._windowed = stream, windowed
        self._blinded = revealed_order(session) is None
        self._clock = LiveClock()
        self._legs = legs_of(session.parts)
        self._leg = self._legs[0]
        self._run = _Run(0.0, 0.0, Pace(speed=1.0))
        self._untold: deque[tuple[float, Message]] = deque()
        """Of the leg that is playing."""
        self._recordings: dict[int, Recording] = {}
        self._outlets: Outlets | None = None
        self._inbox: deque[Message] = deque()
        self._windows = stack.enter_context(ExitStack())
        self._display: windows.Window | None = None
        self._console: windows.Window | None = None

    def run(self, pace: Pace) -> None:
        """Ends with the session, or, once a control has been used, when the console is closed."""
        self._seek(0.0, pace)
        is_steered = False
        while not (self._console and self._console.child.trouble(np.inf)):
            is_steered |= self._obey()
            elapsed = min(self._run.elapsed(self._clock.now()), self._leg.stop)
            self._advance(elapsed)
            if elapsed >= self._leg.stop and self._leg is not self._legs[-1]:
                self._go_on_to(self._legs[self._legs.index(self._leg) + 1])
            elif elapsed >= self._leg.stop and not is_steered:
                break
            self._clock.sleep(STEP_S)
        self._clock.sleep(0.5 if self._outlets else 0)  # for the last samples to leave

    def _obey(self) -> bool:
        """Return whether the console had said anything. Of several seeks, only the last is worth making."""
        said = [self._inbox.popleft() for _ in range(len(self._inbox))]
        for pace in (one for one in said if isinstance(one, Pace)):
            now = self._clock.now()
            self._run = _Run(min(self._run.elapsed(now), self._leg.stop), now, pace)
        if seeks := [one for one in said if isinstance(one, Seek)]:
            self._seek(seeks[-1].elapsed, self._run.pace)
        return bool(said)

    def _advance(self, elapsed: float) -> None:
        leg = self._leg
        while self._untold and self._untold[0][0] <= elapsed:
            _, message = self._untold.popleft()
            windows.tell_windows(message, self._display, self._console, remember=False)
            if self._terminal:
                self._terminal.show(message)
        self._tell_playhead(elapsed)
        if self._outlets:
            until = np.inf if elapsed >= leg.stop else leg.own_time(elapsed)
            self._outlets.publish(self._recording(leg), until, self._restamped)

    def _tell_playhead(self, elapsed: float) -> None:
        for window in filter(None, [self._display, self._console]):
            window.send(Playhead(time=self._leg.own_time(elapsed)))

    def _restamped(self, times: np.ndarray) -> np.ndarray:
        return self._run.computer_time(times + self._leg.elapsed(0.0))

    def _go_on_to(self, leg: Leg) -> None:
        if self._needs_new_outlets(leg):
            self._seek(leg.start, self._run.pace)
            return
        self._leg, self._untold = leg, deque(self._script(leg))
        if self._outlets:
            self._recording(leg).seek(-np.inf)
        self._run = _Run(leg.start, self._clock.now(), self._run.pace)

    def _seek(self, elapsed: float, pace: Pace) -> None:
        """The windows are told all that came before, at once."""
        place = bisect_right([leg.start for leg in self._legs], elapsed) - 1
        leg = self._legs[place]
        if self._needs_new_outlets(leg):
            self._open_outlets_and_windows(leg)
        self._leg, self._untold = leg, deque(self._script(leg))
        past = [message for earlier in self._legs[:place] for _, message in self._script(earlier)]
        while self._untold and self._untold[0][0] < elapsed:
            past.append(self._untold.popleft()[1])
        shows = [message for message in past if isinstance(message, events.Show)]
        if self._console:
            self._console.send(Rewind())
            self._console.send(pace)
        self._tell_playhead(elapsed)
        for message in [*(one for one in past if not isinstance(one, events.Show)), *shows[-1:]]:
            windows.tell_windows(message, self._display, self._console, remember=False)
            if self._terminal:
                self._terminal.take_note(message)
        if self._outlets:
            self._recording(leg).seek(leg.own_time(elapsed) - _SCREENFUL_S)
        self._run = _Run(elapsed, self._clock.now(), pace)

    def _script(self, leg: Leg) -> Iterator[tuple[float, Message]]:
        yield leg.start, PartBegins.of(leg, self._doses)
        for entry in leg.part.entries:
            for output in entry.outputs:
                if self._blinded or not isinstance(output, events.Masked):
                    yield min(leg.elapsed(entry.time), leg.stop), output

    def _recording(self, leg: Leg) -> Recording:
        if leg.part.number not in self._recordings:
            reader = self._stack.enter_context(xdf.Reader(leg.part.recording))
            self._recordings[leg.part.number] = Recording(leg.part, reader, blinded=self._blinded)
        return self._recordings[leg.part.number]

    def _needs_new_outlets(self, leg: Leg) -> bool:
        """A session may have been resumed with other channels, or at another rate."""
        if not self._outlets:
            return self._streams_out or self._windowed
        old, new = self._leg.part.header.setup, leg.part.header.setup
        is_read_alike = (old.eeg, old.tracker) == (new.eeg, new.tracker)
        return not (is_read_alike and self._outlets.can_serve(self._recording(leg).headers))

    def _open_outlets_and_windows(self, leg: Leg) -> None:
        self._windows.close()
        self._outlets = Outlets(self._recording(leg).headers)
        if self._windowed:
            self._open_windows(leg, self._outlets)
        if self._streams_out and self._outlets.wait_for_listener(LISTENER_WAIT_S):
            self._clock.sleep(1.0)

    def _open_windows(self, leg: Leg, outlets: Outlets) -> None:
        setup = leg.part.header.setup
        addresses = {name: header.address for name, header in outlets.headers.items()}
        tracker = (addresses[TRACKER], setup.tracker) if setup.tracker else None
        settings = Display(fullscreen=False)
        config = DisplayConfig.of(setup.protocol, settings, tracker=tracker, left_handed=setup.left_handed)
        self._display = windows.open_display(config, None, lambda message: None)
        self._windows.callback(self._display.close)
        overview = ConsoleConfig(
            title=f"Replay of sub-{self._session.participant} · {setup.protocol.name}",
            setup=setup,
            streams={name: address for name, address in addresses.items() if name in (EEG, TRACKER)},
            outline=_outline(self._legs),
        )
        self._console = windows.open_console(overview, None, self._inbox.append)
        self._windows.callback(self._console.close)
        for window in (self._display, self._console):
            window.wait_until_ready()


def _outline(legs: list[Leg]) -> Outline:
    steps = [
        StepMark(start=span.start, stop=span.stop, title=span.caption, stimulated=bool(span.stimulation))
        for span in step_spans(legs)
    ]
    return Outline(seconds=legs[-1].stop, steps=tuple(steps), part_starts=tuple(leg.start for leg in legs))
