"""A design's schedule, its seal, and what it keeps from one day to the next."""

import datetime
from pathlib import Path
from unittest import mock

import pytest

from helpers import THREE, cli, cli_json, design_file, options, simulate
from labctl.config.simulation import Simulation
from labctl.errors import InputError
from labctl.runner import launch
from labctl.session import events
from labctl.store.study import Study

DESIGN = """
    conditions:
      alpha: {frequency: {peak: 8-13 Hz, rest: before, channel: Pz, keep: true}, amplitude: 1 mApp}
      gamma: {frequency: 70 Hz, amplitude: 1 mApp}
      sham: none
    sessions: [{protocol: visit, times: 3, apart: 5-9 days}]
    outcome: {band: 8-12 Hz, channels: Pz}
    contrasts: [alpha - sham]
"""
STEPS = "rest: {name: before, duration: 8 s}", "rest: {duration: 5 s, stimulation: A}", "rest: 3 s"
FIRST = datetime.datetime.combine(datetime.date.today(), datetime.time(10)) - datetime.timedelta(30)


@pytest.fixture
def study(tmp_path):
    design_file(tmp_path, DESIGN, *STEPS)
    return tmp_path


def on_day(day):
    return FIRST + datetime.timedelta(day)


def visit(study, day, name="visit", *faults, alpha_hz=10.0, participant="P1", **more):
    days_later = (on_day(day) - datetime.datetime.now()) / datetime.timedelta(1)
    rig = Simulation(channels=32, days_later=days_later, traits={"alpha_hz": alpha_hz, "alpha": 2})
    return launch.run(name, participant, study=study, rig=rig, options=options(*faults), seed=1, **more)


def standing(study, day):
    with mock.patch("labctl.store.status.time.time", on_day(day).timestamp):
        return cli_json("status", study)["participants"][0]


def test_visits_keep_their_order_their_intervals_and_the_first_frequency(study):
    first = visit(study, 0)
    assert [standing(study, day)["state"] for day in (4, 5, 9, 10)] == ["waiting", "due", "due", "overdue"]
    due = standing(study, 4)
    assert (due["due"], due["due_from"], due["due_by"]) == (["visit2"], f"{on_day(5):%F}", f"{on_day(9):%F}")
    with pytest.raises(InputError, match=f"too early.*visit2 .* due from {on_day(5):%F}"):
        visit(study, 4)
    with pytest.raises(InputError, match="visit2 of participant P1 does not exist"):
        visit(study, 6, "visit3")

    second = visit(study, 5, alpha_hz=12)
    with pytest.raises(InputError, match="too early"):  # out of turn, it needs its washout too
        visit(study, 6, "visit1", again="the cap was loose")
    third = visit(study, 15)
    sessions = first, second, third
    assert [one.messages(events.CurrentOn)[0].label for one in sessions] == ["A", "B", "C"]
    assert len({one.messages(events.FrequencyChosen)[0].hz for one in sessions}) == 1
    late = [notice.text for one in sessions for notice in one.messages(events.Notice) if notice.topic == "deviation"]
    assert late == cli_json("report", third.folder)["remarks"] and "visit3 of participant P1 is late" in late[0]
    assert late[0] in Path(cli_json("analyze", study, "--jobs", 1)["report"]).read_text(encoding="utf-8")
    assert standing(study, 16)["state"] == "done"
    assert sorted(cli_json("unblind", study, "--reason", "over")["orders"]["P1"].values()) == ["alpha", "gamma", "sham"]


def test_an_unfinished_visit_is_resumed_by_the_design_and_never_passed_over(study):
    ended = visit(study, 0, "visit", "end@10")
    with pytest.raises(InputError, match=r"has a session 'visit1' already.*labctl resume"):
        visit(study, 6)
    (study / "design.yaml").write_text(DESIGN.replace("1 mApp", "0.5 mApp"))
    resumed = launch.resume(ended.folder, options=options(), holds="session")
    assert resumed.outcome == "completed"
    assert resumed.parts[1].header.setup.protocol.stimulation.conditions["gamma"].amplitude == 0.5


def test_the_conditions_cannot_be_renamed_or_the_design_removed_between_visits(study):
    visit(study, 0)
    (study / "design.yaml").write_text(DESIGN.replace("gamma", "beta"))
    with pytest.raises(InputError, match="P1 was allocated among alpha, gamma, sham"):
        visit(study, 6, participant="P2")
    renamed = DESIGN.replace("{protocol: visit, times: 3, apart: 5-9 days}", "visit") + "    allocation: parallel"
    (study / "design.yaml").write_text(renamed)
    for refused in (lambda: visit(study, 6), lambda: cli("analyze", study)):
        with pytest.raises(InputError, match="'visit1' has been run, and is no longer in the design"):
            refused()
    (study / "design.yaml").unlink()
    with pytest.raises(InputError, match="has no 'conditions'"):
        visit(study, 6)
    with pytest.raises(InputError, match=r"design\.yaml is gone"):
        cli("analyze", study)


def test_a_visit_that_is_given_up_costs_only_its_own_contrasts_and_the_sealed_ones_outlast_a_typo(study):
    (study / "design.yaml").write_text(DESIGN.replace("alpha - sham", "alpha - sham, gamma - sham, alpha - gamma"))
    for number in range(6):
        for day in (0, 6, 12):
            faults = ["end@1"] * ((number, day) == (0, 6))
            if (session := visit(study, day, "visit", *faults, participant=f"P{number}")).outcome == "ended":
                launch.resume(session.folder, options=options("skip@1", "skip@1.1", "skip@1.2"))
    cli("unblind", study, "--reason", "over")
    found = cli_json("analyze", study, "--jobs", 1)
    assert sorted(row["n"] for row in found["contrasts"]) == [5, 5, 6]
    assert found["participants"][0]["status"] == "analysed" and "block B" in found["participants"][0]["reason"]
    (study / "design.yaml").write_text(DESIGN.replace("channels: Pz", "channels: Pzz"))
    assert cli_json("analyze", study, "--jobs", 1)["sealed_contrasts"] == found["contrasts"]


def test_a_lost_register_is_mended_with_the_same_order_and_frequency(study):
    visit(study, 0)
    books = Study(study)
    before = books.register().person("P1")
    for copy in (books.own_copy, books.sealed_copy):
        copy.path.write_bytes(b"")
    cli("repair", study, "--reason", "restored")
    after = books.register().person("P1")
    assert after.places["blinded"].scheme == before.places["blinded"].scheme
    assert after.first_frequencies() == before.first_frequencies() != {}


def test_erasing_a_participant_erases_their_frequency(study):
    (chosen,) = visit(study, 0).messages(events.FrequencyChosen)
    assert f'"hz":{chosen.hz}' in (study / "register.jsonl").read_text()
    cli("withdraw", study, "--participant", "P1", "--erase", "--yes", "--reason", "asked")
    assert not any(f'"hz":{chosen.hz}' in path.read_text() for path in study.rglob("*.jsonl"))


def test_a_protocol_with_its_own_three_conditions_needs_no_design(tmp_path):
    steps = [f"break: {{duration: 3 s, stimulation: {label}}}" for label in "ABC"]
    for number in range(6):
        simulate(tmp_path, *steps, head=THREE, participant=f"P{number}", channels=4)
    orders = cli_json("unblind", tmp_path / "study", "--reason", "over")["orders"]
    assert len({tuple(order.values()) for order in orders.values()}) == 6
