"""Trains over a real serial connection, and the tone from a real window."""

from contextlib import closing

import numpy as np
import pytest

import labctl
from helpers import protocol_file
from labctl.streams.clock import LiveClock
from real_rig import RealRig


def test_one_arming_gives_trains_and_stop_ends_them(lab):
    with closing(RealRig(lab)) as rig:
        running = rig.run("rest: {duration: 200 s, stimulation: A, trains: {every: 1 s, length: 0.5 s, ramp: 0 s}}")
        rig.arm(running)
        for _ in range(3):
            running.expect("Train")
        running.type("stop")
        off = running.expect("CurrentOff", cause="stop", confirmed=True)
        running.type("end")
        running.finish()
        played = len(rig.device.output(LiveClock.now())) * rig.device._playbacks[0].period
    assert off["delivered"] >= 1 and played <= off["at_most"] + 0.01 and rig.largest <= 1
    assert labctl.verify(running.session).identical


def test_a_tone_sounds_when_the_eyes_may_open(lab, screen, monkeypatch):
    """OpenAL writes what it would play into a file."""
    sound, settings = lab.folder / "sound.wav", lab.folder / "alsoft.conf"
    settings.write_text(f"[general]\ndrivers = wave\nchannels = mono\nsample-type = int16\n[wave]\nfile = {sound}\n")
    monkeypatch.setenv("ALSOFT_CONF", str(settings))
    running = lab.run(protocol_file(lab.folder, "rest: {duration: 2 s, eyes: closed}"), "--sim", "--no-console")
    assert running.finish() == 0 and "no sound device" not in running.log.read_text()
    content = sound.read_bytes()
    rate = int.from_bytes(content[24:28], "little")
    samples = np.frombuffer(content[content.index(b"data") + 8 :], "<i2").astype(float)
    loud = np.flatnonzero(np.abs(samples) > 1000)
    assert loud[0] / rate > 7 and 0.3 < (loud[-1] - loud[0]) / rate < 1
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(660, abs=3)
