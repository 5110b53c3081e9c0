"""An amplifier of the test's own, on real LSL, and a rig that labctl takes for real."""

import json
import threading
from contextlib import closing

import numpy as np
import pylsl
import pytest
import pyxdf

from helpers import protocol_file
from labctl.archive.sessions import RecordedSession
from labctl.session import events
from labctl.store.study import Study
from labctl.streams import lsl
from labctl.streams.clock import LiveClock
from labctl.streams.header import Header
from processes import wait_for
from recordings import CAP, RATE, eeg

PREDICTING = "rest: 60 s", "predict: {channels: [C3, Pz]}"


class Amplifier:
    """It plays `data` round and round. An extra channel tells which of its runs a sample is from."""

    def __init__(self, data=None, labels=CAP, *, runs_at=RATE, run=1, source_id="amp", notes=None):
        self.data = np.c_[eeg() if data is None else data, np.full(30 * RATE, run)].astype(np.float32)
        channels = [{"label": label, "type": "EEG", "unit": "microvolts"} for label in labels]
        channels.append({"label": "Counter", "impedance": str(run)})
        header = Header.create("amp", "EEG", rate=float(RATE), channels=channels, source_id=source_id)
        self._outlet, self._closing = lsl.open_outlet(header.with_notes(notes or {})), threading.Event()
        self._thread = threading.Thread(target=self._play, args=(runs_at,), daemon=True)
        self._thread.start()

    def _play(self, rate):
        began, sent = LiveClock.now(), 0
        while not self._closing.wait(0.02):
            due = np.arange(sent, int((LiveClock.now() - began) * rate))
            if len(due):
                self._outlet.push_chunk(self.data[due % len(self.data)], (began + due / rate).tolist())
                sent += len(due)

    def close(self):
        self._closing.set()
        self._thread.join()
        self._outlet = None


@pytest.fixture
def room(lab):
    lab.rig.write_text("mains: 50 Hz\n")
    Study(lab.study).create()
    return lab


def preflight(room, *steps):
    protocol = protocol_file(room.folder, *steps, head="name: test\nsteps:\n")
    checking = room.start("check", protocol, "--rig", room.rig, "--study", room.study, "--json", "--headless")
    checking.finish()
    lines = json.loads(checking.output)["preflight"]
    return {
        status: " ".join(line["message"] for line in lines if line["status"] == status) for status in ("warn", "fail")
    }


def start(room, *steps):
    running = room.run(protocol_file(room.folder, *steps, head="name: test\nsteps:\n"), "--headless")
    running.expect("Gamma")
    return running


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"data": eeg() * 1e-6}, "may be in volts"),
        ({"runs_at": 485}, "says 500 Hz but runs at 485 Hz"),
        ({"data": eeg() * (np.array(CAP) != "Pz")}, "Pz is flat"),
        ({"data": np.random.default_rng(0).normal(0, 0.6, (30 * RATE, 19))}, "not EEG"),
    ],
)
def test_preflight_refuses_what_would_spoil_the_prediction(room, settings, refusal):
    with closing(Amplifier(**settings)):
        assert refusal in preflight(room, *PREDICTING)["fail"]


def test_the_rigs_unit_mends_an_amplifier_that_sends_volts_and_a_flat_channel_that_nothing_reads_only_warns(room):
    room.rig.write_text("mains: 50 Hz\neeg: {unit: V}\n")
    with closing(Amplifier(eeg() * 1e-6 * (np.array(CAP) != "O1"))):
        said = preflight(room, *PREDICTING)
    assert said["fail"] == "" and "O1 (flat)" in said["warn"]


def test_other_peoples_streams_do_not_block_a_session(room):
    others = [
        pylsl.StreamOutlet(pylsl.StreamInfo(*description), max_buffered=1)
        for description in (
            ("camera", "Video", 25_344, 10, "int8", "camera"),
            ("microphone", "Audio", 1, 384_000, "int16", "microphone"),
            ("amp markers", "EEG", 1, 0, "string", "markers"),
        )
    ]
    with closing(Amplifier()):
        assert preflight(room, *PREDICTING)["fail"] == ""
    del others


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"labels": CAP[::-1]}, "the label of channel 1 is now 'O2', and was 'Fp1'"),
        ({"notes": {"amplifier/settings/resolution": "500 nV"}}, "its resolution is now '500 nV'"),
    ],
)
def test_a_restarted_amplifier_is_recorded_only_if_it_describes_its_samples_as_before(room, change, named):
    with closing(Amplifier()):
        running = start(room, *PREDICTING)
    with closing(Amplifier(**change, run=2)):
        assert named in running.expect("Notice", topic="deviation")["text"]
    with closing(Amplifier(run=3)):
        wait_for(lambda: "alarm is over" in running.log.read_text())
        running.type("end enough")
        running.finish()
    (recorded, _), _ = pyxdf.load_xdf(running.session / "recording.xdf")
    assert set(recorded["time_series"][:, -1]) == {1, 3}


def test_a_stream_with_no_source_id_reconnects_too(room):
    with closing(Amplifier(source_id="")):
        running = start(room, *PREDICTING)
    running.expect("Alarm", key="eeg")
    with closing(Amplifier(source_id="")):
        running.expect("AlarmCleared", key="eeg")
        running.type("end enough")
        running.finish()
    assert len(RecordedSession.open(running.session).messages(events.Alarm)) == 1
