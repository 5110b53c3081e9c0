"""The closed loop: the phase that trains really meet on real EEG, and the time from a sample to the port.

python benchmarks/locking.py [virtual] [live] [latency]
"""

import multiprocessing
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pylsl

from common import DATA, LABCTL, report
from helpers import new_study, protocol_file, simulate
from labctl.archive.current import recorded_current
from labctl.archive.requests import locked_events, request_for, requests_of
from labctl.archive.sessions import RecordedSession
from labctl.config.simulation import Simulation
from labctl.eeg.names import find_channels
from labctl.streams import loopback, lsl
from labctl.streams.clock import LiveClock
from labctl_sim.server import SerialServer
from labctl_sim.world import World
from locked_trains import LOCKED, before, bias_deg, errors_deg, locked_block, played, served, watched_worlds
from real_rests import read_rest, write_rest
from safety import arrivals_at

OPEN = LOCKED.replace("    sham: none\n", "").replace("steps:", "  blinded: false\nsteps:")
RESTS = sorted((DATA / "eeg/eegmat").glob("*.edf"))
REST_S, BLOCK_S = 60, 95
LATENCY_S = 240
AT_A_TIME = 3
SPAWN = multiprocessing.get_context("spawn")


def judged(session, rest, world, since=0.0):
    """Return the true errors at the onsets and at the peaks, and those that the session's report gives."""
    clean = rest.samples[:, find_channels(["Pz"], rest.labels)["Pz"]]
    trains = played(world.cable.device, since)
    true = errors_deg(clean, rest.sfreq, session.so_far().rhythm.model.hz, world.born, trains)
    return *true, np.array([(train.met_deg + 180) % 360 - 180 for train in recorded_current(session).trains])


def report_errors(what, people):
    at_onset, at_peak, reported = (np.concatenate(errors) for errors in zip(*people, strict=True))
    each = [np.abs(errors[0]).mean() for errors in people]
    report(
        f"{what}: {len(people)} people, {len(at_onset)} trains",
        f"one in {len(people) * BLOCK_S / len(at_onset):.2f} s",
        f"slowest person one in {BLOCK_S / min(len(errors[0]) for errors in people):.2f} s",
    )
    report("  error at the onset", f"{np.abs(at_onset).mean():.1f}°", f"bias {bias_deg(at_onset):+.1f}°")
    report("  by person", " ".join(f"{error:.0f}" for error in each))
    report("  error at the first peak", f"{np.abs(at_peak).mean():.1f}°", f"bias {bias_deg(at_peak):+.1f}°")
    report("  error as the session's report estimates it", f"{np.abs(reported).mean():.1f}°")


def virtual(folder):
    people = []
    for number, path in enumerate(RESTS):
        rest = read_rest(path, rate=500.0)
        recording = {"eeg_from": write_rest(rest, folder / f"{number}_raw.fif")}
        with watched_worlds() as worlds:
            steps = before(REST_S), locked_block(BLOCK_S)
            session = simulate(folder, *steps, head=OPEN, participant=f"P{number}", simulation=recording)
        people.append(judged(session, rest, worlds[0]))
    report_errors("virtual clock", people)


def command(*arguments):
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    subprocess.run([*LABCTL, *map(str, arguments)], check=True, **quiet)


def run_live(protocol, participant, rig):
    study = rig.parent / "study"
    command("run", protocol, "--participant", participant, "--study", study, "--rig", rig, "--headless")
    return RecordedSession.open(study / f"sub-{participant}" / "ses-test")


def live(folder):
    """The delay is that which a self-test finds. It is run once, since each file is played only once."""
    protocol, rig = protocol_file(folder, before(REST_S), locked_block(BLOCK_S), head=OPEN), folder / "rig.yaml"
    with served(Simulation(eeg_from=RESTS[0], monitor=True, self_tested=False), rig):
        command("selftest", protocol, "--rig", rig)
    tested = "selftest:" + rig.read_text().partition("selftest:")[2]
    report("self-test, with a hidden delay of 30 ms", *re.findall(r"(?:delay|jitter): .*", tested))
    with ProcessPoolExecutor(AT_A_TIME, SPAWN, max_tasks_per_child=1) as pool:
        people = list(pool.map(partial(live_person, protocol, tested), range(len(RESTS))))
    report_errors("real time", people)


