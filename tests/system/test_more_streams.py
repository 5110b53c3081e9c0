"""Further streams, a tablet, and rigs without EEG, on real LSL."""

import gzip
import json
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pylsl
import pytest

import labctl
from helpers import CALIBRATE, bids_errors, cli_json, new_study, protocol_file
from labctl.config.rig import Source, Tracker
from labctl.errors import InputError
from labctl.streams import lsl
from labctl.streams.header import Header
from labctl.streams.layouts import tracker_layout
from processes import wait_for

EMG_HZ = 200


@contextmanager
def devices():
    """An EMG amplifier that counts its samples, a button box and an eye tracker. `lose` drops half a second of EMG.

    No outlet is handed out: a failed test's traceback would keep it in sight of the next test.
    """
    channels = [{"label": label, "unit": "uV"} for label in ("biceps", "triceps")]
    emg = lsl.open_outlet(Header.create("muscles", "EMG", rate=EMG_HZ, channels=channels, source_id="emg"))
    buttons = lsl.open_outlet(Header.create("Button box", "Markers", rate=0, channels=[{}], format="string"))
    eyes = lsl.open_outlet(Header.create("eyes", "Gaze", rate=60, channels=[{}]))
    done, lose = threading.Event(), threading.Event()

    def send():
        start, sent = pylsl.local_clock(), 0
        while not done.wait(0.02):
            if lose.is_set():
                lose.clear()
                sent += EMG_HZ // 2
            numbers = np.arange(sent, int((pylsl.local_clock() - start) * EMG_HZ))
            if len(numbers):
                emg.push_chunk(np.column_stack([numbers, -numbers]).astype("f4"), (start + numbers / EMG_HZ).tolist())
                sent = numbers[-1] + 1

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield (lambda text: buttons.push_sample([text])), lose
    finally:
        done.set()
        sender.join()
        emg = buttons = eyes = None  # noqa: F841


def with_streams(lab, eeg):
    text = lab.rig.read_text() + "record: [{name: muscles}, {type: markers}]\n"
    start, stop = text.index("eeg:"), text.index("tracker:")
    lab.rig.write_text(text if eeg else f"{text[:start]}eeg: none\n{text[stop:]}")


@pytest.mark.parametrize("eeg", [True, False])
def test_they_are_recorded_checked_blinded_and_exported(lab, tmp_path, eeg):
    lab.simulator()
    with_streams(lab, eeg)
    new_study(lab.study)
    steps = CALIBRATE, "reach: {trials: 2}", "reach: {duration: 4 s, stimulation: A}"
    with devices() as (press, lose):
        running = lab.run(protocol_file(lab.folder, *steps), "--headless")
        running.expect("SessionStarted")
        press("=left é")
        running.expect("HomeFound")
        lose.set()
        running.expect("Notice", topic="gap", stream="muscles")
        running.expect("TrialEnded")
        press("right")  # after a silence, in which labctl has looked for the stream anew
        assert running.finish() == 0
    assert "In sight, but not recorded: 'eyes' (Gaze" in " ".join(running.log.read_text().split())

    session = labctl.open_session(running.session)
    assert session.header.streams == ("eeg",) * eeg + ("tracker", "muscles", "Buttonbox", "markers")
    assert labctl.verify(session).identical and (session.trials().outcome == "reached").sum() >= 1
    with pytest.warns(UserWarning, match="blinded"):
        pressed, blinded = session.stream("Button box"), session.stream("muscles")
    assert pressed.channel1.tolist() == ["=left é", "right"]
    assert sorted(np.diff(blinded.biceps))[-2:] == [1, 1 + EMG_HZ // 2]
    labctl.Study(lab.study).unblind("it is over")
    whole = session.stream("muscles")
    assert len(whole) > len(blinded) + 4 * EMG_HZ

    assert cli_json("export", lab.study, "--bids", tmp_path / "bids", "--jobs", 1)["left_out"] == {}
    assert bids_errors(tmp_path / "bids") == []
    folder = tmp_path / "bids/sub-P1/ses-test" / ("eeg" if eeg else "beh")
    with gzip.open(next(folder.glob("*recording-muscles_physio.tsv.gz"))) as file:
        assert np.array_equal(np.loadtxt(file)[:, 0], whole.biceps)
    assert json.loads(next(folder.glob("*_physio.json")).read_text())["Columns"] == ["biceps", "triceps", "latency"]
    events = pd.read_csv(next(folder.glob("*_events.tsv")), sep="\t")
    assert events[events.trial_type == "Buttonbox"].message.tolist() == ["'=left é", "right"]

    replay = lab.start("replay", session.folder, "--stream", "--headless", "--speed", 10)
    directory = lsl.Directory()
    (info,) = wait_for(lambda: directory.matching(Source(name="muscles")), "the replayed stream")
    inlet = lsl.Inlet(info)
    assert wait_for(lambda: inlet.pull(0.1)[1].tolist())[0][0] in set(whole.biceps)
    assert replay.finish() == 0

    path = session.parts[0].recording
    sample = np.array([whole.biceps[50], whole.triceps[50]], "<f4").tobytes()
    path.write_bytes(path.read_bytes().replace(sample, sample[::-1]))
    assert "muscles samples" in labctl.verify(session).difference


def test_one_that_stops_raises_an_alarm_and_the_report_doubts_it(lab):
    lab.simulator()
    with_streams(lab, eeg=True)
    with devices():
        running = lab.run(protocol_file(lab.folder, "break: 9 s"), "--headless")
        running.expect("SessionStarted")
    running.expect("Alarm", key="muscles")
    running.finish()
    assert "The stream 'muscles' has only" in cli_json("report", running.session)["concerns"][0]


def test_preflight_names_a_missing_stream_and_the_step_that_needs_the_eeg(lab):
    lab.simulator()
    with_streams(lab, eeg=False)
    running = lab.run(protocol_file(lab.folder, CALIBRATE, "rest: 5 s"), "--headless")
    assert running.finish() == 2 and not running.session.exists()
    said = " ".join(running.log.read_text().split())
    assert "No stream has name 'muscles'" in said and "Step 2, rest, needs the stream 'eeg'" in said


@pytest.mark.parametrize("channels", [[{"label": "PenX"}, {"label": "PenY"}, {"label": "Pressure"}], [{}, {}]])
def test_a_tablet_is_a_tracker_of_one_plane(channels):
    header = Header.create("tablet", "Mocap", rate=200, channels=channels)
    with pytest.raises(InputError, match=r"no X, Y and Z channels.*up: none"):
        tracker_layout(header, Tracker(unit="0.25 mm"))
    layout = tracker_layout(header, Tracker(unit="0.25 mm", axes={"right": "x", "up": "none", "forward": "-y"}))
    assert layout.planar
    assert layout.metres(np.array([[400.0, 800, 1]])[:, : len(channels)]) == pytest.approx(np.array([[[0.1, 0, -0.2]]]))
