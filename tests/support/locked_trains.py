"""Sessions with locked trains, judged at the emulator's output against the signal that had no artefact."""

import threading
from contextlib import contextmanager
from queue import SimpleQueue
from unittest import mock

import numpy as np

from labctl.phase.truth import true_phase
from labctl.runner import simulator
from labctl_sim import plugin, server, world

LOCKED = """\
name: test
stimulation:
  conditions:
    real: {frequency: &own {peak: 8-13 Hz, rest: before, channel: Pz, fallback: 10 Hz}, amplitude: 1 mApp, phase: 0 deg}
    sham: none
  rhythm: {band: 8-13 Hz, channel: Pz, rest: before}
  ramp: 0 s
  electrodes: {centre: Oz, returns: [Cz], size: 5 x 7 cm}
steps:
"""


def before(seconds=30):
    return f"rest: {{name: before, duration: {seconds} s}}"


def locked_block(seconds, label="A", trains="length: 0.5 s, pause: 0.5 s"):
    return f"rest: {{duration: {seconds} s, stimulation: {label}, trains: {{locked: true, {trains}}}}}"


@contextmanager
def watched_worlds():
    """Yield a list that gets each simulated room of this process. Its `born` is the time of its first sample."""
    worlds = []

    class Watched(world.World):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.born = self._sources["eeg"]._next
            worlds.append(self)

    with mock.patch.object(plugin, "World", Watched), mock.patch.object(server, "World", Watched):
        yield worlds


@contextmanager
def served(simulation, rig):
    """Run the simulator in this process, as `labctl sim` does, so that its emulator can be read."""
    rigs, done = SimpleQueue(), threading.Event()
    with watched_worlds() as worlds:
        options = {"ready": rigs.put, "done": done.is_set}
        (thread := threading.Thread(target=simulator.serve, args=(simulation,), kwargs=options)).start()
        rig.write_text(rigs.get())
        try:
            yield worlds[0]
        finally:
            done.set()
            thread.join()


def played(device, since=0.0):
    """Return the onset of each train with current, and the seconds from there to its first positive peak."""
    trains = [one for one in device._playbacks if one.started > since and np.ptp(one.codes)]
    return np.reshape([(one.started, one.codes.argmax() * one.period) for one in trains], (-1, 2)).T


def errors_deg(clean, sfreq, hz, born, trains, aimed_deg=0.0):
    """Return by how much the rhythm was ahead of its aim: at each onset, and at each first positive peak."""
    onsets, leads = trains
    unwrapped = np.unwrap(np.angle(true_phase(clean, sfreq, hz)))
    times = born + np.arange(len(clean)) / sfreq
    at_onset = np.interp(onsets, times, unwrapped) + 2 * np.pi * hz * leads
    at_peak = np.interp(onsets + leads, times, unwrapped)
    return [np.degrees(np.angle(np.exp(1j * (phases - np.radians(aimed_deg))))) for phases in (at_onset, at_peak)]


def bias_deg(errors):
    return np.degrees(np.angle(np.exp(1j * np.radians(errors)).mean()))
