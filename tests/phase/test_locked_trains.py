"""Whole sessions with locked trains, on the virtual clock."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import labctl
from helpers import cli, cli_json, design_file, new_study, options, protocol_file, simulate
from labctl.archive.current import recorded_current
from labctl.archive.summary import summarise
from labctl.console.board import Board
from labctl.eeg.names import find_channels
from labctl.errors import InputError
from labctl.runner import launch
from labctl.runner.experiment import Experiment
from labctl.session import events
from locked_trains import LOCKED, before, bias_deg, errors_deg, locked_block, played, watched_worlds
from real_rests import Rest, read_rest, write_rest

OPEN = LOCKED.replace("    sham: none\n", "").replace("steps:", "  blinded: false\nsteps:")
TREMOR = OPEN.replace(
    "8-13 Hz, channel: Pz, rest: before}\n", "4-7 Hz, stream: tracker, channel: Marker0_up, rest: before}\n"
)
TREMOR = TREMOR.replace("&own {peak: 8-13 Hz, rest: before, channel: Pz, fallback: 10 Hz}", "5 Hz")


@pytest.mark.parametrize(("aim", "delay"), [(0, 0.03), (180, 0.052)])
def test_trains_meet_their_phase_of_real_alpha_at_the_emulators_output(public, tmp_path, aim, delay):
    rest = read_rest(public / "eeg/eegmat/Subject05_1.edf", rate=500.0)
    simulation = {"eeg_from": write_rest(rest, tmp_path / "rest_raw.fif"), "delay": delay}
    with watched_worlds() as worlds:
        head = OPEN.replace("0 deg", f"{aim} deg")
        session = simulate(tmp_path, before(60), locked_block(60), head=head, simulation=simulation)
    clean, hz = rest.samples[:, find_channels(["Pz"], rest.labels)["Pz"]], session.so_far().rhythm.model.hz
    errors, _ = errors_deg(clean, rest.sfreq, hz, worlds[0].born, played(worlds[0].cable.device), aim)
    assert len(errors) >= 20 and np.abs(errors).mean() < 20 and abs(bias_deg(errors)) < 12  # which is 3 ms
    table = pd.read_csv(session.folder / "trains.tsv", sep="\t")
    assert len(table) == len(errors) and set(table.timed_by) == {"monitor"} and set(table.aimed_deg) == {aim}
    assert abs(bias_deg(table.met_deg - aim)) < 8 and table.power_percentile.min() >= 80


def test_trains_lock_to_a_hands_tremor(tmp_path):
    with watched_worlds() as worlds:
        session = simulate(tmp_path, before(), locked_block(20), head=TREMOR.replace("0 deg", "90 deg"), channels=4)
    times = worlds[0].born + np.arange(60 * 500) / 500
    trains, hz = played(worlds[0].cable.device), session.so_far().rhythm.model.hz
    errors, _ = errors_deg(worlds[0]._arm._tremor(times), 500, hz, times[0], trains, 90)
    assert len(errors) >= 4 and np.abs(errors).mean() < 15
    assert "the controller's requests" in labctl.verify(session.folder).checked


@pytest.fixture(scope="module")
def blinded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    new_study(folder / "study")
    return simulate(folder, before(), locked_block(25), locked_block(25, "B"), head=LOCKED, report=True)


@pytest.fixture
def copy(blinded, tmp_path):
    shutil.copytree(blinded.study.folder, tmp_path / "study")
    return labctl.open_session(tmp_path / "study/sub-P1/ses-test")


def test_real_and_sham_wait_out_the_artefact_alike(blinded):
    trains = blinded.messages(events.Train)
    for label in "AB":
        gaps = np.diff([train.time for train in trains if train.label == label])
        # A train, the recovery, and then the half second that the estimator needs.
        assert len(gaps) >= 5 and 1.3 <= gaps.min() < 1.6


def test_while_blinded_nothing_tells_a_phase_or_the_number_of_trains(blinded):
    board, lines = Board(blinded.header.setup.protocol), []
    for event in blinded.history():
        board.apply(event)
        lines += [str(board.describe(event)), board.stimulation_text(event.time)]
    assert not any("after 0:" in line or "delivered" in line or ", 1 trains" in line for line in lines)
    assert [(block["trains"], block["delivered_s"]) for block in summarise(blinded)["blocks"]] == [(None, None)] * 2
    assert "Mean error" not in (blinded.folder / "report.html").read_text()
    assert not (blinded.folder / "trains.tsv").exists() and summarise(blinded)["concerns"] == []
    assert b'"phase":' not in b"".join(blinded.parts[0].journal.read_bytes().splitlines()[1:])
    with pytest.raises(InputError, match="blinded block"):
        cli("phase", blinded.parts[0].recording, "--channel", "Pz", "--train", "25")


def test_after_unblinding_the_report_has_the_phases_and_the_measured_dose(copy):
    cli("unblind", copy.study.folder, "--reason", "the study is over", "--yes")
    assert all(block["trains"] >= 6 for block in cli_json("report", copy.folder)["blocks"])
    page, current = (copy.folder / "report.html").read_text(), recorded_current(copy)
    assert all(text in page for text in ("Measured current", "Mean error", "These phases are estimates"))
    aims = {name: {train.aimed_deg for train in current.trains if train.condition == name} for name in ("real", "sham")}
    assert aims["real"] == {0} and len(aims["sham"]) >= 6
    assert current.doses[0].measured == pytest.approx(current.doses[0].prescribed, rel=0.02)


@pytest.mark.parametrize("key", ["wait", "phase", "stamp", None])
def test_verify_derives_each_request_again(copy, key):
    assert "the controller's requests" in labctl.verify(copy.folder).checked
    log = copy.study.sealed.requests(copy.header.session)
    requests = [json.loads(line) for line in log.read_text().split()]
    if key:
        requests[2][key] += {"wait": 0.001, "phase": 0.1, "stamp": -0.002}[key]
    else:
        del requests[2]
    log.write_text("\n".join(map(json.dumps, requests)))
    result = labctl.verify(copy.folder)
    assert not result.identical and "request" in result.difference.lower()
    log.unlink()
    result = labctl.verify(copy.folder)
    assert result.identical and "the controller's requests" not in result.checked


def test_withdrawal_erases_the_requests(copy):
    log = copy.study.sealed.requests(copy.header.session)
    cli("withdraw", copy.study.folder, "--participant", "P1", "--reason", "their wish", "--erase", "--yes")
    assert not log.exists()


def test_with_no_rhythm_no_train_comes(public, tmp_path):
    rest, rng = read_rest(public / "eeg/eegmat/Subject05_1.edf"), np.random.default_rng(0)
    freqs = np.fft.rfftfreq(len(rest.samples), 1 / rest.sfreq)[:, None]
    pink = np.fft.rfft(rng.normal(size=rest.samples.shape) @ rng.normal(size=(len(rest.labels),) * 2), axis=0)
    noise = Rest(rest.labels, rest.sfreq, 12 * np.fft.irfft(pink / np.sqrt(freqs + 1), axis=0))
    simulation = {"eeg_from": write_rest(noise, tmp_path / "noise_raw.fif")}
    session = simulate(tmp_path, before(), locked_block(5), head=OPEN, simulation=simulation)
    assert "no rhythm to lock to" in session.messages(events.Prompt)[0].text
    assert not session.messages(events.CurrentOn) and "no train was given" in " ".join(summarise(session)["concerns"])


@pytest.mark.parametrize("fault", ["eeg-late", "eeg-freeze", "eeg-nan", "flat-channel", "muscle", "slow-recovery"])
def test_it_holds_back_on_stale_samples_and_artefacts(tmp_path, fault):
    head = OPEN.replace("rest: before}\n", "rest: before, power: 0-100 %}\n")
    session = simulate(tmp_path, before(), locked_block(8), head=head, faults=[f"{fault}@33"])
    start = session.messages(events.SessionStarted)[0].time
    times = [train.time - start for train in session.messages(events.Train)]
    assert times[0] < 33 and np.count_nonzero((np.array(times) > 33.1) & (np.array(times) < 36)) <= (
        fault == "slow-recovery"
    )


def test_a_controller_that_dies_pauses_the_block_and_a_resumed_session_keeps_its_estimator(tmp_path):
    session = simulate(tmp_path, before(), locked_block(20), head=OPEN, faults=["controller-crash@37"])
    (off,) = session.messages(events.CurrentOff)
    assert off.cause == "controller" and "controller of the locked trains died" in session.ending.reason
    resumed = launch.resume(session.folder, options=options())
    assert resumed.outcome == "completed" and len(resumed.messages(events.RhythmFitted)) == 1
    assert resumed.parts[1].messages(events.Train) and labctl.verify(resumed.folder).identical


@pytest.mark.cohort
def test_a_design_with_phases_is_rehearsed_and_analysed(tmp_path):
    design = """
        conditions:
          in-phase: {frequency: 10 Hz, amplitude: 1 mApp, phase: 0 deg}
          antiphase: {frequency: 10 Hz, amplitude: 1 mApp, phase: 180 deg}
        sessions: [{protocol: visit, times: 2}]
        outcome: {band: 8-12 Hz, channels: [Pz]}
        contrasts: [in-phase - antiphase]
    """
    study = design_file(
        tmp_path / "s", design, before(), locked_block(10), "rest: {name: after, duration: 20 s}"
    ).parent
    visit = study / "protocols/visit.yaml"
    rhythm = "rhythm: {band: 8-13 Hz, channel: Pz, rest: before}"
    visit.write_text(visit.read_text().replace("ramp: 1 s", f"ramp: 0 s, {rhythm}"))
    with pytest.raises(InputError, match="cannot tell 'in-phase' from 'antiphase'"):
        cli("simulate", study, "--participants", 3, "--effect", 0.1)
    cli("simulate", study, "--small", "--participants", 3, "--effect", 0, "--seed", 1, "--jobs", 1)
    cli("analyze", study, "--jobs", 1)
    assert "<td>hidden" in (study / "analysis/report.html").read_text()
    cli("unblind", study, "--reason", "the study is over", "--yes")
    (contrast,) = cli_json("analyze", study, "--jobs", 1)["contrasts"]
    assert (contrast["name"], contrast["n"]) == ("in-phase - antiphase", 3)


def test_a_mixed_block_gives_each_train_its_own_conditions_phase(tmp_path):
    head = OPEN.replace("  rhythm:", "    anti: {frequency: *own, amplitude: 1 mApp, phase: -180 deg}\n  rhythm:")
    session = simulate(tmp_path, before(), locked_block(25, "mixed", "length: 0.3 s"), head=head)
    trains = recorded_current(session).trains
    assert {(train.condition, train.aimed_deg) for train in trains} == {("real", 0), ("anti", 180)}
    assert abs(bias_deg([train.met_deg - train.aimed_deg for train in trains])) < 10


@pytest.mark.parametrize(
    ("right", "wrong", "told"),
    [
        ("band: 8-13 Hz", "band: 60-80 Hz", "rules out gamma"),
        (", phase: 0 deg", "", "give 'real' a 'phase'"),
        ("0 deg", "0", "not a phase"),
        ("locked: true", "every: 2 s", "no step has trains with 'locked: true'"),
        ("locked: true", "locked: true, every: 2 s", "Give either"),
        ("  rhythm: {band: 8-13 Hz, channel: Pz, rest: before}\n", "", "Give 'stimulation' a 'rhythm'"),
        ("Pz, rest: before}\n", "Pz, rest: befor}\n", "Did you mean 'before'"),
        ("Pz, rest: before}\n", "Pz, rest: before, around: [P3, pz]}\n", "without itself"),
        ("Pz, rest: before}\n", "Pz, rest: before, power: 50-120 %}\n", "within 0-100 %"),
        ("pause: 0.5 s}}\n", "pause: 0.5 s}}\n  - rest: {duration: 9 s, stimulation: B}\n", "would ignore its"),
        ("band: 8-13 Hz", "band: 8-13", "Write it like '8-13 Hz'"),
        ("duration: 30 s", "duration: 10 s", "must last 30 s"),
    ],
)
def test_a_mistake_in_the_protocol_is_named(tmp_path, right, wrong, told):
    path = protocol_file(tmp_path, before(), locked_block(10), head=LOCKED)
    path.write_text(path.read_text().replace(right, wrong))
    with pytest.raises(InputError, match=told):
        Experiment.load(path)


def test_a_laplacian_is_mirrored_for_the_left_handed_and_a_channel_that_is_not_there_is_refused(tmp_path):
    head = OPEN.replace("channel: Pz, rest: before}\n", "channel: P3, around: [C3, O1, P7, Pz], rest: before}\n")
    session = simulate(tmp_path, before(), locked_block(5), head=head, left_handed=True)
    found = session.so_far().rhythm
    weights = dict(zip((found.labels[index] for index in found.model.channels), found.model.mixing[0], strict=True))
    assert {label: weight for label, weight in weights.items() if weight} == {"P4": 1} | dict.fromkeys(
        ["C4", "O2", "P8", "Pz"], -0.25
    )
    with pytest.raises(InputError, match="no channel 'POz' for the rhythm"):
        simulate(tmp_path, before(), locked_block(5), head=head.replace("P3", "POz"), participant="P2")
