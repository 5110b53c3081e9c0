"""Live streams, through pylsl."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from xml.etree import ElementTree

import numpy as np
import pylsl
import pylsl.util

from labctl.config.rig import Amplifier, Source
from labctl.errors import InputError
from labctl.streams.header import Header
from labctl.streams.layouts import could_be_eeg

FIND_S, CONNECT_S = 5.0, 10.0
SILENT_S = 3.0
_TWIN_S = 0.5  # for two streams that match to have both answered
_LOOK_EVERY_S, _QUIET_LOOK_EVERY_S = 0.02, 0.5
_FEWEST_EXPECTED = 10


class Directory:
    """The streams in sight, kept up to date in the background."""

    def __init__(self) -> None:
        self._resolver = pylsl.ContinuousResolver(forget_after=3.0)

    def all(self) -> list[tuple[Header, pylsl.StreamInfo]]:
        """Return each stream with its short description, which lacks the channels."""
        found = []
        for info in self._resolver.results():
            with suppress(InputError, UnicodeDecodeError):  # somebody else's stream must not block a session
                found.append((Header.parse(info.as_xml()), info))
        return found

    def matching(self, source: Source) -> list[pylsl.StreamInfo]:
        found = [(header, info) for header, info in self.all() if header.matches(source)]
        if isinstance(source, Amplifier):  # some amplifiers give that type to their markers or impedances too
            found = [(header, info) for header, info in found if could_be_eeg(header)] or found
        return [info for _, info in found]

    def wait_for(self, sources: list[Source], *, at_least: float = _TWIN_S) -> None:
        """Return once each is in sight, or after `FIND_S`."""
        deadline = time.monotonic() + FIND_S
        time.sleep(at_least)
        while not all(map(self.matching, sources)) and time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY_S)

    def one(self, source: Source, key: str) -> pylsl.StreamInfo:
        """Return the one stream that a rig's section `key` picks, or say why there is not one."""
        found = self.matching(source)
        if len(found) > 1:
            advice = f"Close one, or set '{key}.name' or '{key}.source_id' in the rig."
            raise InputError(f"{len(found)} streams match: {_listing(found)}. {advice}")
        if not found:
            raise self.lack_of(source, key)
        return found[0]

    def lack_of(self, source: Source, key: str) -> InputError:
        wanted = ", ".join(f"{field} '{value}'" for field in Source.model_fields if (value := getattr(source, field)))
        seen = _listing([info for _, info in self.all()]) or "none"
        advice = f"Start the device's LSL connector, or correct '{key}' in the rig."
        return InputError(f"No stream has {wanted} (in sight: {seen}). {advice}")


def _listing(infos: list[pylsl.StreamInfo]) -> str:
    return "; ".join(
        f"'{info.name()}' ({info.type()}, source_id '{info.source_id()}', on {info.hostname()})" for info in infos
    )


