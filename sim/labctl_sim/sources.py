"""The amplifier and the tracker as streams, with the ways in which streams fail."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from labctl.streams.eeg_file import EegFile
from labctl.streams.header import Header
from labctl_sim import scalp
from labctl_sim.arm import Arm
from labctl_sim.devices.base import Current

OUTAGE_S = 3.0
Chunk = tuple[np.ndarray, np.ndarray]


class Source(ABC):
    """Samples at a steady rate. Its faults are named ``<stream>-<one of FAULTS>``."""

    FAULTS = ("stop", "dropout", "freeze", "gap", "reorder", "late", "clock-jump", "clock-reset", "fast-clock")

    def __init__(self, header: Header, start: float) -> None:
        self.header = header
        self._next, self._rate = start, header.rate
        self._spans: dict[str, tuple[float, float]] = {}
        self._clock_error = 0.0
        self._frozen: np.ndarray | None = None
        self._held: Chunk = np.empty(0), np.empty((0, len(header.channels)), np.float32)

    @abstractmethod
    def _make(self, times: np.ndarray) -> np.ndarray:
        """Return the values at these true times, or fewer if the source has run out."""

    def fail(self, fault: str, now: float) -> None:
        lasting = {"dropout": OUTAGE_S, "freeze": OUTAGE_S, "hidden": OUTAGE_S, "gap": 0.08}
        self._spans[fault] = now, now + lasting.get(fault, math.inf)
        if fault in ("clock-jump", "clock-reset"):
            self._clock_error += 1000.0 if fault == "clock-jump" else -now
        elif fault == "freeze":
            self._frozen = None
        elif fault == "fast-clock":
            self._rate *= 1.0001

    def until(self, now: float) -> Chunk | None:
        """Return what the device has sent since the last call."""
        count = math.floor((now - self._next) * self._rate) + 1
        if count <= 0:
            return None
        times = self._next + np.arange(count) / self._rate
        self._next += count / self._rate
        data = self._make(times)
        times = times[: len(data)]
        if self._spans:
            times, data = self._spoil(times, data, now)
        return (times + self._clock_error, data) if len(times) else None

    def _during(self, fault: str, times: np.ndarray) -> np.ndarray:
        start, stop = self._spans.get(fault, (0, 0))
        return (times >= start) & (times < stop)

    def _spoil(self, times: np.ndarray, data: np.ndarray, now: float) -> Chunk:
        if (frozen := self._during("freeze", times)).any():
            self._frozen = data[frozen][0] if self._frozen is None else self._frozen
            data[frozen] = self._frozen
        sent = ~(self._during("stop", times) | self._during("dropout", times) | self._during("gap", times))
        times = np.concatenate([self._held[0], times[sent]])
        data = np.concatenate([self._held[1], data[sent]])
        due = np.ones(len(times), bool)
        if "late" in self._spans:  # 300 ms late, in chunks of 100 ms
            due = times < math.floor((now - 0.3) * 10) / 10
        elif start := self._spans.get("reorder", (0, 0))[0]:  # two chunks of 80 ms change places
            due = (times < start) | (now >= start + 0.16)
            if now >= start + 0.16:
                order = np.argsort(
                    np.where((times >= start) & (times < start + 0.08), start + 0.16, times), kind="stable"
                )
                times, data = times[order], data[order]
                del self._spans["reorder"]
        self._held = times[~due], data[~due]
        return times[due], data[due]


def _eeg_header(labels: tuple[str, ...], rate: float, source_id: str, *extra: dict[str, str]) -> Header:
    channels = [{"label": label, "type": "EEG", "unit": "microvolts"} for label in labels]
    return Header.create("labctl-sim-EEG", "EEG", rate=rate, channels=[*channels, *extra], source_id=source_id)


class _EegSource(Source):
    def _add_faults(self, times: np.ndarray, eeg: np.ndarray, labels: Sequence[str], rng: np.random.Generator) -> None:
        """Change ``(n_times, n_channels)`` in place."""
        if "muscle" in self._spans:
            eeg += np.diff(rng.normal(0, 30, (len(times) + 1, len(labels))), axis=0)
        for fault, value in (("zeros", 0.0), ("nan", np.nan)):
            eeg[self._during(fault, times)] = value
        if "flat" in self._spans and "Pz" in labels:
            eeg[:, labels.index("Pz")] = 0


class Amplifier(_EegSource):
    """Its last channel counts samples, as an actiCHamp's can."""

    def __init__(
        self,
        head: scalp.Scalp,
        state: Callable[[float], tuple[float, Current]],
        source_id: str,
        start: float,
        rng: np.random.Generator,
    ) -> None:
        counter = {"label": "SampleCounter", "type": "Counter", "unit": "samples"}
        super().__init__(_eeg_header(head.labels, scalp.SFREQ, source_id, counter), start)
        self._scalp = head
        self._state = state
        self._rng = rng
        self._count = 0

    def _make(self, times: np.ndarray) -> np.ndarray:
        moving, current = self._state(float(times[-1]))
        data = np.empty((len(times), len(self.header.channels)), np.float32)
        data[:, :-1] = self._scalp.read(len(times), moving=moving, current=current)
        data[:, -1] = (self._count + np.arange(len(times))) % 2**24
        self._count += len(times)
        self._add_faults(times, data[:, :-1], self._scalp.labels, self._rng)
        return data


