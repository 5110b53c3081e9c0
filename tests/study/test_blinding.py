import json
import random
import re
from itertools import accumulate, permutations

import pytest

from helpers import CALIBRATE, HEAD, ROOT, THREE, cli, cli_json, new_study, options, protocol_file, simulate
from labctl.config.simulation import Simulation
from labctl.errors import InputError
from labctl.runner import launch
from labctl.runner.job import Options
from labctl.session import events
from labctl.stimulation.allocation import Sealed, balanced_list
from labctl.stimulation.sequences import Scheme
from labctl.store.study import Study
from labctl.streams import xdf

STEPS = (
    CALIBRATE,
    "rest: 4 s",
    f"predict: {{model: {ROOT / 'protocols/demo-model.json'}}}",
    "reach: {duration: 20 s, stimulation: A}",
    "rest: 4 s",
    "reach: {duration: 20 s, stimulation: B}",
    "rest: 4 s",
)
# Random keys, times of day and paths, and the size and checksum of a journal that holds them.
OF_THE_OCCASION = (
    r'\b[0-9a-f]{16}\b|\d\d:\d\d:\d\d\+|"wall":[\d.]+|[\d.]+ GB free|"protocol_path":"[^"]+"|"sha256":"\w+"|"size":\d+'
    r"|\d\d:\d\d:\d\d,\d{3}"
)


def operator_sees(folder, first, head, driver, faults, capfd, monkeypatch, steps=STEPS):
    """Return everything outside the sealed folder, and all that is printed, less the date and the token."""
    folder.mkdir()
    monkeypatch.chdir(folder)
    study = new_study(folder / "study", "sham" if first == "sham" else "real")
    rig = Simulation(channels=32, traits={"effect": 0}, driver=driver)
    how = Options(fast=True, terminal=True, faults=options(*faults).faults)
    session = launch.run(
        protocol_file(folder, *steps, head=head), "P1", study=study.folder, rig=rig, options=how, seed=4
    )
    assert first in study.sealed.log(session.header.session).read_text().split('"prescribed"')[1]
    seen = {"terminal": re.sub(r"[\d.]+ GB free", "", capfd.readouterr().err)}
    for command in (["report"], ["replay", "--verify"], ["replay", "--speed", 1000], ["inspect"]):
        target = "study/sub-P1/ses-test" + "/recording.xdf" * (command == ["inspect"])
        seen[" ".join(map(str, command))] = cli(*command, target).output
    with xdf.Reader(session.parts[0].recording) as reader:
        seen["streams"] = [reader.raw(block) if block.stream > 1 else block.n_samples for block in reader.blocks()]
    for path in study.folder.rglob("*"):
        if path.is_file() and path.suffix != ".xdf" and "sealed" not in path.parts:
            text = re.sub(r'("eeg":\[\d+),\d+\]', r"\1]", path.read_text())  # checksums of raw EEG aside
            seen[path.name] = re.sub(OF_THE_OCCASION, "", text).splitlines()
    return seen


@pytest.mark.parametrize(
    ("sham", "driver", "faults"),
    [
        (None, "waveplayer", []),
        (
            "{frequency: 70 Hz, amplitude: 1 mApp, fade: true}",
            "waveplayer",
            ["pause@16", "continue@30", "stop@83", "continue@93"],
        ),
        ("none", "keysight33250a", ["reply-garbled@15", "continue@25"]),
    ],
)
def test_the_order_leaves_no_trace_in_anything_that_an_operator_sees(
    tmp_path, capfd, monkeypatch, sham, driver, faults
):
    head = HEAD.replace("{frequency: 85 Hz, amplitude: 1 uApp}", sham) if sham else HEAD
    head = head.replace("ramp: 1 s", "ramp: 0 s") if driver == "keysight33250a" else head
    real, sham = (
        operator_sees(tmp_path / f"{n}", first, head, driver, faults, capfd, monkeypatch)
        for n, first in enumerate(["real", "sham"])
    )
    assert (
        {"journal.jsonl", "trials.tsv", "report.html", "dose.jsonl", "register.jsonl", "session.log"}
        <= real.keys()
        == sham.keys()
    )
    assert "Session completed" in real["terminal"] and "hidden until unblinding" in real["terminal"]
    for name in real:
        assert real[name] == sham[name], name


