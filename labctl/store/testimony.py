"""What a journal remembers of the things that the register records: current, the place, an exclusion, the end."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

from labctl.stimulation.requests import FROZEN_S, HEARTBEAT_S, LEASE_S
from labctl.store.journal import POWER_CUT_S, Json, Line, PartFiles, read_lines

_ORDERLY = ("finished", "halted", "stop", "silence")


@dataclass
class Stretch:
    """One stretch of current. `dose` is its entry in the register, which format 1 does not name."""

    dose: str
    step: int
    planned: float
    leased: bool
    start: float
    """When the guard was told to start."""
    onset: float | None = None
    doubted_from: float = math.inf
    """When the guard was lost, or first said that something was wrong."""
    stuck: bool = False
    """Whether a stop went unconfirmed. A device that hangs keeps to no lease."""
    ended: bool = False
    at_least: float = 0.0
    at_most: float = math.inf
    trains: list[tuple[float, float]] | None = None
    """The onset and length of each, if it was in trains."""
    asked: int = 0
    """How many trains were asked for, and not withheld. Each request is in the journal before it is sent."""
    is_locked: bool = False
    """If so, the controller asks, and `asked` counts the trains that are known to have come."""

    @property
    def surely_over(self) -> bool:
        """Whether it has ended, if the journal has."""
        return self.ended or (self.leased and not self.stuck)


@dataclass
class Testimony:
    stretches: list[Stretch] = field(default_factory=list)
    place: int | None = None
    excluded_by: tuple[int, str] | None = None
    """The step and the question. An excluding answer holds unless it was taken back, even if never confirmed."""
    frequencies: dict[str, float] = field(default_factory=dict)
    """The person's own, by their peaks' keys."""
    outcome: str = "interrupted"
    first_time: float | None = None


def read_testimony(part: PartFiles) -> Testimony:
    listener = _Listener()
    for line in read_lines(part.journal, skip_idle=True):
        listener.hear(line)
    testimony = listener.testimony
    if unsure := [one for one in testimony.stretches if not one.ended or one.doubted_from < math.inf]:
        times = [line.time for line in read_lines(part.journal)]
        for stretch in unsure:
            _bound_by_ticks(stretch, times)
    return testimony


class _Listener:
    def __init__(self) -> None:
        self.testimony = Testimony()
        self._prepared: Json = {}
        self._is_locked = False
        self._start = 0.0
        self._step = 0
        self._question = ""
        self._stretch: Stretch | None = None

    def hear(self, line: Line) -> None:
        if self.testimony.first_time is None:
            self.testimony.first_time = line.time
        for message in (line.input, *line.outputs):
            self._hear_of_current(message, line.time)
            self._hear_of_steps(message)

    def _hear_of_current(self, message: Json, time: float) -> None:
        kind, stretch = message["kind"], self._stretch
        if kind == "Prepare":
            self._is_locked = "lock" in message
        elif kind == "Prepared":
            self._prepared, self._stretch = message, None
            self.testimony.place = message.get("place")
        elif kind == "Start":
            self._start = time
        elif kind in ("ConfirmStart", "Started") and self._prepared:
            stretch = stretch or self._begin_stretch()
            stretch.onset = message.get("onset")
        elif kind == "CurrentOn" and stretch and message.get("in_trains"):
            stretch.trains = []
        elif kind == "Train" and stretch and stretch.trains is not None:
            stretch.trains.append((message["time"], message["seconds"]))
            stretch.asked += stretch.is_locked
        elif kind in ("Release", "Withheld") and stretch:
            stretch.asked += 1 if kind == "Release" else -1
        elif kind == "FrequencyChosen" and message["hz"]:
            self.testimony.frequencies[message["peak"]] = message["hz"]
        elif kind == "GuardLost" and stretch:
            stretch.doubted_from = min(stretch.doubted_from, time)
        elif kind == "Stopped" and stretch:
            self._end_stretch(stretch, message)

    def _begin_stretch(self) -> Stretch:
        prepared = self._prepared
        leased = prepared.get("leased", False)
        self._stretch = Stretch(prepared.get("dose", ""), prepared["step"], prepared["seconds"], leased, self._start)
        self._stretch.is_locked = self._is_locked
        self.testimony.stretches.append(self._stretch)
        return self._stretch

    def _end_stretch(self, stretch: Stretch, stopped: Json) -> None:
        if stopped["cause"] not in _ORDERLY:
            stretch.doubted_from = min(stretch.doubted_from, stopped["time"])
        if stretch.onset is not None and not stretch.at_least:
            # Format 1 gave the whole block as delivered once the wall clock had been set.
            stretch.at_least = min(stopped["delivered"], stopped["time"] - stretch.onset + 1e-6)
        stretch.stuck |= not stopped["confirmed"]
        if stopped["confirmed"]:
            stretch.ended, stretch.at_most = True, stopped["at_most"]
            self._stretch = None

    def _hear_of_steps(self, message: Json) -> None:
        match message:
            case {"kind": "StepStarted"}:
                self._step = message["step"]
            case {"kind": "Prompt", "topic": "question"}:
                self._question = message["question"]
            case {"kind": "Prompt", "topic": "exclude"}:
                self.testimony.excluded_by = self._step, self._question
            case {"kind": "Answered"}:
                self.testimony.excluded_by = None
            case {"kind": "SessionEnded"}:
                self.testimony.outcome = message["outcome"]
                if message["outcome"] == "excluded":
                    self.testimony.excluded_by = self._step, self._question


def _bound_by_ticks(stretch: Stretch, times: list[float]) -> None:
    """Bound a stretch whose end the guard did not see, by how long the runner went on writing."""
    if not stretch.ended:
        # The guard stops when the runner falls silent. If it died first, a lease runs out.
        silent_from = times[-1] + POWER_CUT_S - stretch.start
        lapsed_by = silent_from + HEARTBEAT_S + LEASE_S if stretch.surely_over else math.inf
        stretch.at_most = min(stretch.planned, lapsed_by)
        if stretch.trains:  # those that were asked for, and any in the end that a power cut took from the journal
            length = stretch.trains[0][1]
            unseen = POWER_CUT_S + HEARTBEAT_S * stretch.is_locked  # locked ones go on while the runner is not missed
            stretch.at_most = min(stretch.at_most, (stretch.asked + 1) * length + unseen)
    if stretch.onset is None:
        return
    watched = [time for time in times if stretch.start <= time <= stretch.doubted_from] or [stretch.start]
    unbroken_until = next((time for time, later in pairwise(watched) if later - time > HEARTBEAT_S), watched[-1])
    # The runner takes a while to notice that the guard has failed.
    vouched = max(unbroken_until - FROZEN_S - stretch.onset, 0.0)
    if stretch.trains is not None:
        vouched = sum(min(max(stretch.onset + vouched - onset, 0), length) for onset, length in stretch.trains)
    stretch.at_least = min(vouched, stretch.at_least or math.inf, stretch.at_most)
