"""Streams as the engine sees them: on the session's clock, with their gaps and silences noticed.

Samples only queue up when they are pushed. They are looked at all together at the next input, so how
they were chunked cannot matter.
"""

from collections.abc import Callable, Sequence

import numpy as np

from labctl.config.roles import EEG, TRACKER
from labctl.eeg.quality import FLAT_UV
from labctl.reaching import hand
from labctl.session.events import Alarm, Notice
from labctl.session.setup import Setup
from labctl.streams.gaps import GapWatch
from labctl.streams.layouts import EegLayout, OtherLayout, TrackerLayout

STALE_S = 0.48
JUMP_S = 0.25
HIDDEN_S = 0.7
FLAT_S = 2.0
OTHER_STALE_S = 2.5
"""Beyond two of its intervals. Wireless devices may send a second's samples at once."""

_HAND = Alarm(
    key="hand",
    text="The hand is hidden, or the tracker repeats its last position.",
    remedy="Clear the cameras' view of the markers, or restart the tracker.",
)

Listener = Callable[[np.ndarray, np.ndarray], None]


class Feed:
    """One stream. `listener`, while there is one, gets each batch of samples in its device's units."""

    stale_after = STALE_S
    regular = True

    def __init__(self, name: str, title: str, silence: Alarm) -> None:
        self.name, self.title, self._silence = name, title, silence
        self.offset = 0.0
        self.listener: Listener | None = None
        self.origin: float | None = None
        """The time of the first sample."""
        self.stale = False
        self.jumps = self.count = 0
        self.stamps = np.empty(0)
        """The source's own timestamps of the latest batch."""
        self._times: list[np.ndarray] = []
        self._data: list[np.ndarray] = []
        self._fresh_at: float | None = None
        self._newest = self._shift = self._lag = 0.0

    def alarms(self) -> list[tuple[Alarm, bool]]:
        """Return each alarm that the stream can raise, and whether it is due."""
        return [(self._silence, self.stale)]

    def push(self, times: np.ndarray, data: np.ndarray) -> None:
        self._times.append(times)
        self._data.append(data)

    def unfollow(self) -> None:
        self.listener = None

    def advance(self, now: float) -> list[Notice]:
        """Take in what was pushed, and return what was wrong with it."""
        notices: list[Notice] = []
        if self._fresh_at is None:
            self._fresh_at = now
        if self._times:
            times, steps, longest, notices = self._place(now)
            notices += self._gaps(times, steps, longest)
            if self._is_fresh(self._data[-1][-1]):
                self._fresh_at = now
            notices += self._watch_channels(self._data[-1][-1], now)
            if self.listener:
                self.listener(times, _joined(self._data))
            self._times = []
            self._data = []
            self.count += len(times)
        self.stale = now - self._fresh_at >= self.stale_after
        return notices

    def take(self, now: float) -> tuple[np.ndarray, np.ndarray] | None:
        """In place of `advance`, for one who wants the samples with the engine's times, and no judgement of them."""
        if not self._times:
            return None
        taken = self._place(now)[0], _joined(self._data)
        self._times, self._data = [], []
        return taken

    def _place(self, now: float) -> tuple[np.ndarray, np.ndarray, float, list[Notice]]:
        """Return the pushed times on the session's clock, the steps between them, the longest, and any jump."""
        self.stamps = _joined(self._times)
        times = self.stamps + (self.offset + self._shift)
        if self.origin is None:
            self.origin = self._newest = float(times[0])
        steps = times - np.concatenate([[self._newest], times[:-1]])
        longest = np.abs(steps).max()
        notices = self._follow_jump(times, steps, now) if self.regular and longest > JUMP_S else []
        self._newest, self._lag = float(times[-1]), min(now - float(times[-1]), 1.0)
        return times, steps, longest, notices

    def _follow_jump(self, times: np.ndarray, steps: np.ndarray, now: float) -> list[Notice]:
        """If the source's clock jumped, put `times` back in step with the session's.

        A step forward that lands in the present is only a gap. Once LSL's own clock correction has
        caught up with a jump, it takes over again.
        """
        index = int(np.abs(steps).argmax())
        if steps[index] > 0 and times[-1] < now + JUMP_S / 2:
            return []
        text = f"The {self.title} stream's clock jumped by {steps[index]:+.2f} s."
        change = now - self._lag - float(times[-1])
        if self._shift and abs(self._shift + change) < JUMP_S:
            change = -self._shift
        times[index:] += change
        steps[index] += change
        self._shift += change
        self.jumps += 1
        return [Notice(topic="clock", text=text, stream=self.name)]

    def _gap(self, time: float, seconds: float) -> Notice:
        text = f"The {self.title} stream has a gap: {seconds * 1000:.0f} ms are missing or out of order."
        return Notice(time=time, topic="gap", text=text, stream=self.name)

    def _gaps(self, times: np.ndarray, steps: np.ndarray, longest: float) -> list[Notice]:
        raise NotImplementedError

    def _is_fresh(self, sample: np.ndarray) -> bool:
        return True

    def _watch_channels(self, sample: np.ndarray, now: float) -> list[Notice]:
        return []


def is_dead(sample: np.ndarray) -> bool:
    """Return whether no channel has anything but zero or NaN. Saturation never looks like that."""
    return not (np.isfinite(sample) & (sample != 0)).any()


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


