"""Adverse events, the flow of participants, and what changes with unblinding."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import unavailable

from helpers import CALIBRATE, HEAD, cli, cli_json, new_study, options, protocol_file, saying, slower_tracker
from labctl.config.simulation import Simulation
from labctl.predictor.spec import FeatureSpec
from labctl.report.study import study_page
from labctl.runner import launch

ALONE = "--jobs", 1
STRENGTH = "choices: [none, mild, strong]"
QUESTIONS = (
    f"questionnaire: {{questions: [{{id: sensation_a, text: A, {STRENGTH}}}, {{id: sensation_b, text: B, {STRENGTH}}},"
    " {id: adverse_events, ask: operator, text: Any}]}"
)
DAY_2 = CALIBRATE, *(f"reach: {{duration: 22 s, stimulation: {label}}}" for label in "AB"), QUESTIONS


@pytest.fixture(scope="module")
def blinded(tmp_path_factory):
    """P1 to P3 are complete, and felt the real block. P4 stopped and withdrew, and P5 has had only the first day."""
    folder = tmp_path_factory.mktemp("study")
    study = new_study(folder / "my study").folder
    first = protocol_file(folder / "1", CALIBRATE, "reach: {trials: 1}", head=HEAD.replace("test", "one"))
    second = protocol_file(folder / "2", *DAY_2, head=HEAD.replace("test", "two\nrequires: [one]"))

    def run(protocol, who, **answers):
        rig = Simulation(channels=4, traits={"mistakes": 0}, answers=answers)
        return launch.run(protocol, who, study=study, rig=rig, options=options(), seed=1)

    with slower_tracker():
        for who in ("P1", "P2", "P3", "P4", "P5"):
            run(first, who)
        for who, real, event in (("P1", "a", "None."), ("P2", "b", "skin burn under C3 <b>"), ("P3", "a", "")):
            run(second, who, **{f"sensation_{real}": "strong", "adverse_events": event})
        with saying((9, "note", "red skin"), (10, "adverse", "headache"), (11, "stop", "it hurts")):
            run(second, "P4")
    cli("withdraw", study, "--participant", "P4", "--reason", "felt unwell")
    return study


@pytest.fixture
def study(blinded, tmp_path):
    return shutil.copytree(blinded, tmp_path / "my study")


def test_adverse_events_come_first_while_blinded_also_of_those_who_are_left_out(study):
    printed = cli("analyze", study, *ALONE).stdout
    assert printed.splitlines()[:2] == [
        "Adverse event, P2 in two: skin burn under C3 <b>",
        "Adverse event, P4 in two: headache",
    ]
    page = (study / "analysis/report.html").read_text()
    assert re.findall("<h2>(.*?)</h2>", page)[0] == "Adverse events" and "skin burn under C3 &lt;b&gt;" in page
    rows = pd.read_csv(study / "analysis/incidents.tsv", sep="\t", keep_default_na=False).query("participant == 'P4'")
    assert rows[["kind", "text", "blocks_so_far"]].to_numpy().tolist() == [
        ["note", "red skin", "A"],
        ["adverse event", "headache", "A"],
        ["STOP", "it hurts", "A"],
        ["withdrawal", "felt unwell", "n/a"],
    ]
    assert set(pd.read_csv(study / "analysis/sensations.tsv", sep="\t").condition) == {"still blinded"}
    assert not re.search(r"\b(real|sham)\b", page[: page.index("<h2>Findings")])
    assert "Awaiting a session: P5." in printed and "Left out P5" not in printed
    assert "1 left out · 1 still to come to a session · 3 complete, and still blinded" in page
    assert f"labctl unblind '{study}' --reason TEXT" in printed


def test_an_event_is_not_lost_with_a_damaged_or_a_superseded_session_and_can_be_corrected(study):
    cli("correct", study, "--participant", "P1", "--question", "adverse_events", "--answer", "itch", "--reason", "call")
    (study / "sub-P2/ses-two/recording.xdf").unlink()
    (study / "sub-P3/ses-two/journal.jsonl").unlink()
    found = cli_json("analyze", study, *ALONE)
    kinds = [(row["participant"], row["kind"]) for row in found["incidents"]]
    assert kinds[:3] == [("P1", "adverse event"), ("P2", "adverse event"), ("P3", "unknown")]
    assert "unblind" not in found["why_no_results"]  # which would not help


def test_after_unblinding_there_are_conditions_everywhere_and_an_interval(study):
    session = study / "sub-P2/ses-two"
    assert f"labctl report '{study}'" in cli("unblind", study, "--reason", "over").stdout
    found = cli_json("analyze", study, *ALONE)
    felt = {(row["condition"], row["answer"]): row["count"] for row in found["sensations"] if row["count"]}
    assert felt == {("real", "strong"): 3, ("sham", "none"): 3}
    assert found["incidents"][0]["blocks_so_far"] == "A (sham), B (real)"
    sizes = pd.Series([row["effect_size"] for row in found["responses"]])
    half = 4.303 * sizes.sem()
    assert found["group"]["interval"] == pytest.approx([sizes.mean() - half, sizes.mean() + half], abs=1e-3)

    maps = {side: dict(zip(["C3", "C4", "Fz", "Pz"], range(4), strict=True)) for side in ("responders", "others")}
    theta = study_page(found, FeatureSpec(band=(4, 8)), None, maps, np.empty(0)).decode()
    assert "Absolute power at 4-8 Hz" in theta and "Gamma" not in theta

    assert cli_json("replay", session, "--verify")["identical"]  # with the table from before
    cli("report", session)
    trials = pd.read_csv(session / "trials.tsv", sep="\t")
    assert dict(zip(trials.stimulation, trials.condition, strict=True)) == {"A": "sham", "B": "real"}
    assert cli_json("replay", session, "--verify")["identical"]
    page = (session / "report.html").read_text()
    assert page.index("skin burn under C3") < page.index("The data are")


def test_with_too_few_unblinded_it_does_not_say_to_unblind(study):
    cli("unblind", study, "--reason", "over")
    cli("withdraw", study, "--participant", "P3", "--reason", "left")
    printed = cli("analyze", study, *ALONE).stdout
    assert "the study has 2." in printed
    for text in (printed, (study / "analysis/report.html").read_text()):
        assert "labctl unblind" not in text and "still blinded" not in text


def test_a_resumed_sessions_report_has_the_time_between_and_every_table_has_headers(tmp_path):
    path = protocol_file(tmp_path, QUESTIONS, "break: 1 min")
    with saying((5, "note", "x"), (10, "end", "")):
        ended = launch.run(path, "P1", study=tmp_path / "study", rig=Simulation(channels=4), options=options())
    assert f"labctl resume {ended.folder}" in cli("resume", ended.folder, "--fast", "--fault", "end@5").stdout
    journal = ended.folder / "journal-2.jsonl"
    header, rest = journal.read_text().split("\n", 1)
    started = json.loads(header)["started"]
    later = pd.Timestamp(ended.header.started) + pd.Timedelta(minutes=40, seconds=10)
    journal.write_text(f"{header.replace(started, later.isoformat())}\n{rest}")
    assert cli_json("report", tmp_path / "study", *ALONE) == {"sessions": [str(ended.folder)], "left_out": {}}
    page = (ended.folder / "report.html").read_text()
    assert "after <strong>40 min</strong>" in page
    assert re.findall(r"<table[^>]*>\s*<tr>(<t.)", page) == ["<th"] * 5


TICKING = """<script>
for (const box of [%s].map(number => boxes[number])) box.click();
</script>"""


def test_ticks_in_a_browser_build_the_command_that_stores_them(public, tmp_path, monkeypatch):
    if not (browser := shutil.which("chromium")):
        unavailable("Chromium is not installed.")
    monkeypatch.chdir(tmp_path)
    fit = "ica", public / "eeg/eegmat/Subject00_1.edf", "--stop", 30, "--out", "ica.json"
    (before,) = cli_json(*fit)["components"].values()
    components = json.loads((tmp_path / "ica.json").read_text())["components"]
    assert sum(one["variance"] for one in components) == pytest.approx(1, abs=0.15)
    page = (tmp_path / "ica.html").read_text()
    assert page.count("<polygon") == len(components)

    kept, removed = ([n for n, one in enumerate(before) if one["keep"] == side] for side in (True, False))
    ticked = [kept[0], *removed[:2], kept[1], kept[1]]
    (tmp_path / "ticked.html").write_text(page + TICKING % ",".join(map(str, ticked)))
    offline = "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"
    flags = "--headless", "--disable-gpu", "--no-first-run", *offline, f"--user-data-dir={tmp_path / 'browser'}"
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [browser, *flags, *as_root, "--dump-dom", (tmp_path / "ticked.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (built,) = re.findall(r'<span id="changed">.*?<code[^>]*>labctl (.*?)</code>', shown)
    (after,) = cli_json(*built.split())["components"].values()
    assert {n for n, one in enumerate(after) if one["keep"]} == {*kept[1:], *removed[:2]}
