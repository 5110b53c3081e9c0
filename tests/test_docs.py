"""The manual's examples run, and its references are complete."""

import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tomllib

import jsonschema
import pandas as pd
import pytest
import yaml
from typer.main import get_command

import key_tables
import labctl
from helpers import CALIBRATE, ROOT, cli, cli_json, design_file
from labctl.archive.derived import TRIAL_COLUMNS
from labctl.archive.locked import LockedTrain
from labctl.cli import app
from labctl.config import schema
from labctl.config.design import Declaration, Visits
from labctl.config.loading import parse_settings
from labctl.config.outcomes import Outcome
from labctl.config.protocol import Protocol
from labctl.config.rhythm import Rhythm
from labctl.config.rig import Rig
from labctl.config.texts import Texts
from labctl.runner.launch import CRASHES
from labctl.runner.markers import CODES
from labctl.runner.operator_stand_in import SCRIPTED
from labctl_sim.world import World
from manual import commands, example, page, typed
from processes import LABCTL

VISIT = "rest: {name: baseline, duration: 1 min}", "reach: {duration: 1 min, stimulation: A}"


@pytest.mark.parametrize(("name", "model"), [("protocols", Protocol), ("rigs", Rig)])
def test_a_reference_has_a_valid_example(name, model):
    assert parse_settings(example(name, "yaml").encode(), model, name)


@pytest.mark.parametrize("kind", ["protocol", "design", "rig"])
def test_the_tables_of_keys_are_up_to_date_and_whole(kind):
    assert page("keys") == key_tables.page(), "Run: make keys"
    tabled = key_tables.SECTIONS[kind.capitalize()].values()
    if kind == "design":  # whose conditions are those of a protocol
        tabled = [*tabled, *key_tables.SECTIONS["Protocol"].values()]
    whole = schema.json_schema(kind)
    sections = {part["title"] for part in (whole, *whole["$defs"].values()) if "properties" in part}
    assert sections - {model.__name__ for model in tabled} <= {"ManualSettings"}  # which has no key of its own


def test_the_participants_page_has_each_text_as_it_is_and_the_examples_of_it_and_of_bids_are_valid():
    for key, text in Texts():
        assert re.search(rf"\| `{key}` \|.*\| {re.escape(text)} \|", page("participant"))
    assert parse_settings(example("participant", "yaml").encode(), Protocol, "participant").texts != Texts()
    assert parse_settings(example("bids", "yaml").encode(), Rig, "bids").eeg.lowpass == 250


def test_the_page_on_locking_has_a_valid_example_and_every_key():
    assert parse_settings(example("locking", "yaml").encode(), Protocol, "locking").rhythm
    assert all(f"`{key}`" in page("locking") for key in (*Rhythm.model_fields, *LockedTrain._fields))


@pytest.mark.long
def test_the_bundled_locked_protocol_runs_as_its_page_says(tmp_path):
    _, verified, _, _ = typed(tmp_path, commands("locking"))
    assert "the controller's requests" in verified
    trains = pd.read_csv(tmp_path / "locked/sub-P1/ses-alphalocked/trains.tsv", sep="\t")
    assert set(trains.condition) == {"in-phase", "antiphase", "random", "sham"}


def test_the_page_on_designs_has_a_valid_example_and_every_key(tmp_path):
    design_file(tmp_path, example("designs", "yaml"), CALIBRATE, *VISIT)
    assert len(cli_json("check", tmp_path)["design"]["sessions"]) == 4
    keys = {key for model in (Declaration, Visits, Outcome) for key in model.model_fields}
    assert {key for key in keys if not re.search(rf"[`{{ ]{key}[`:]", page("designs"))} == set()


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [("protocol", "*.yaml"), ("protocol", "*/*/*/*.yaml"), ("design", "*/*/design.yaml"), ("rig", "rigs/*.yaml")],
)
def test_the_schemas_accept_the_bundled_files_and_refuse_a_typo(kind, pattern):
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema", kind).stdout))
    for path in (ROOT / "protocols").glob(pattern):
        text = re.sub(r"\b(yes|no)(?=[],])", r'"\1"', path.read_text())  # as editors read them, by YAML 1.2
        validator.validate(content := yaml.safe_load(text))
    assert not validator.is_valid(content | {"nmae": "x"})


