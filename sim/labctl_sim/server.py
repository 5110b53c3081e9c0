"""The simulated room in real time: real LSL streams, and the stimulator's bytes over a socket."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import pylsl
from threadpoolctl import threadpool_limits

from labctl.config.simulation import Simulation
from labctl.errors import InputError
from labctl.streams import lsl
from labctl.streams.clock import LiveClock
from labctl.streams.header import marker_header
from labctl_sim.devices.base import Cable
from labctl_sim.world import World

STEP_S = 0.003
EEG_CHUNK_S = 0.02
LOG_S = 0.02


class SerialServer:
    """Serves a cable at ``socket://127.0.0.1:PORT``, to one host at a time, like a serial port."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        self.lock = threading.Lock()
        """Held while the device changes state."""
        self._closing = False
        self._thread: threading.Thread | None = None

    def plug_in(self, cable: Cable) -> Self:
        self._thread = threading.Thread(target=self._serve, args=(cable,), daemon=True)
        self._thread.start()
        return self

    def close(self) -> None:
        self._closing = True
        if self._thread:
            self._thread.join()
        self._listener.close()

    def _serve(self, cable: Cable) -> None:
        while not self._closing:
            if select.select([self._listener], [], [], 0.05)[0]:
                with self._listener.accept()[0] as host, suppress(OSError):
                    host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._converse(host, cable)

    def _converse(self, host: socket.socket, cable: Cable) -> None:
        connection = cable.connection
        while not self._closing and not cable.lost:
            data = host.recv(1 << 20) if select.select([host], [], [], 0.02)[0] else None
            if data == b"" or cable.lost or cable.connection != connection:
                return
            with self.lock:
                if data:
                    cable.write(data, LiveClock.now())
                reply = cable.read(LiveClock.now())
            host.sendall(reply)


def serve(
    simulation: Simulation, *, ready: Callable[[str], None], done: Callable[[], bool], current_log: Path | None
) -> None:
    clock = LiveClock()
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        server = SerialServer()
        stack.callback(server.close)
        world = World(simulation, clock, server.url)
        server.plug_in(world.cable)
        outlets = {stream: lsl.open_outlet(header) for stream, header in world.headers.items()}
        closing = threading.Event()
        stack.callback(closing.set)
        threading.Thread(target=_watch_markers, args=(world, server.lock, closing), daemon=True).start()
        if current_log:
            log = stack.enter_context(current_log.open("x", encoding="utf-8", buffering=1))
            log.write("time\tcurrent_ma_pp\n")
        ready(world.rig_text())
        next_eeg = next_log = 0.0
        while not done():
            now = clock.now()
            streams, next_eeg = (("tracker", "eeg"), now + EEG_CHUNK_S) if now >= next_eeg else (("tracker",), next_eeg)
            with server.lock:
                chunks = list(world.samples(streams))
                row = f"{clock.wall():.4f}\t{world.current().size:.6f}\n" if current_log and now >= next_log else ""
            for stream, times, data in chunks:
                outlets[stream].push_chunk(data, times.tolist())
            if row:
                log.write(row)
                next_log = now + LOG_S
            clock.sleep(STEP_S)


def _watch_markers(world: World, lock: threading.Lock, closing: threading.Event) -> None:
    """Follow the marker stream of whichever session uses this simulator's EEG, or else its tracker."""
    wanted = " or ".join(f"source_id='{marker_header(header).source_id}'" for header in world.headers.values())
    resolver = pylsl.ContinuousResolver(pred=wanted, forget_after=2.0)
    born, inlet = -1.0, None
    while not closing.is_set():
        if new := [info for info in resolver.results() if info.created_at() > born]:
            with suppress(InputError):
                inlet, born = lsl.Inlet(new[0]), new[0].created_at()
        if inlet is None:
            closing.wait(0.02)
            continue
        for (marker,) in inlet.pull(0.1)[1]:
            with lock:
                world.hear(marker)