class EegFeed(Feed):
    def __init__(self, layout: EegLayout) -> None:
        text, remedy = "The EEG stream has stopped or frozen.", "Check the amplifier and its LSL connector."
        super().__init__(EEG, "EEG", Alarm(key=EEG, text=text, remedy=remedy))
        self.may_saturate = False
        """While set, samples that repeat are not taken for a frozen amplifier: that would betray real current."""
        self._layout = layout
        self._columns = np.array(layout.columns)
        self._last_sample = b""
        self._gap_watch = GapWatch(layout.sfreq)
        self._held = np.full(len(layout.labels), np.nan, np.float32)
        """Each channel's value when it last moved."""
        self._moved_at = np.full(len(layout.labels), np.inf)
        self._flat = np.zeros(len(layout.labels), bool)

    def _gaps(self, times: np.ndarray, steps: np.ndarray, longest: float) -> list[Notice]:
        return [self._gap(time, seconds) for time, seconds in self._gap_watch.extend(times)]

    def moved_channels(self) -> list[str]:
        """Return the channels that have carried a signal."""
        return [label for label, time in zip(self._layout.labels, self._moved_at, strict=True) if np.isfinite(time)]

    def _watch_channels(self, sample: np.ndarray, now: float) -> list[Notice]:
        """Say when a channel stops moving, or moves again. Preflight has spoken of those that never moved."""
        (values,) = self._layout.microvolts(sample[None])
        with np.errstate(invalid="ignore"):
            moved = np.abs(values - self._held) >= FLAT_UV
        self._held = np.where(moved | np.isnan(self._held), values, self._held)
        # At the rail they are all still, which would betray real current. If all are, the stream's alarm says it.
        if self.may_saturate or self.stale:
            self._moved_at[~self._flat & np.isfinite(self._moved_at)] = now
            return []
        self._moved_at[moved] = now
        flat, before = now - self._moved_at >= FLAT_S, self._flat
        if (flat == before).all():
            return []
        self._flat = flat
        changes = {"Flat: {}. Check the lead.": flat & ~before, "No longer flat: {}.": before & ~flat}
        return [
            Notice(topic="channel", text=text.format(", ".join(np.array(self._layout.labels)[which])))
            for text, which in changes.items()
            if which.any()
        ]

    def _is_fresh(self, sample: np.ndarray) -> bool:
        eeg = sample[self._columns]
        previous, self._last_sample = self._last_sample, eeg.tobytes()
        return not is_dead(eeg) and (self.may_saturate or previous != self._last_sample)


class TrackerFeed(Feed):
    """While `follow` is in force, `trace` holds the hand's recent path."""

    def __init__(self, layout: TrackerLayout, max_gap: float) -> None:
        text, remedy = "The tracker stream has stopped.", "Check the tracker and its LSL connector."
        super().__init__(TRACKER, "tracker", Alarm(key=TRACKER, text=text, remedy=remedy))
        self.layout, self._max_gap = layout, max_gap
        self.trace = hand.Trace(len(layout.markers), planar=layout.planar)
        self._seen = np.inf

    def alarms(self) -> list[tuple[Alarm, bool]]:
        hidden = self.listener is not None and self.trace.horizon - self._seen > HIDDEN_S
        return [*super().alarms(), (_HAND, hidden)]

    def markers(self, times: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a batch as ``(n_times, n_markers, 3)`` in metres, NaN where hidden or stuck."""
        return self.trace.clean(times, self.layout.metres(data))

    def follow(self, marker_offsets: Sequence[Sequence[float]] | None = None) -> None:
        """Without the markers' offsets from the hand, it is the mean of those in view."""
        offsets = np.array(marker_offsets) if marker_offsets else np.zeros(3)
        self.trace = hand.Trace(len(self.layout.markers), planar=self.layout.planar)
        self._seen = np.inf

        def extend(times: np.ndarray, data: np.ndarray) -> None:
            times, markers = self.markers(times, data)
            self.trace.extend(times, hand.locate(markers, offsets))
            self._seen = self.trace.times[-1] if len(self.trace.times) else min(self._seen, self.trace.horizon)

        self.listener = extend

    def unfollow(self) -> None:
        super().unfollow()
        self._seen = np.inf

    def _gaps(self, times: np.ndarray, steps: np.ndarray, longest: float) -> list[Notice]:
        if longest <= self._max_gap:
            return []
        found = np.flatnonzero(np.abs(steps) > self._max_gap)[:1]
        return [self._gap(float(times[i] - steps[i]), abs(steps[i])) for i in found]


class OtherFeed(Feed):
    """A stream whose values mean nothing to labctl. An irregular one may be silent for any time."""

    def __init__(self, name: str, layout: OtherLayout) -> None:
        text, remedy = f"The stream '{layout.name}' has stopped.", "Check its device and its LSL connector."
        super().__init__(name, f"'{layout.name}'", Alarm(key=name, text=text, remedy=remedy))
        self.regular = bool(layout.rate)
        self.stale_after = OTHER_STALE_S + 2 / layout.rate if layout.rate else np.inf
        self._gap_watch = GapWatch(layout.rate) if layout.rate else None

    def _gaps(self, times: np.ndarray, steps: np.ndarray, longest: float) -> list[Notice]:
        found = self._gap_watch.extend(times) if self._gap_watch else []
        return [self._gap(time, seconds) for time, seconds in found]


def feeds_for(setup: Setup) -> dict[str, Feed]:
    feeds: list[Feed] = [EegFeed(setup.eeg)] if setup.eeg else []
    if setup.tracker:
        feeds.append(TrackerFeed(setup.tracker, setup.protocol.task.max_gap))
    feeds += [OtherFeed(name, layout) for name, layout in setup.others.items()]
    return {feed.name: feed for feed in feeds}