class Inlet:
    """A connection to one run of a stream's source."""

    def __init__(self, info: pylsl.StreamInfo, *, buffer_s: int = 120) -> None:
        Header.parse(info.as_xml()).require_supported()  # before room is made for its samples
        # For a stream with no nominal rate, liblsl counts the buffer in hundreds of samples.
        size = buffer_s if info.nominal_srate() else buffer_s * 10
        # liblsl's own recovery would go on with a restarted source under the old description.
        self._inlet = pylsl.StreamInlet(info, max_buflen=size, recover=False, as_numpy=True)
        self.uid, self.lost = info.uid(), False
        self._offset = 0.0
        try:
            # Without the first call, the first pull from a frozen source would hang whatever its timeout.
            self.header = Header.parse(self._inlet.info(CONNECT_S).as_xml())
            self._inlet.open_stream(CONNECT_S)
            self._offset = self._inlet.time_correction(CONNECT_S)
        except pylsl.util.TimeoutError, pylsl.util.LostError:
            advice = "Restart its connector, and check the firewall."
            raise InputError(f"Stream '{info.name()}' is listed but does not answer. {advice}") from None
        except UnicodeDecodeError:
            raise InputError(f"The description of stream '{info.name()}' is not UTF-8. Use plain labels.") from None
        self._empty = np.empty(0), np.empty((0, len(self.header.channels)))

    def pull(self, timeout: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return all that has arrived, as uncorrected timestamps and ``(n_times, n_channels)``.

        If nothing has, wait up to `timeout` for one sample.
        """
        times, data = self._pull(timeout)
        if self.header.format == "string" and len(times):
            data = np.array([[text.decode(errors="replace") for text in row] for row in data], object)
        return times, data

    def _pull(self, timeout: float) -> tuple[np.ndarray, np.ndarray]:
        try:
            # Asking only for what is there spares pylsl from allocating room for a thousand samples each time.
            data, times = self._inlet.pull_chunk(timeout, 1) if timeout else self._empty[::-1]
            if waiting := self._inlet.samples_available():
                more, later = self._inlet.pull_chunk(0.0, waiting)
                return (np.concatenate([times, later]), np.concatenate([data, more])) if len(times) else (later, more)
        except pylsl.util.LostError:  # the engine reports the silence
            self.lost = True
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


class Connection:
    """Follows a stream across restarts of its source, for as long as it describes its samples in the same way.

    If it comes back otherwise, none of its samples are taken, and `changed` is told how it differs.
    """

    def __init__(
        self,
        info: pylsl.StreamInfo,
        *,
        directory: Directory | None = None,
        buffer_s: int = 120,
        changed: Callable[[str], None] = lambda how: None,
    ) -> None:
        """Each directory takes up one of LSL's few ports, so streams that are often silent should share one."""
        self._inlet = Inlet(info, buffer_s=buffer_s)
        self._directory, self._buffer_s, self._changed = directory, buffer_s, changed
        self.header, self._identity = self._inlet.header, _identity(info)
        self._successor: Inlet | None = None
        self._refused: set[str] = set()
        self._heard = time.monotonic()
        self._searching, self._closed = threading.Event(), False

    def pull(self, timeout: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """As `Inlet.pull`."""
        times, data = self._inlet.pull(timeout)
        if len(times):
            self._heard = time.monotonic()
        if self._successor:
            successor, self._successor = self._successor, None
            if self._is_down():  # or else it came back meanwhile, and samples would come twice
                self._inlet, self._heard = successor, time.monotonic()
            self._searching.clear()
        elif not len(times) and self._is_down() and not self._searching.is_set():
            self._searching.set()
            threading.Thread(target=self._search, daemon=True).start()
        return times, data

    @property
    def uid(self) -> str:
        return self._inlet.uid

    def clock_offset(self) -> float:
        return self._inlet.clock_offset()

    def close(self) -> None:
        self._closed = True
        self._inlet.close()

    def _is_down(self) -> bool:
        """A pulled cable closes no socket, so silence counts too."""
        return self._inlet.lost or time.monotonic() - self._heard > SILENT_S

    def _may_just_be_quiet(self) -> bool:
        return not self._inlet.lost and self.header.rate * SILENT_S < _FEWEST_EXPECTED

    def _search(self) -> None:
        directory = self._directory or Directory()
        while not self._closed and self._is_down():
            time.sleep(_QUIET_LOOK_EVERY_S if self._may_just_be_quiet() else _LOOK_EVERY_S)
            for _, info in directory.all():
                if _identity(info) == self._identity and (successor := self._open(info)):
                    self._successor = successor
                    return
        self._searching.clear()

    def _open(self, info: pylsl.StreamInfo) -> Inlet | None:
        if info.uid() in self._refused:
            return None
        # Changing to a second connection to the same source could lose a marker.
        if info.uid() == self._inlet.uid and self._may_just_be_quiet():
            return None
        try:
            inlet = Inlet(info, buffer_s=self._buffer_s)
        except InputError:
            return None
        if how := self.header.change_to(inlet.header):
            self._refused.add(inlet.uid)
            self._changed(how)
            return None
        return inlet


def _identity(info: pylsl.StreamInfo) -> tuple[str, ...]:
    """With no source ID, only its computer tells a stream from the same device's in the next room."""
    return info.name(), info.type(), info.source_id() or info.hostname()


class Tap:
    """A second look at a stream that the runner records. It connects in the background, and never blocks."""

    def __init__(self, source: Source) -> None:
        self._inlet: Connection | None = None
        threading.Thread(target=self._connect, args=(source,), daemon=True).start()

    @property
    def header(self) -> Header | None:
        return self._inlet.header if self._inlet else None

    def pull(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return what has arrived, with timestamps on this computer's clock, or None if nothing has."""
        if not self._inlet:
            return None
        times, data = self._inlet.pull()
        return (times + self._inlet.clock_offset(), data) if len(times) else None

    def _connect(self, source: Source) -> None:
        directory = Directory()
        while not self._inlet:
            time.sleep(_LOOK_EVERY_S)
            for info in directory.matching(source):
                with suppress(InputError):
                    self._inlet = self._inlet or Connection(info, buffer_s=5)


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
