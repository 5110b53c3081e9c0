"""Each bundled design, from `simulate` to its report and its export."""

import re
import shlex
import shutil

import pandas as pd
import pytest
import yaml

from helpers import CALIBRATE, HEAD, ROOT, bids_errors, cli, cli_json, design_file, simulate, slower_tracker
from labctl.errors import InputError
from labctl.predictor.model import Model
from manual import commands, page, typed

pytestmark = pytest.mark.cohort
ALONE = "--jobs", 1


@pytest.fixture(autouse=True)
def fewer_samples():
    with slower_tracker():
        yield


def worked_example(name):
    """Return a design's section of the manual's examples, and its commands."""
    section = re.search(rf"(?ms)^## [^\n]*`{name}`\n(.*?)^## ", page("examples"))[1]
    declared, lines = (re.search(rf"(?s)```{language}\n(.*?)```", section)[1] for language in ("yaml", "sh"))
    bundled = yaml.safe_load((ROOT / "protocols/designs" / name / "design.yaml").read_text())
    assert yaml.safe_load(declared) | {"description": bundled["description"]} == bundled
    return section, [shlex.split(line)[1:] for line in lines.splitlines()]


def rehearsed(folder, name):
    """Run a design's worked example, and return its study and its results."""
    section, (check, power, simulation, unblind, analyze) = worked_example(name)
    checked, powered, _, _ = typed(folder, [check, power, simulation, unblind])
    assert "It can be analysed" in checked
    assert re.findall("A power of .*", section) == re.findall("A power of .*", powered) != []
    assert analyze == ["analyze", simulation[1]]  # which runs only once, for its JSON
    found = analysed(study := folder / simulation[1], float(simulation[simulation.index("--effect") + 1]))
    quoted = float(re.search(r"Found: .*: (\+[\d.]+)", section)[1])
    assert found["contrasts"][0]["estimate"] == pytest.approx(quoted, rel=0.2)  # the page had the tracker's full rate
    return study, found


def analysed(folder, effect):
    found = cli_json("analyze", folder, *ALONE)
    first = found["contrasts"][0]
    assert {row["status"] for row in found["participants"]} == {"analysed"} and found["departures"] == []
    assert first["share"] == pytest.approx(effect, rel=0.35) and first["p_holm"] < 0.05 and first["planned"]
    assert len(found["findings"]) == 1 and first["name"] in found["findings"][0]
    assert "values by condition" in (folder / "analysis/report.html").read_text(encoding="utf-8")
    return found


def stimulation_in_export(study):
    """Export one participant, and return their stimulations."""
    for number in range(2, 7):
        (study / f"sub-P0{number}/withdrawn.txt").touch()
    root = study.parent / "bids"
    cli("export", study, "--bids", root, *ALONE)
    assert bids_errors(root) == []
    events = pd.concat(pd.read_csv(path, sep="\t") for path in sorted(root.glob("sub-P01/*/eeg/*_events.tsv")))
    shutil.rmtree(study.parent)
    return events[events.trial_type == "stimulation"].set_index("condition")


def test_three_way_and_a_predictor_for_its_second_contrast(tmp_path):
    study, found = rehearsed(tmp_path, "three-way")
    assert [row["name"] for row in found["contrasts"]] == ["alpha - sham", "gamma - sham"]
    cli("train", study, "--contrast", "gamma - sham", "--band", "90-160", "--out", tmp_path / "model.json", *ALONE)
    training = Model.load(tmp_path / "model.json").training
    assert (training["contrast"], training["responders"], training["participants"]) == ("gamma - sham", 3, 6)

    design = study / "design.yaml"
    sealed = design.read_text()
    design.write_text(sealed.replace("mean_speed_m_s", "reaction_time_s").replace(", gamma - sham", ""))
    changed = cli_json("analyze", study, "--model", tmp_path / "model.json", *ALONE)
    assert len(changed["departures"]) == 2 and "sealed as mean_speed_m_s" in changed["departures"][0]
    assert changed["sealed_contrasts"] == found["contrasts"] and "not sealed beforehand" in changed["findings"][0]
    assert changed["validation"]["in_training"] == 6
    assert stimulation_in_export(study).frequency_hz.to_dict() == {"alpha": 10, "gamma": 70, "sham": 70}