class RecordedAmplifier(_EegSource):
    """Plays a file once, at its own rate. At its end the stream stops."""

    def __init__(self, file: EegFile, source_id: str, start: float) -> None:
        self.file = file
        super().__init__(_eeg_header(self.file.layout.labels, self.file.layout.sfreq, source_id), start)
        self._chunks = self.file.chunks(0, math.inf)
        self._ready = next(self._chunks)[1]
        self._rng = np.random.default_rng(0)

    def _make(self, times: np.ndarray) -> np.ndarray:
        while len(self._ready) < len(times) and (chunk := next(self._chunks, None)):
            self._ready = np.concatenate([self._ready, chunk[1]])
        data, self._ready = self._ready[: len(times)], self._ready[len(times) :]
        data = data.copy()
        self._add_faults(times[: len(data)], data, self.file.layout.labels, self._rng)
        return data


class Tracker(Source):
    """A PhaseSpace with three LEDs on a glove: x to the right, y up, z towards the participant."""

    RATE, NOISE_M = 960.0, 1e-4
    _LEDS = np.array([[0.03, 0.0, 0.01], [-0.02, 0.005, 0.025], [-0.01, -0.005, -0.035]])

    def __init__(self, arm: Arm, source_id: str, start: float, rng: np.random.Generator) -> None:
        parts = [(axis, f"Position{axis}", "meters") for axis in "XYZ"] + [("Conf", "Confidence", "")]
        channels = [
            {"label": f"Marker{led}_{suffix}", "marker": f"Marker{led}", "type": kind, "unit": unit}
            for led in range(3)
            for suffix, kind, unit in parts
        ] + [{"label": "TriggerTTL", "type": "Trigger", "unit": "boolean"}]
        header = Header.create("labctl-sim-PhaseSpace", "Mocap", rate=self.RATE, channels=channels, source_id=source_id)
        super().__init__(header, start)
        self._arm, self._rng = arm, rng

    def _make(self, times: np.ndarray) -> np.ndarray:
        leds = np.empty((len(times), 3, 4), np.float32)
        hand = self._arm.positions(times) * (1, 1, -1)
        leds[:, :, :3] = (
            hand[:, None] + self._LEDS + self.NOISE_M * self._rng.standard_normal((len(times), 3, 3), np.float32)
        )
        leds[:, :, 3] = 8.0
        if self._spans:
            leds[self._during("led", times), 0] = leds[self._during("hidden", times)] = (0, 0, 0, -1)
        data = np.zeros((len(times), 13), np.float32)
        data[:, :12] = leds.reshape(-1, 12)
        return data
