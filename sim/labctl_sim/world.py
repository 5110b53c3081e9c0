"""The simulated room. The arm knows only what the markers say, and the current only from the emulator."""

import datetime
import json
import secrets
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from labctl.config.simulation import Simulation
from labctl.errors import InputError, suggest
from labctl.stimulation.interface import Clock
from labctl.streams.recordings import open_eeg
from labctl_sim import scalp, sources, wired
from labctl_sim.arm import Arm
from labctl_sim.devices.base import REMOTE_GAIN, Cable, Current, Emulator, VirtualPort
from labctl_sim.devices.keysight import KeysightEmulator
from labctl_sim.devices.waveplayer import WavePlayerEmulator
from labctl_sim.participant import Participant, generator

# For each driver: its emulator, what a calibration would note of the wiring, and the device's identity.
_DEVICES: dict[str, tuple[Callable[[], Emulator], str, str]] = {
    "waveplayer": (WavePlayerEmulator, ", channel 1", "Bpod WavePlayer, firmware 6, hardware 1, 4 channels"),
    "keysight33250a": (KeysightEmulator, "", "Agilent Technologies,33250A,0,2.01-1.01-2.00-03-2"),
}
_STREAM_FAULTS = {
    f"{stream}-{kind}": (stream, kind) for stream in ("eeg", "tracker") for kind in sources.Source.FAULTS
} | {
    "muscle": ("eeg", "muscle"),
    "flat-channel": ("eeg", "flat"),
    "eeg-zeros": ("eeg", "zeros"),
    "eeg-nan": ("eeg", "nan"),
    "slow-recovery": ("eeg", "slow-recovery"),
    "led-hidden": ("tracker", "led"),
    "hand-hidden": ("tracker", "hidden"),
}


class World:
    FAULTS: ClassVar[Collection[str]] = (*_STREAM_FAULTS, *Cable.FAULTS, *Emulator.FLAWS)

    def __init__(self, simulation: Simulation, clock: Clock, port: str) -> None:
        if simulation.driver not in _DEVICES:
            raise InputError(f"The simulator serves no '{simulation.driver}'. {suggest(simulation.driver, _DEVICES)}")
        self._simulation, self._clock, self._port = simulation, clock, port
        self._token = secrets.token_hex(8)
        self._faults = sorted((f for f in simulation.faults if f.name in self.FAULTS), key=lambda f: f.seconds)
        self._began = np.inf

        def rng(part: str) -> np.random.Generator:
            return generator(simulation.seed, simulation.participant, simulation.session, part)

        self.person = Participant.draw(simulation)
        self.cable = Cable(_DEVICES[simulation.driver][0]())
        self._arm = Arm(self.person, rng("arm"))
        self._scalp: scalp.Scalp | None = None
        eeg: sources.Source
        if simulation.eeg_from:
            file = open_eeg(Path(simulation.eeg_from), simulation.eeg_source)
            eeg = sources.RecordedAmplifier(file, f"sim-eeg-{self._token}", clock.now())
        else:
            self._scalp = scalp.Scalp(self.person, simulation.channels, rng("scalp"))
            eeg = sources.Amplifier(self._scalp, self._state, f"sim-eeg-{self._token}", clock.now(), rng("faults"))
        self._mains = (simulation.eeg_from and file.mains) or scalp.MAINS_HZ
        if simulation.monitor:
            eeg = wired.WiredAmplifier(eeg, self.cable, simulation.delay, clock.now(), rng("monitor"))
            if self._scalp:
                self._scalp.shows_current = False
        # A self-test is no session, and must meet these too.
        for flaw in (fault for fault in self._faults if fault.name in Emulator.FLAWS and not fault.seconds):
            self.cable.fail(flaw.name, clock.now())
        tracker = sources.Tracker(self._arm, f"sim-tracker-{self._token}", clock.now(), rng("tracker"))
        self._sources = {"eeg": eeg, "tracker": tracker}
        vouching = {"simulator/token": self._token, "simulator/port": port}
        self.headers = {name: source.header.with_notes(vouching) for name, source in self._sources.items()}

    @classmethod
    def truth(cls, simulation: Simulation) -> dict[str, float]:
        person = Participant.draw(simulation)
        return {"responder": person.responder, **asdict(person)}

    def rig_text(self) -> str:
        driver, (_, output, identity) = self._simulation.driver, _DEVICES[self._simulation.driver]
        text = _RIG
        if self._simulation.monitor:
            text += _MONITOR + _SELF_TEST * self._simulation.self_tested
        return text.format(
            token=self._token,
            mains=self._mains,
            driver=driver,
            port=self._port,
            wiring=f"{driver} on {self._port}{output}",
            identity=identity,
            date=datetime.date.today(),
            gain=REMOTE_GAIN,
            channel=wired.CHANNEL,
            per_ma=wired.UV_PER_MA,
            zero=wired.ZERO_UV,
            rate=self.headers["eeg"].rate,
            delay=self._simulation.delay,
        )

    def current(self) -> Current:
        self.cable.catch_up(now := self._clock.now())
        return self.cable.device.current(now)

    def samples(self, streams: Collection[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        now = self._clock.now()
        while self._faults and now >= (when := self._began + self._faults[0].seconds):
            name = self._faults.pop(0).name
            if name in _STREAM_FAULTS:
                stream, kind = _STREAM_FAULTS[name]
                self._sources[stream].fail(kind, when)
            else:
                self.cable.fail(name, now)
        for stream in streams:
            if chunk := self._sources[stream].until(now):
                yield stream, *chunk

    def hear(self, marker: str) -> None:
        event = json.loads(marker)
        if event["kind"] == "SessionStarted":
            self._began = min(self._began, event["time"])
            if event["left_handed"]:
                self._arm.use_left_hand()
        elif event["kind"] == "Onset":
            brain = self._scalp
            current = self.current()
            acting = brain.primed if brain and self.person.beta_mediator else current.ma_pp
            pace = brain.beta_pace() if brain else 1.0
            pace *= 1 + self.person.speed_gain * self.person.is_attuned_to(current)
            self._arm.see(event["scene"], event["time"], acting, pace)
            if brain:
                brain.eyes_closed = event["scene"]["kind"] == "eyes_closed"

    def open_port(self, port: str, **options: Any) -> VirtualPort:
        return VirtualPort(self.cable, self._clock, **options)

    def _state(self, now: float) -> tuple[float, Current]:
        return self._arm.moving(now), self.cable.device.current(now)


_RIG = """\
# The devices of one running simulator. This file is of no use once it has stopped.
name: simulator
simulator_token: "{token}"
mains: {mains:g} Hz
eeg:
  source_id: sim-eeg-{token}
tracker:
  source_id: sim-tracker-{token}
display:
  fullscreen: false
stimulator:
  driver: {driver}
  port: {port}
limits:
  amplitude: 2 mApp
  current_density: 0.5 mApeak/cm2
  frequency: 1-150 Hz
  block_duration: 20 min
  daily_duration: 40 min
calibration:
  wiring: {wiring}
  device: {identity}
  date: {date}
  gain: {gain:g} mA/V
"""
_MONITOR = """\
  monitor:
    wiring: {channel} of the EEG stream
    per_ma: {per_ma:g}
    zero: {zero:g}
monitor: {channel}
delays:
  tracker: 0 ms
"""
_SELF_TEST = """\
selftest:
  wiring: {wiring}; monitor {channel} of the EEG stream
  rate: {rate!r} Hz
  date: {date}
  passed: true
  delay: {delay:f} s
  jitter: 0 ms
"""
