"""Show a recorded session again, or publish its streams again. Nothing here can open a stimulator."""

import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from labctl.archive.codec import read_entries
from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.streams import may_be_shown
from labctl.archive.summary import revealed_order
from labctl.config.rig import Display, Source
from labctl.config.roles import EEG, TRACKER
from labctl.console.messages import ConsoleConfig, Playhead, Seek
from labctl.console.terminal import Terminal
from labctl.display.messages import DisplayConfig
from labctl.errors import InputError
from labctl.io.children import has_screen
from labctl.messages import Message
from labctl.runner.live import windows
from labctl.session import events
from labctl.session.inputs import ClockOffset
from labctl.streams import loopback, lsl, xdf
from labctl.streams.clock import LiveClock

STEP_S = 0.01
LISTENER_WAIT_S = 5.0


def play(
    path: Path,
    *,
    speed: float = 1.0,
    stream: bool = False,
    lan: bool = False,
    headless: bool = False,
    terminal: bool = False,
) -> None:
    """Play each part at `speed` times real time, in the windows where there is a screen.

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
    for part in session.parts:
        if part.entries:
            with ExitStack() as stack:
                windowed = not headless and has_screen()
                player = _Player(part, stack, blinded=revealed_order(session) is None, publish=stream or windowed)
                if terminal:
                    player.terminal = stack.enter_context(Terminal(part.header.setup.protocol))
                if windowed:
                    player.open_windows(stack, list(session.history(part.number - 1)))
                if stream:
                    player.wait_for_listeners()
                player.run(speed)


class _Track:
    """One recorded stream, read from any time on. Its times are on the session's clock."""

    def __init__(self, reader: xdf.Reader, blocks: list[xdf.Block], received: np.ndarray, offset: float) -> None:
        self._reader = reader
        self._blocks = blocks
        self._received = received
        self._offset = offset
        self.seek(-np.inf)

    def seek(self, time: float) -> None:
        self._next = int(np.searchsorted(self._received, time))
        self._times, self._data = np.empty(0), np.empty(0)

    def until(self, time: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        while len(self._times) or self._load():
            count = int(np.searchsorted(np.maximum.accumulate(self._times), time, side="right"))
            if not count:
                return
            yield self._times[:count], self._data[:count]
            self._times, self._data = self._times[count:], self._data[count:]

    def _load(self) -> bool:
        if self._next >= len(self._blocks):
            return False
        times, self._data = self._reader.decode(self._blocks[self._next])
        error = self._received[self._next] - (times[-1] + self._offset)
        self._times = times + self._offset + (error if abs(error) > 2 else 0)  # as after a jump of its clock
        self._next += 1
        return True


class _Player:
    def __init__(self, part: Part, stack: ExitStack, *, blinded: bool, publish: bool) -> None:
        self._part, self._clock = part, LiveClock()
        self._hidden = part.masked_spans() if blinded else []
        self._outputs = [
            (entry.time, output)
            for entry in part.entries
            for output in entry.outputs
            if blinded or not isinstance(output, events.Masked)
        ]
        self._span = part.entries[0].time, part.entries[-1].time
        self._inbox: deque[Message] = deque()
        self._tracks: dict[str, _Track] = {}
        self._outlets: dict[str, Any] = {}
        self._addresses: dict[str, Source] = {}
        self._display: windows.Window | None = None
        self._console: windows.Window | None = None
        self.terminal: Terminal | None = None
        if publish:
            self._open_tracks(stack.enter_context(xdf.Reader(part.recording)))

    def open_windows(self, stack: ExitStack, earlier: list[events.Event]) -> None:
        header, setup = self._part.header, self._part.header.setup
        tracker = (self._addresses[TRACKER], setup.tracker) if setup.tracker else None
        settings = Display(fullscreen=False)
        config = DisplayConfig.of(setup.protocol, settings, tracker=tracker, left_handed=setup.left_handed)
        self._display = windows.open_display(config, None, lambda message: None)
        stack.callback(self._display.close)
        streams = {name: address for name, address in self._addresses.items() if name in (EEG, TRACKER)}
        title = f"Replay of sub-{header.participant} · {setup.protocol.name}"
        overview = ConsoleConfig(title=title, setup=setup, streams=streams, replay_span=self._span)
        self._console = windows.open_console(overview, None, self._inbox.append)
        stack.callback(self._console.close)
        self._outputs[:0] = [(self._span[0], event) for event in earlier if isinstance(event, windows.CARRIED_OVER)]
        for window in (self._display, self._console):
            window.wait_until_ready()

    def wait_for_listeners(self) -> None:
        if next(iter(self._outlets.values())).wait_for_consumers(LISTENER_WAIT_S):
            self._clock.sleep(1.0)

    def run(self, speed: float) -> None:
        """Ends with the session, or, once the slider has been used, when the console is closed."""
        origin = self._span[0]
        anchor = self._clock.now()
        told = 0
        sought = False
        while True:
            seeks = [self._inbox.popleft() for _ in range(len(self._inbox))]
            if seeks and isinstance(seek := seeks[-1], Seek) and self._console:
                origin = seek.time
                anchor = self._clock.now()
                told = 0
                sought = True
                self._console.send(Playhead(time=origin, rewound=True))
                for track in self._tracks.values():
                    track.seek(origin)
            time = min(origin + (self._clock.now() - anchor) * speed, self._span[1])
            while told < len(self._outputs) and self._outputs[told][0] <= time:
                when, output = self._outputs[told]
                windows.tell_windows(output, self._display, self._console, remember=False)
                if self.terminal and when >= origin:
                    self.terminal.show(output)
                told += 1
            for name, track in self._tracks.items():
                for times, data in track.until(np.inf if time >= self._span[1] else time):
                    self._publish(name, times, data, anchor + (times - origin) / speed)
            if self._console:
                self._console.send(Playhead(time=time))
            if (self._console and self._console.child.trouble(np.inf)) or (time >= self._span[1] and not sought):
                break
            self._clock.sleep(STEP_S)
        self._clock.sleep(0.5 if self._outlets else 0)  # for the last samples to leave

    def _publish(self, name: str, times: np.ndarray, data: np.ndarray, stamps: np.ndarray) -> None:
        shown = may_be_shown(name, times, self._hidden)
        if shown.any():
            is_text = data.dtype == object
            self._outlets[name].push_chunk(data[shown].tolist() if is_text else data[shown], stamps[shown].tolist())

    def _open_tracks(self, reader: xdf.Reader) -> None:
        blocks = list(reader.blocks())
        ticks = [(entry.time, entry.seen) for entry in read_entries(self._part.journal)]
        offsets: dict[str, float] = {note.stream: note.offset for note in reversed(self._part.messages(ClockOffset))}
        for number, name in enumerate(self._part.header.streams, 1):
            own = [block for block in blocks if block.stream == number]
            counts = np.cumsum([block.n_samples for block in own])
            first_seen = np.searchsorted([seen[name][0] for _, seen in ticks], counts).clip(max=len(ticks) - 1)
            received = np.array([time for time, _ in ticks])[first_seen]
            self._tracks[name] = _Track(reader, own, received, offsets.get(name, 0.0))
            noted = reader.headers[number].with_notes({"simulator/token": "", "labctl_replay": "true"})
            header = replace(noted, source_id=f"replay-{secrets.token_hex(6)}")
            self._outlets[name] = lsl.open_outlet(header)
            self._addresses[name] = header.address