def test_faults_codes_columns_and_functions_are_as_documented():
    for fault in (*World.FAULTS, *SCRIPTED, *CRASHES):
        assert f"`{re.sub('^(eeg|tracker)-', '', fault)}`" in page("simulator")
    assert "| " + " | ".join(CODES) + " |" in page("rigs") and list(CODES.values()) == list(range(1, 14))
    assert all(f"`{column}`" in page("formats") for column in TRIAL_COLUMNS)
    assert all(callable(pkgutil.resolve_name(name)) for name in re.findall(r"`(labctl\.[\w.]+)`", page("python")))


def test_links_lead_somewhere():
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
            target = path.parent / file if file else path
            assert target.exists(), f"{path.name}: {file}"
            assert not anchor or anchor in anchors_in(target), f"{path.name}: {file}#{anchor}"


def anchors_in(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [path.name for path in (ROOT / "docs").glob("*.md") if f"(docs/{path.name})" not in readme] == []


@pytest.mark.parametrize(("name", "pictures"), [("python", {"evoked.png", "power.png"}), ("granger", set())])
def test_the_python_examples_run(tmp_path, name, pictures):
    (tmp_path / "example.py").write_text(example(name, "python"))
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
    assert {path.name for path in tmp_path.glob("*.png")} == pictures


def test_every_command_and_option_in_the_manual_exists():
    root = get_command(app)
    commands = root.commands | {f"causal {name}": one for name, one in root.commands["causal"].commands.items()}
    options = {
        name: {word for one in command.params for word in (*one.opts, *one.secondary_opts)} | {"--help", "--version"}
        for name, command in commands.items()
    }
    text = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")))
    for name, rest in re.findall(r"(?m)(?:`|^(?=labctl \w+ [^\n]*--))labctl (causal [a-z]+|[a-z]+)([^`\n]*)", text):
        assert name == "causal" or set(re.findall(r"--[a-z-]+", rest)) <= options[name], f"labctl {name}{rest}"
    text = re.sub(r"(?m)^pip .*", "", text)
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text)) <= set().union(*options.values())


@pytest.mark.cohort
def test_from_simulate_to_the_right_channel_and_band(tmp_path):
    (own := tmp_path / "planted/protocols").mkdir(parents=True)  # these methods read no rest
    (own / "day1-small.yaml").write_text((ROOT / "protocols/day1-small.yaml").read_text().replace("30 s}", "2 s}"))
    _, features, _, _, granger = typed(tmp_path, commands("causal") + commands("granger"))
    causes = re.search(r"causes: (.*)", features)[1].split(", ")
    assert "C3 beta" in causes and all(cause.endswith(" beta") for cause in causes)  # its source reaches others too
    assert re.search(r"causes: C3 beta,.* phase\n", granger)
    analysis = tmp_path / "planted/analysis"
    tested = pd.read_csv(analysis / "causal-features.tsv", sep="\t")
    assert tested.set_index("feature").p_dependence.idxmin() == "C3 beta"
    series, errors = (pd.read_csv(analysis / f"causal-{name}.tsv", sep="\t") for name in ("sypi", "multitask"))
    assert series[series.cause == 1].set_index("name").p_dependence.idxmin() == "C3 beta"
    assert errors.error.mean() < errors.own_error.mean()
    assert pd.read_csv(analysis / "causal-multitask-map.tsv", sep="\t").feature[0] == "C3 beta"
    some = tmp_path / "planted", "--participants", "P01", "--jobs", 1
    assert cli_json("causal", "pair", *some, "--columns", "C3 beta")["y"] == "log_reach_time"
    shutil.rmtree(tmp_path)


@pytest.fixture
def with_mylab(tmp_path, monkeypatch):
    """Runs labctl with the manual's own package installed."""
    (tmp_path / "mylab.py").write_text("\n".join(re.findall(r"(?s)```python\n(.*?)```", page("extending"))))
    (installed := tmp_path / "mylab-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: mylab\nVersion: 1\n")
    groups = tomllib.loads(example("extending", "toml"))["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {target}\n" for group, points in groups.items() for name, target in points.items()]
    (installed / "entry_points.txt").write_text("".join(lines))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return lambda line, **more: subprocess.run([*LABCTL, *line.split()], cwd=tmp_path, check=True, text=True, **more)


