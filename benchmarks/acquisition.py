"""From a sample's push to its being available, filtered at 1-40 Hz, and the CPU that this takes.

labctl runs a whole session (a rest, with recording and the running gamma estimate). The peers only acquire.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pylsl

from common import report

SECONDS, WARM_UP = 15, 2
SPAWN = multiprocessing.get_context("spawn")


def produce(channels, rate, chunk):
    from labctl.streams import lsl
    from labctl.streams.header import Header

    described = [{"label": f"E{n}", "type": "eeg", "unit": "microvolts"} for n in range(channels)]
    described[:3] = [
        first | {"label": label} for first, label in zip(described, ("CCP3h", "CCP4h", "Pz"), strict=False)
    ]
    outlet = lsl.open_outlet(Header.create("bench", "EEG", rate=float(rate), channels=described, source_id="bench"))
    noise, start = np.random.default_rng(0).normal(0, 5, (rate * 4, channels)).astype("f4"), pylsl.local_clock()
    for count in range(0, 10**9, chunk):
        time.sleep(max(start + count / rate - pylsl.local_clock(), 0))
        data = noise[count % len(noise) :][:chunk]
        data[:, -1] = count + np.arange(chunk)
        outlet.push_chunk(data, pylsl.local_clock())


class Meter:
    def __init__(self):
        self.delays, self.marks, self.counters = [], [], []

    def note(self, times, counters=()):
        now = pylsl.local_clock()
        self.began = getattr(self, "began", now)
        if WARM_UP < now - self.began < WARM_UP + SECONDS:
            self.delays.append(now - times[-1])
            self.counters.append(counters)
            self.marks[1:] = [(now, time.process_time())] * (1 if self.marks else 2)

    @property
    def done(self):
        return pylsl.local_clock() > getattr(self, "began", np.inf) + WARM_UP + SECONDS

    def result(self):
        (start, cpu_start), *_, (stop, cpu_stop) = self.marks
        lost = int(np.abs(np.diff(np.concatenate(self.counters)) - 1).sum())
        return 1000 * np.median(self.delays), 100 * (cpu_stop - cpu_start) / (stop - start), lost


def labctl_session(rate):
    from labctl.eeg.filters import LiveBandpass
    from labctl.runner import launch
    from labctl.runner.job import Options
    from labctl.session.engine import Engine
    from labctl.store.study import Study

    meter, bandpass, push = Meter(), LiveBandpass(rate, 1, 40), Engine.push

    def filtered_push(engine, stream, times, data):
        bandpass(data)
        push(engine, stream, times, data)
        meter.note(times, data[:, -1])

    Engine.push = filtered_push
    with tempfile.TemporaryDirectory() as name:
        Study(folder := Path(name)).create()
        (folder / "p.yaml").write_text(f"name: bench\nsteps: [rest: {SECONDS + WARM_UP + 1} s]")
        (folder / "rig.yaml").write_text("mains: 50 Hz\neeg: {name: bench}")
        launch.run(
            folder / "p.yaml", "P", study=folder, rig=folder / "rig.yaml", options=Options(headless=True, report=False)
        )
    return meter.result()


def raw_pylsl(rate):
    meter, inlet = Meter(), pylsl.StreamInlet(pylsl.resolve_byprop("name", "bench")[0], as_numpy=True)
    while not meter.done:
        _, times = inlet.pull_chunk(0.1, 1024, min_samples=1)
        if len(times):
            meter.note(times)
    return meter.result()


def mne_lsl(rate, bufsize=2.0, **connection):
    import mne_lsl

    mne_lsl.set_log_level("ERROR")
    meter, stream = Meter(), mne_lsl.stream.StreamLSL(bufsize, name="bench").connect(timeout=5, **connection)
    stream.filter(1, 40)
    stream.add_callback(lambda data, times, info: (meter.note(times), data, times)[1:])
    while not meter.done:
        time.sleep(0.5)
    stream.disconnect()
    return meter.result()


def mne_lsl_tuned(rate):
    return mne_lsl(rate, bufsize=0.1, acquisition_delay=0.0001)


def main():
    contenders = {
        "labctl, recording": labctl_session,
        "MNE-LSL, default": mne_lsl,
        "MNE-LSL, 0.1 s buffer and 0.1 ms delay": mne_lsl_tuned,
        "raw pylsl, no filter": raw_pylsl,
    }
    for channels, rate, chunk in ((128, 500, 1), (256, 10_000, 100)):
        producer = SPAWN.Process(target=produce, args=(channels, rate, chunk), daemon=True)
        producer.start()
        for name, consume in contenders.items():
            with ProcessPoolExecutor(1, SPAWN) as fresh:
                delay, cpu, lost = fresh.submit(consume, rate).result()
            counted = f"{lost} samples lost" if consume is labctl_session else ""
            report(f"{channels} ch x {rate} Hz: {name}", f"{delay:.2f} ms", f"{cpu:.1f} % CPU", counted)
        producer.kill()


if __name__ == "__main__":
    main()
