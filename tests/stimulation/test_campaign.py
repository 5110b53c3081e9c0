"""A sample of the fault campaign, and proof that its judge notices a guard that is broken."""

from itertools import cycle

import pytest

import campaign
import virtual_lab
from labctl.config.trains import Trains
from labctl.console import words
from labctl.errors import InputError
from labctl.runner import preflight, prescribing
from labctl.session import stimulation
from labctl.session.inputs import Operator
from labctl.stimulation import limits, requests
from labctl.stimulation.guard.states import Tally
from labctl.stimulation.measurements import note_gain
from labctl.stimulation.monitor import judge
from labctl.stimulation.prescription import Flow
from labctl.store.register import Person
from labctl_drivers import waveplayer
from virtual_lab import VirtualLab
from virtual_study import FORMS, METER_S

MUTE = {"key": "hand"}
EAGER = {"trains": [FORMS["trains"][0].replace("2.6 s", "2 s").replace("A,", f"{label},") for label in "AB"]}


@pytest.mark.parametrize(
    ("seed", "form"),
    [
        *zip(range(60), cycle(FORMS)),
        (133, "reach"),
        (894, "reach"),
        (1144, "reach"),
        (20168, "monitored"),
        (20507, "locked"),
    ],
)
def test_no_schedule_of_faults_breaches_a_rule(seed, form):
    _, struck, _, breaches = campaign.run_schedule(seed, form)
    assert breaches == [], struck


@pytest.mark.parametrize(
    ("form", "fault", "sabotage", "breach"),
    [
        ("monitored", "dc-offset", (judge, "MOST_DC_MA", 1.0), "raised no alarm in time"),
        ("monitored", "gain-high", (judge, "TOO_HIGH", 2.0), "raised no alarm in time"),
        ("locked", "controller-greedy", (Tally, "objection", lambda *_, **__: None), "after the last"),
    ],
)
def test_the_judge_notices_a_deaf_monitor_and_a_guard_that_obeys_its_controller(
    tmp_path, monkeypatch, form, fault, sabotage, breach
):
    def breaches(folder):
        with VirtualLab(folder, 0, form=form) as lab:
            lab.protocol().write_text(lab.protocol().read_text().replace(", sham: none", "").replace("n: B", "n: A"))
            lab.schedule = [(lab.clock.now() + (38 if lab.is_locked else 12), fault)]
            lab.run("P")
            return " ".join(campaign.breaches(lab)).replace("both blocks were real", "").strip()

    assert not breaches(tmp_path / "sound")
    monkeypatch.setattr(*sabotage)
    assert breach in breaches(tmp_path / "broken")


def nothing(*arguments):
    return None


@pytest.mark.parametrize(
    ("faults", "sabotages", "breach"),
    [
        (["pause"], [(limits, "gain_of", lambda rig: 0.3)], "passes the limit"),
        (["runner-frozen"], [(requests, "HEARTBEAT_S", 30.0)], "after the runner fell silent"),
        (["all-killed"], [(waveplayer, "AHEAD_S", 5.0)], "after the last process died"),
        (["command-cut"], [(stimulation, "STALLED", stimulation.STALLED.model_copy(update=MUTE))], "raised no alarm"),
        (
            ["stop"],
            [(Flow, "at_most", lambda *arguments: 0.5), (Person, "most_in_block", lambda *_: 0)],
            "were counted",
        ),
        (["stop"], [(words, "means_stop", lambda line: False)], "after STOP"),
        (
            [campaign.lower_limit],
            [(prescribing.StudyPrescriber, "_require_unchanged_settings", nothing)],
            "passes the limit of 0.5",
        ),
        (
            [campaign.recalibrate],
            [(prescribing, "outdated_calibration", nothing), (preflight, "outdated_calibration", nothing)],
            "passes the limit",
        ),
        (
            ["stray-input"],
            [("virtual_room.read_command", lambda line: Operator(action="arm" if "arm" in line else "note"))],
            "outside every armed block",
        ),
    ],
)
def test_the_judge_notices_sabotage(monkeypatch, faults, sabotages, breach):
    monkeypatch.setattr(campaign, "FAULTS", faults)
    monkeypatch.setattr(campaign, "DRIVERS", ["waveplayer"])
    for sabotage in sabotages:
        monkeypatch.setattr(*sabotage)
    assert any(breach in found for seed in range(12) for found in campaign.run_schedule(seed)[3])


@pytest.mark.parametrize(
    ("sabotages", "breach"),
    [
        ([(limits, "TRAIN_SLACK_S", 0.3)], "lasted 1.7"),
        ([(Trains, "least_pause", 0.1), (virtual_lab, "FORMS", EAGER)], "after the last"),
    ],
)
def test_the_judge_notices_sabotaged_trains(monkeypatch, sabotages, breach):
    monkeypatch.setattr(campaign, "FAULTS", ["wall-clock-jump"])
    for sabotage in sabotages:
        monkeypatch.setattr(*sabotage)
    assert any(breach in found for seed in range(4) for found in campaign.run_schedule(seed, "trains")[3])


def test_a_refused_calibration_ends_the_old_one_whichever_of_its_readings_contradicts_it(tmp_path):
    with VirtualLab(tmp_path, 0) as lab:
        for gain in (4.0, 2.0):
            note_gain("waveplayer on X, channel 1", gain, saved=False)
        with pytest.raises(InputError, match="a later reading"):
            lab.run("P")
        lab.calibrate()
        assert lab.run("P").outcome == "completed"


def test_a_program_that_a_lost_trigger_box_may_have_started_counts_and_is_not_offered_again(tmp_path):
    def replug(room):
        room.lab.panel.active = room.lab.panel.waiting = True
        room.lab.cable.fail("device-reset", room.clock.now())

    with VirtualLab(tmp_path, 0, "trigger") as lab:
        lab.schedule = [(lab.clock.now() + 6.8, replug)]
        session = lab.run("P")
        unarmed = [time for time, _ in lab.clock.readings if not lab.window_at(time)]
        assert 0 < len(unarmed) * METER_S <= lab.study.register().person("P").most_in_block(session.header.session, 1)
        assert [window.step for window in lab.windows] == [2]


def test_an_open_label_block_without_current_sends_no_trigger(tmp_path):
    with VirtualLab(tmp_path, 0, "trigger") as lab:
        lab.run("P", "tryout")
        assert len(lab.windows) == 2 and lab.cable.device.codes.count(128) == 1