def test_two_days_as_the_manual_has_it_and_its_use_as_a_pilot(tmp_path):
    assert worked_example("two-days")[1] == commands("designs")
    study, found = rehearsed(tmp_path, "two-days")
    assert found["contrasts"][0]["baseline"] and not any(row["remarks"] for row in found["quality"])
    assert [(row["arm"], row["n"]) for row in found["blinding"]] == [("real", 6), ("sham", 6)]
    power = cli_json("power", "parallel", "--pilot", study, "--participants", 12, "--out", tmp_path / "power", *ALONE)
    assert power["assumed"] == [] and power["spread"]["mean"] == pytest.approx(0.36, rel=0.2)
    with pytest.raises(InputError, match="This study is otherwise"):
        cli("analyze", study, "--thesis")
    assert sorted(stimulation_in_export(study).stimulation) == ["A", "B"]


def test_parallel(tmp_path):
    study, found = rehearsed(tmp_path, "parallel")
    assert [row["block"] for row in found["outcomes"]] == ["A"] * 6
    assert {tuple(order) for order in cli_json("unblind", study, "--reason", "again")["orders"].values()} == {("A",)}
    assert len(stimulation_in_export(study)) == 1


def test_alpha_rest(tmp_path):
    study, found = rehearsed(tmp_path, "alpha-rest")
    assert found["outcome"]["unit"] == "dB"
    alpha_hz = pd.read_csv(study / "truth.tsv", sep="\t").alpha_hz[0]
    first, second = stimulation_in_export(study).frequency_hz
    assert first == second == pytest.approx(alpha_hz, abs=0.7)


@pytest.mark.parametrize("labels", [("A", "B"), ("A",), ("mixed",)])
def test_a_study_with_no_design_is_analysed_as_it_was_run(tmp_path, labels):
    """Real and sham on two days, in two groups, and from trial to trial."""
    trains = ", trains: {at: go, length: 0.5 s, ramp: 0 s}" * (labels == ("mixed",))
    traits = {"effect": 0, "vigour": 1, "speed_gain": 0.6, "attuned_to_hz": 70, "attuned_ma_pp": 1}
    for number in range(5):
        for label in labels:
            block = f"reach: {{duration: {45 if trains else 26} s, stimulation: {label}{trains}}}"
            head = HEAD.replace("name: test", f"name: day{label}")
            simulate(tmp_path, CALIBRATE, block, head=head, participant=f"P{number}", traits=traits, channels=4)
    cli("unblind", tmp_path / "study", "--reason", "it is over")
    found = cli_json("analyze", tmp_path / "study", *ALONE)
    (row,) = found["contrasts"]
    assert (row["name"], row["n"], row["planned"]) == ("real - sham", 5, False)
    assert row["share"] == pytest.approx(0.6, abs=0.2) and "not declared beforehand" in found["departures"][0]


def test_a_predictor_finds_who_gains_from_a_condition_under_any_name(tmp_path):
    design = """
        conditions: {high: {frequency: 70 Hz, amplitude: 1 mApp}, low: {frequency: 20 Hz, amplitude: 1 mApp}}
        sessions: [visit]
        outcome: mean_speed_m_s
        contrasts: [high - low]
    """
    blocks = [f"reach: {{duration: 28 s, stimulation: {label}}}" for label in "AB"]
    design_file(study := tmp_path / "study", design, CALIBRATE, "rest: 8 s", *blocks)
    cli(
        "simulate",
        study,
        "--small",
        "--participants",
        20,
        "--effect",
        0.5,
        "--plant",
        "responders",
        "--seed",
        1,
        *ALONE,
    )
    cli("unblind", study, "--reason", "it is over")
    cli("train", study, "--band", "90-160", "--out", tmp_path / "model.json", *ALONE)
    model, truth = Model.load(tmp_path / "model.json"), pd.read_csv(study / "truth.tsv", sep="\t")
    labelled = {one["name"] for one in model.training["data"] if one["responder"]}
    assert set(truth[truth.speed_gain > 0].participant) < labelled
    assert sum(model.weights) > 0 and not model.unproven()
    shutil.rmtree(tmp_path)


def test_training_reads_a_screening_days_rest_if_the_stimulated_session_has_none(tmp_path):
    design = """
        conditions: {real: {frequency: 70 Hz, amplitude: 1 mApp}, sham: none}
        allocation: parallel
        sessions: [screening, visit]
        outcome: mean_speed_m_s
        contrasts: [real - sham]
    """
    design_file(tmp_path, design, "rest: {name: screened, duration: 8 s}", head="name: screening\n")
    design_file(tmp_path, design, CALIBRATE, "reach: {duration: 28 s, stimulation: A}")
    cli("simulate", tmp_path, "--small", "--participants", 6, "--seed", 1, *ALONE)
    cli("unblind", tmp_path, "--reason", "it is over")
    trained = cli_json("train", tmp_path, "--band", "90-160", "--out", tmp_path / "model.json", *ALONE)
    assert (trained["rest"], trained["participants"]) == ("screened", 6)
