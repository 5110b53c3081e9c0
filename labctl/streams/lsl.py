"""Live streams, through pylsl."""

import threading
import time
from contextlib import suppress
from xml.etree import ElementTree

import numpy as np
import pylsl
import pylsl.util

from labctl.config.rig import Source
from labctl.errors import InputError
from labctl.streams.header import Header

CONNECT_S = 10.0


class Directory:
    """The streams in sight, kept up to date in the background."""

    def __init__(self) -> None:
        self._resolver = pylsl.ContinuousResolver(forget_after=3.0)

    def all(self) -> list[tuple[Header, pylsl.StreamInfo]]:
        """Return each stream with its short description, which lacks the channels."""
        return [(Header.parse(info.as_xml()), info) for info in self._resolver.results()]

    def matching(self, source: Source) -> list[pylsl.StreamInfo]:
        return [info for header, info in self.all() if header.matches(source)]

    def one(self, source: Source, key: str) -> pylsl.StreamInfo:
        """Return the one stream that a rig's section `key` picks, or say why there is not one."""
        found = self.matching(source)
        if len(found) > 1:
            advice = f"Close one, or set '{key}.name' or '{key}.source_id' in the rig."
            raise InputError(f"{len(found)} streams match: {_listing(found)}. {advice}")
        if not found:
            wanted = ", ".join(
                f"{field} '{value}'" for field in Source.model_fields if (value := getattr(source, field))
            )
            seen = _listing([info for _, info in self.all()]) or "none"
            advice = f"Start the device's LSL connector, or correct '{key}' in the rig."
            raise InputError(f"No stream has {wanted} (in sight: {seen}). {advice}")
        return found[0]


def _listing(infos: list[pylsl.StreamInfo]) -> str:
    return "; ".join(
        f"'{info.name()}' ({info.type()}, source_id '{info.source_id()}', on {info.hostname()})" for info in infos
    )


class Inlet:
    """A connection to one stream. It reconnects by itself if the source restarts."""

    def __init__(self, info: pylsl.StreamInfo, *, buffer_s: int = 120, recover: bool = True) -> None:
        # For a stream with no nominal rate, liblsl counts the buffer in hundreds of samples.
        size = buffer_s if info.nominal_srate() else buffer_s * 10
        self._inlet = pylsl.StreamInlet(info, max_buflen=size, recover=recover, as_numpy=True)
        self._offset = 0.0
        try:
            # Without the first call, the first pull from a frozen source would hang whatever its timeout.
            self.header = Header.parse(self._inlet.info(CONNECT_S).as_xml())
            self._inlet.open_stream(CONNECT_S)
            self._offset = self._inlet.time_correction(CONNECT_S)
        except (pylsl.util.TimeoutError, pylsl.util.LostError):
            advice = "Restart its connector, and check the firewall."
            raise InputError(f"Stream '{info.name()}' is listed but does not answer. {advice}") from None
        self._empty = np.empty(0), np.empty((0, len(self.header.channels)))

    def pull(self, timeout: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return all that has arrived, as uncorrected timestamps and ``(n_times, n_channels)``.

        If nothing has, wait up to `timeout` for one sample.
        """
        try:
            # Asking only for what is there spares pylsl from allocating room for a thousand samples each time.
            data, times = self._inlet.pull_chunk(timeout, 1) if timeout else self._empty[::-1]
            if waiting := self._inlet.samples_available():
                more, later = self._inlet.pull_chunk(0.0, waiting)
                return (np.concatenate([times, later]), np.concatenate([data, more])) if len(times) else (later, more)
        except pylsl.util.LostError:  # a source that cannot be recovered; the watchdog reports the silence
            time.sleep(timeout)
            return self._empty
        return times, data

    def clock_offset(self) -> float:
        """Return the latest estimate of what turns the stream's timestamps into this computer's. Never blocks."""
        with suppress(pylsl.util.TimeoutError, pylsl.util.LostError):
            self._offset = self._inlet.time_correction(0.0)
        return self._offset

    def close(self) -> None:
        self._inlet.close_stream()


class Tap:
    """A second look at a stream, only for drawing. It connects in the background, and never blocks."""

    def __init__(self, name: str, source_id: str) -> None:
        self._inlet: Inlet | None = None
        threading.Thread(target=self._connect, args=(name, source_id), daemon=True).start()

    def pull(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return what has arrived, with timestamps on this computer's clock, or None if nothing has."""
        if not self._inlet:
            return None
        times, data = self._inlet.pull()
        return (times + self._inlet.clock_offset(), data) if len(times) else None

    def _connect(self, name: str, source_id: str) -> None:
        directory = Directory()
        while not self._inlet:
            time.sleep(0.02)
            for header, info in directory.all():
                if (header.name, header.source_id) == (name, source_id):
                    with suppress(InputError):
                        self._inlet = Inlet(info, buffer_s=5)


def open_outlet(header: Header) -> pylsl.StreamOutlet:
    """Publish a stream with this description."""
    info = pylsl.StreamInfo(
        header.name, header.type, len(header.channels), header.rate, header.format, header.source_id
    )
    for element in ElementTree.fromstring(header.xml).iterfind("desc/*"):
        _copy(element, info.desc())
    return pylsl.StreamOutlet(info, max_buffered=60)


def _copy(element: ElementTree.Element, parent: pylsl.info.XMLElement) -> None:
    if len(element):
        branch = parent.append_child(element.tag)
        for child in element:
            _copy(child, branch)
    else:
        parent.append_child_value(element.tag, element.text or "")