def test_a_labs_own_step_runs_and_replays(tmp_path, with_mylab):
    (tmp_path / "own.yaml").write_text("name: own\nsteps:\n- countdown: {start: 5, interval: 500 ms}\n")
    with_mylab("run own.yaml --sim --fast --participant P1")
    with_mylab("replay sub-P1/ses-own --verify")
    journal = (tmp_path / "sub-P1/ses-own/journal.jsonl").read_text()
    assert re.findall(r'"values":\{"number":(\d)', journal) == list("54321")
    # This process does not have the lab's package.
    verified = cli_json("replay", tmp_path / "sub-P1/ses-own", "--verify")
    assert (verified["identical"], verified["checked"]) == (True, ["integrity", "results"])
    assert cli_json("report", tmp_path / "sub-P1/ses-own")["outcome"] == "completed"


def test_a_labs_own_task_has_its_table_and_its_epochs(tmp_path, with_mylab):
    (tmp_path / "own.yaml").write_text("name: own\nsteps:\n- reaction: {trials: 12}\n- countdown\n")
    with_mylab("run own.yaml --sim --fast --participant P1 --seed 1")
    with_mylab("replay sub-P1/ses-own --verify")
    table = pd.read_csv(tmp_path / "sub-P1/ses-own/log-response.tsv", sep="\t")
    assert list(table) == ["part", "step", "block", "attempt", "time", "trial", "foreperiod_s", "reaction_time_s"]
    assert table.reaction_time_s.between(0.25, 0.8).all() and len(table) == 12
    assert pd.read_csv(tmp_path / "sub-P1/ses-own/log-countdown.tsv", sep="\t").number.tolist() == [3, 2, 1]
    # This process does not have the lab's package.
    for scene in ("fixation", "cue"):
        epochs = labctl.open_session(tmp_path / "sub-P1/ses-own").epochs(scene, logged="Response", verbose="error")
        assert epochs.metadata.reaction_time_s.tolist() == pytest.approx(table.reaction_time_s, rel=1e-4)


def test_a_labs_own_task_is_stimulated_in_trains_and_gives_the_outcome(tmp_path, with_mylab):
    design = """
        conditions: {real: {frequency: 70 Hz, amplitude: 1 mApp}, sham: none}
        sessions: [visit]
        outcome: {measure: reaction_time_s, logged: Response}
        contrasts: [real - sham]
    """
    trains = "trains: {at: cue, length: 0.5 s, ramp: 0 s}"
    design_file(tmp_path / "s", design, *(f"reaction: {{trials: 6, stimulation: {one}, {trains}}}" for one in "AB"))
    with_mylab("simulate s --small --participants 4 --effect 0 --seed 2 --jobs 1")
    labctl.Study(tmp_path / "s").unblind("it is over")
    found = json.loads(with_mylab("analyze s --jobs 1 --json", stdout=subprocess.PIPE).stdout)
    # This process does not have the lab's package.
    session = labctl.open_session(tmp_path / "s/sub-P01/ses-visit")
    assert [block["trains"] for block in session.summary()["blocks"]] == [6, 6] and found["contrasts"][0]["n"] == 4
    by_block = session.trials("Response").groupby("step").reaction_time_s.mean()
    assert [row["value"] for row in found["outcomes"][:2]] == pytest.approx(by_block.tolist())


def test_a_labs_own_driver_is_calibrated_over_a_port_that_echoes(tmp_path, with_mylab):
    rig = re.sub(r"stimulator: .*", "stimulator: {driver: relay, port: 'loop://'}", example("rigs", "yaml"))
    (tmp_path / "rig.yaml").write_text(rig)
    with_mylab("calibrate", input="dummy load\n5 kOhm\n\n\n5 Vpp\n15 min\n")
    measured = yaml.safe_load((tmp_path / "rig.yaml").read_text())["calibration"]
    assert [measured[key] for key in ("device", "amplitude", "duration")] == ["our relay box", "1.0 mApp", "900.0 s"]