def test_no_order_of_three_conditions_leaves_a_trace(tmp_path, capfd, monkeypatch):
    """With an own frequency, a stimulated rest, trains, and conditions that change from train to train."""
    head = THREE.replace("frequency: 10 Hz", "frequency: {peak: 8-13 Hz, rest: before, channel: Pz, fallback: 9 Hz}")
    trains = "trains: {every: 2 s, length: 0.9 s, ramp: 0.2 s, pause: 1 s}"
    steps = (
        "rest: {name: before, duration: 4 s}",
        "rest: {duration: 7 s, stimulation: A}",
        "break: {duration: 3 s, stimulation: B}",
        f"break: {{duration: 4 s, stimulation: C, {trains}}}",
        f"break: {{duration: 6 s, stimulation: mixed, {trains}}}",
    )
    monkeypatch.setattr(Sealed, "train_labels", lambda *arguments, trains, **more: "BCA"[:trains])
    seen = []
    for number, order in enumerate(permutations(["alpha", "gamma", "sham"])):
        monkeypatch.setattr(Scheme, "sequence_at", lambda *arguments, order=order: order)
        faults = ["pause@6.5", "continue@9"]
        seen.append(
            operator_sees(tmp_path / f"{number}", order[0], head, "waveplayer", faults, capfd, monkeypatch, steps)
        )
    assert "Session completed" in seen[0]["terminal"] and "".join(seen[0]["journal.jsonl"]).count('"Train"') == 5
    for other in seen[1:]:
        assert other.keys() == seen[0].keys()
        for name in other:
            assert other[name] == seen[0][name], name


def test_unblinding_is_logged_and_opens_what_was_closed(tmp_path):
    session = simulate(tmp_path, *STEPS[:4], report=True)
    simulate(tmp_path, *STEPS[:4], participant="P2")
    study, recording = tmp_path / "study", session.parts[0].recording
    assert "responder" not in (session.folder / "report.html").read_text()
    (rest,) = session.messages(events.RestEnded)
    assert cli_json("features", recording, "--start", rest.start_s, "--stop", rest.stop_s)["problems"] == []
    with pytest.raises(InputError, match="blinded block"):
        cli("features", recording)
    with pytest.raises(InputError, match="reason"):
        cli("unblind", study, "--reason", " ")

    orders = cli_json("unblind", study, "--participant", "P1", "--reason", "headache")["orders"]
    assert orders == {"P1": Sealed(study / "sealed").order("blinded", None, 0)}
    assert json.loads((study / "unblinding.jsonl").read_text())["reason"] == "headache"
    summary = cli_json("report", session.folder)
    assert summary["blocks"][0]["condition"] == orders["P1"]["A"]
    assert summary["predictions"][0]["prediction"] in (session.folder / "report.html").read_text()
    assert cli_json("report", study / "sub-P2/ses-test")["blinded"]
    assert set(cli_json("unblind", study, "--reason", "all done")["orders"]) == {"P1", "P2"}


def test_the_allocation_stays_balanced_but_cannot_be_foreseen():
    places = balanced_list(random.Random(0))
    imbalance = list(accumulate(1 if first == "real" else -1 for first in places))
    assert (max(map(abs, imbalance)), imbalance[-1]) == (3, 0)


def test_strata_and_rehearsals_each_take_from_their_own_list(tmp_path):
    cli("init", tmp_path / "s", "--strata", "female, male", "--no-search")
    study = Study(tmp_path / "s")
    lists = json.loads((study.sealed.folder / "allocation.json").read_text())
    for number in range(30):
        stratum = ("female", "male", None)[number % 3]
        participant = study.admit(f"P{number}", left_handed=None, stratum=stratum, simulated=stratum is None)
        study.record(participant.enrolment(), study.register().next_place(participant, "blinded"))
    drawn = [order["A"] for order in study.unblind("to see the lists").orders.values()]
    assert [drawn[k::3] for k in range(3)] == [
        lists["strata"]["female"][:10],
        lists["strata"]["male"][:10],
        lists["rehearsal"][:10],
    ]
    with pytest.raises(InputError, match="Give --stratum"):
        study.admit("new", left_handed=None, stratum=None, simulated=False)
    with pytest.raises(InputError, match="must not be drawn again"):
        cli("init", tmp_path / "s", "--no-search")


def test_a_seed_never_decides_a_real_allocation(tmp_path):
    for name in "ab":
        Study(tmp_path / name).create(rehearsal_seed=1)
    one, other = (json.loads((tmp_path / name / "sealed/allocation.json").read_text()) for name in "ab")
    assert one["rehearsal"] == other["rehearsal"] and one["strata"] != other["strata"]


def test_study_codes_keep_their_zeros_and_are_used_once(tmp_path):
    sealed, conditions = Sealed(tmp_path), ["Gamma", "alpha", "sham"]
    with pytest.raises(InputError, match="study codes"):
        sealed.unused_codes((), conditions)
    sealed.codes.write_text("Code;Condition\n00123;gamma\n00456;GAMMA\n00789;sham\n00001;sham\n7;alpha\n")
    first = sealed.draw_code("Gamma", (), conditions)
    second = sealed.draw_code("Gamma", {first}, conditions)
    assert {first, second} == {"00123", "00456"}
    with pytest.raises(InputError, match="run short"):
        sealed.draw_code("sham", {first, second}, conditions)
    with pytest.raises(InputError, match="with the condition 'real' or 'sham'"):
        sealed.unused_codes((), ["real", "sham"])
