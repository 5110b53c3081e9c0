"""The manual's examples run, and its references are complete."""

import json
import pkgutil
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml

from helpers import ROOT, cli
from labctl.config import schema
from labctl.config.loading import parse_settings
from labctl.config.protocol import Protocol
from labctl.config.rig import Rig
from labctl.runner.attendant import SCRIPTED
from labctl.runner.launch import CRASHES
from labctl.runner.markers import CODES
from labctl.store.tables import TRIAL_COLUMNS
from labctl_sim.world import World
from processes import LABCTL


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


@pytest.mark.parametrize(("name", "kind", "model"), [("protocols", "protocol", Protocol), ("rigs", "rig", Rig)])
def test_a_reference_has_a_valid_example_and_every_key(name, kind, model):
    assert parse_settings(example(name, "yaml").encode(), model, name)
    whole = schema.json_schema(kind)
    keys = {key for part in (whole, *whole["$defs"].values()) for key in part.get("properties", ())}
    assert {key for key in keys if not re.search(rf"[`.{{ ]{key}[`:]", page(name))} == set()


@pytest.mark.parametrize(("kind", "pattern"), [("protocol", "*.yaml"), ("rig", "rigs/*.yaml")])
def test_the_schemas_accept_the_bundled_files_and_refuse_a_typo(kind, pattern):
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema", kind).stdout))
    for path in (ROOT / "protocols").glob(pattern):
        text = re.sub(r"\b(yes|no)(?=[],])", r'"\1"', path.read_text())  # as editors read them, by YAML 1.2
        validator.validate(content := yaml.safe_load(text))
    assert not validator.is_valid(content | {"nmae": "x"})


def test_faults_codes_columns_and_functions_are_as_documented():
    for fault in (*World.FAULTS, *SCRIPTED, *CRASHES):
        assert f"`{re.sub('^(eeg|tracker)-', '', fault)}`" in page("simulator")
    assert "| " + " | ".join(CODES) + " |" in page("rigs")
    assert all(f"`{column}`" in page("formats") for column in TRIAL_COLUMNS)
    assert all(callable(pkgutil.resolve_name(name)) for name in re.findall(r"`(labctl\.[\w.]+)`", page("first-study")))


def test_links_lead_somewhere():
    for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\(([^)#]+)", path.read_text(encoding="utf-8")):
            assert (path.parent / target).exists(), f"{path.name}: {target}"


def test_the_python_example_runs(tmp_path):
    (tmp_path / "example.py").write_text(example("first-study", "python"))
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
    assert (tmp_path / "scripted/sub-P01/ses-demo/report.html").exists()


def test_a_labs_own_step_runs_and_replays(tmp_path, monkeypatch):
    (tmp_path / "mylab.py").write_text(example("extending", "python"))
    (installed := tmp_path / "mylab-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: mylab\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(
        "[labctl.steps]\n" + example("extending", "toml").splitlines()[-1].replace('"', "")
    )
    (tmp_path / "own.yaml").write_text("name: own\nsteps:\n- countdown: {start: 5, interval: 500 ms}\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for command in ("run own.yaml --sim --fast --participant P1", "replay sub-P1/ses-own --verify"):
        subprocess.run([*LABCTL, *command.split()], cwd=tmp_path, check=True, capture_output=True)
    assert re.findall(r'"values":\{"number":(\d)', (tmp_path / "sub-P1/ses-own/journal.jsonl").read_text()) == list(
        "54321"
    )