def live_person(protocol, tested, number):
    """Each has LSL ports of its own, as those of one configuration would not do for several sessions."""
    (folder := protocol.parent / f"person{number}").mkdir()
    config = loopback.CONFIG.read_text().replace("[ports]", f"[ports]\nBasePort = {19000 + 100 * number}")
    (folder / "lsl.cfg").write_text(config.replace("labctl-rehearsal", f"person{number}"))
    os.environ["LSLAPICFG"] = str(folder / "lsl.cfg")
    rest, rig = read_rest(RESTS[number], rate=500.0), folder / "rig.yaml"
    simulation = Simulation(eeg_from=write_rest(rest, folder / "rest_raw.fif"), monitor=True, self_tested=False)
    with served(simulation, rig) as world:
        port = re.search(r"socket://\S+\d", rig.read_text())[0]
        rig.write_text(rig.read_text() + re.sub(r"socket://\S+\d", port, tested))
        return judged(run_live(protocol, "P", rig), rest, world)


@contextmanager
def one_sample_at_a_time(rig):
    """Stream 64 channels at 500 Hz. Yield when each sample was pushed, by its timestamp, and the serial server."""
    server, pushed, done = SerialServer(), {}, threading.Event()
    world = World(Simulation(channels=64, monitor=True, delay=0.0), LiveClock(), server.url)
    outlet = lsl.open_outlet(world.headers["eeg"])
    rig.write_text(world.rig_text())

    def produce():
        while not done.is_set():
            with server.lock:
                chunks = list(world.samples(["eeg"]))
            for _, times, data in chunks:
                pushed[float(times[-1])] = pylsl.local_clock()
                outlet.push_chunk(data, times.tolist())
            time.sleep(max(world._sources["eeg"]._next - pylsl.local_clock(), 0))

    (thread := threading.Thread(target=produce)).start()
    with closing(server.plug_in(world.cable)):
        try:
            yield pushed, world
        finally:
            done.set()
            thread.join()


def labctl_latency(folder):
    head = OPEN.replace("rest: before}\n", "rest: before, power: 0-100 %, recovery: 0.2 s}\n")
    protocol = protocol_file(
        folder, before(), locked_block(LATENCY_S, trains="length: 0.13 s, pause: 0.1 s"), head=head
    )
    with one_sample_at_a_time(rig := folder / "rig.yaml") as (pushed, world):
        starts = arrivals_at(world.cable.device, b"O")
        session = run_live(protocol, "P", rig)
        arrivals = np.array(starts)
    part = session.parts[0]
    requests, trains = requests_of(session, part), locked_events(part)
    stamps = [request_for(train, requests).stamp for train in trains]
    at_port = arrivals[arrivals.searchsorted([train.time for train in trains])]
    report(
        "labctl: requests that came too late, and were withheld", f"{len(requests) - len(trains)} of {len(requests)}"
    )
    return at_port - [pushed[stamp] for stamp in stamps]


def peer(port, connection):
    """As a lab would write it: a callback on each chunk, which sends a command at each peak. Nothing is recorded."""
    import mne_lsl
    from meegkit.phase import ECHT

    mne_lsl.set_log_level("ERROR")
    device = socket.create_connection(("127.0.0.1", port))
    device.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    window, echt, last = np.zeros(500), ECHT(7.5, 12.5, 500).fit(np.zeros(500)), [0.0]

    def decide(data, times, info):
        window[:] = np.concatenate([window, data[:, 0]])[-len(window) :]
        if abs(np.angle(echt.transform(window)[-1, 0])) < 0.07 and times[-1] > last[0] + 0.15:
            last[0] = times[-1]
            device.sendall(struct.pack("d", times[-1]))
        return data, times

    stream = mne_lsl.stream.StreamLSL(1.0, name="labctl-sim-EEG").connect(timeout=5, **connection)
    stream.pick("Pz").add_callback(decide)
    time.sleep(LATENCY_S / 3)


def peer_latency(folder, **connection):
    with one_sample_at_a_time(folder / "rig.yaml") as (pushed, _), socket.create_server(("127.0.0.1", 0)) as listener:
        SPAWN.Process(target=peer, args=(listener.getsockname()[1], connection)).start()
        device, delays = listener.accept()[0], []
        while stamp := device.recv(8):
            delays.append((pylsl.local_clock(), *struct.unpack("d", stamp)))
    return np.array([arrived - pushed[stamp] for arrived, stamp in delays[10:] if stamp in pushed])


def latency(folder):
    contenders = {
        "labctl, recording, through its guard": lambda: labctl_latency(folder),
        "MNE-LSL with ecHT, default": lambda: peer_latency(folder),
        "MNE-LSL with ecHT, polling every 0.1 ms": lambda: peer_latency(folder, acquisition_delay=0.0001),
    }
    for name, measure in contenders.items():
        delays = 1000 * measure()
        median, p99 = np.percentile(delays, [50, 99])
        report(f"sample to port, {name}", f"median {median:.2f} ms", f"p99 {p99:.2f} ms", f"{len(delays)} commands")


if __name__ == "__main__":
    for part in (virtual, live, latency):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["LABCTL_STATE"] = folder
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                new_study(Path(folder, "study"))
                part(Path(folder))
