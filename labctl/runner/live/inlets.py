"""Finding the streams that a session records, and giving each its name."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import pylsl

from labctl.config.protocol import Protocol
from labctl.config.rig import Rig, Source
from labctl.config.roles import EEG, MARKERS, TRACKER
from labctl.errors import InputError
from labctl.runner import preflight
from labctl.session.events import OTHER_ALARMS
from labctl.store.journal import Check
from labctl.streams import lsl
from labctl.streams.header import Header, is_own_markers

_MOST_LISTED = 8


class Inlets:
    """`changed` is told of a stream that came back with another description: its name, and how it differs."""

    def __init__(self, rig: Rig, protocol: Protocol, changed: Callable[[str, str], None]) -> None:
        self._rig, self._protocol, self._changed = rig, protocol, changed
        self._directory = lsl.Directory()
        self._roles: dict[str, Source] = {EEG: rig.eeg} if rig.eeg else {}
        if TRACKER in protocol.needs:
            self._roles[TRACKER] = rig.tracker
        self._monitor = [rig.monitor] if rig.monitor and rig.monitor.is_given else []
        self.by_name: dict[str, lsl.Connection] = {}

    def open(self) -> Iterator[Check]:
        self._directory.wait_for([*self._roles.values(), *self._rig.record, *self._monitor])
        # A rig that names its amplifier wants it recorded, whatever the steps read.
        has_monitor = self._rig.monitor and not self._monitor
        eeg_is_optional = not ("eeg" in self._rig.model_fields_set or EEG in self._protocol.needs or has_monitor)
        if eeg_is_optional and not self._directory.matching(self._roles[EEG]):
            del self._roles[EEG]
            remedy = "If that is meant, put 'eeg: none' in the rig."
            yield preflight.warn(EEG, "No EEG is in sight, so none is recorded. No step needs it.", remedy)
        for name, source in self._roles.items():
            try:
                self._connect(name, self._directory.one(source, name))
            except InputError as error:
                yield preflight.fail(name, error)
        for source in self._rig.record:
            yield from self._open_all_of(source)
        for monitor in self._monitor:
            yield from self._open_monitor(monitor)
        yield from preflight.needs_checks(self._protocol, [*self._roles, *self.by_name])
        if not (self._roles or self._rig.record or self._monitor or self._protocol.needs):
            yield preflight.fail("streams", "There is no stream to record.", "Give the rig an 'eeg', or 'record'.")

    def second_look(self, *, unwanted: Source | None = None) -> Iterator[Check]:
        """By now a slow stream has shown itself too. Nothing need be said of an `unwanted` one."""
        for name in (name for name in self._roles if name in self.by_name):
            try:
                self._directory.one(self._roles[name], name)
            except InputError as error:
                yield preflight.fail(name, error)
        passed_over = sorted(str(one) for one, _ in self._unrecorded() if not (unwanted and one.matches(unwanted)))
        if passed_over:
            more = len(passed_over) - _MOST_LISTED
            listing = "; ".join(passed_over[:_MOST_LISTED]) + (f"; and {more} more" if more > 0 else "")
            remedy = "To record one, list it under 'record' in the rig."
            yield preflight.warn("other streams", f"In sight, but not recorded: {listing}.", remedy)

    def close(self) -> None:
        for inlet in self.by_name.values():
            inlet.close()

    def _open_all_of(self, source: Source) -> Iterator[Check]:
        if all(is_own_markers(header) for header, _ in self._directory.all() if header.matches(source)):
            yield preflight.fail("record", self._directory.lack_of(source, "record"))
        found = [(header, info) for header, info in self._unrecorded() if header.matches(source)]
        for header, info in sorted(found, key=lambda one: str(one[0])):  # so that twins get the same names each time
            try:
                self._connect(self._name_for(header), info)
            except InputError as error:
                yield preflight.fail("record", error)

    def _open_monitor(self, monitor: Source) -> Iterator[Check]:
        """Its stream is recorded, whether or not the rig lists it."""
        try:
            info = self._directory.one(monitor, "monitor")
            for header, unrecorded in self._unrecorded():
                if unrecorded.uid() == info.uid():
                    self._connect(self._name_for(header), info)
        except InputError as error:
            yield preflight.fail("monitor", error)

    def _unrecorded(self) -> list[tuple[Header, pylsl.StreamInfo]]:
        recorded = {inlet.uid for inlet in self.by_name.values()}
        in_sight = self._directory.all()
        return [(one, info) for one, info in in_sight if info.uid() not in recorded and not is_own_markers(one)]

    def _name_for(self, header: Header) -> str:
        """Return the letters and digits of its own name, as BIDS wants them, with a number if that is taken."""
        stem = re.sub(r"[^A-Za-z0-9]", "", header.name)[:40] or "stream"
        taken = {name.casefold() for name in (EEG, TRACKER, MARKERS, *OTHER_ALARMS, *self.by_name)}
        names = (stem, *(f"{stem}{number}" for number in range(2, len(taken) + 2)))
        return next(name for name in names if name.casefold() not in taken)

    def _connect(self, name: str, info: pylsl.StreamInfo) -> None:
        self.by_name[name] = lsl.Connection(info, directory=self._directory, changed=partial(self._changed, name))
