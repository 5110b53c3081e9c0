import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import CALIBRATE, HEAD, ROOT, cli_json, simulate
from labctl.archive.codec import read_entries
from labctl.archive.sessions import RecordedSession
from labctl.errors import InputError
from labctl.messages import Message
from labctl.runner import launch
from labctl.runner.operator_stand_in import OperatorStandIn
from labctl.runner.verify import verify
from labctl.session import events, stimulation
from labctl.session.engine import Engine
from labctl.session.inputs import Operator
from labctl.streams import xdf
from labctl.tasks.catalogue import carry_out_step
from labctl.tasks.reach.records import HomeFound, TrialEnded

MODEL = ROOT / "protocols/demo-model.json"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    steps = CALIBRATE, "rest: 5 s", f"predict: {{model: {MODEL}}}", "reach: {trials: 4}"
    (part,) = simulate(tmp_path_factory.mktemp("engine"), *steps, traits={"mistakes": 0.3}, seed=3).parts
    with xdf.Reader(part.recording) as reader:
        chunks = [(block.stream, *reader.decode(block)) for block in reader.blocks()]
    streams = {
        name: [np.concatenate([chunk[column] for chunk in chunks if chunk[0] == number]) for column in (1, 2)]
        for number, name in ((1, "eeg"), (2, "tracker"))
    }
    return lambda: (part, list(read_entries(part.journal)), streams)  # too large for hypothesis to print


@settings(max_examples=15)
@given(sizes=st.lists(st.integers(1, 400), min_size=1, max_size=6), eeg_first=st.booleans())
def test_chunk_sizes_do_not_change_results(recorded, sizes, eeg_first):
    part, entries, streams = recorded()
    engine, fed, turn = Engine(part.header.setup, carry_out_step), {"eeg": 0, "tracker": 0}, 0
    for entry in entries:
        for name in sorted(fed, reverse=not eeg_first):
            while fed[name] < entry.seen[name][0]:
                turn += 1
                stop = min(fed[name] + sizes[turn % len(sizes)], entry.seen[name][0])
                engine.push(name, *(column[fed[name] : stop] for column in streams[name]))
                fed[name] = stop
        outputs = engine.handle(entry.input, entry.time)
        assert [output for output in outputs if isinstance(output, Message)] == entry.outputs
        for work in (output for output in outputs if isinstance(output, events.Measure)):
            assert work.run().features == part.messages(events.RestEnded)[0].features


@settings(max_examples=8)
@given(chunk_s=st.floats(0.002, 0.15), delay_s=st.floats(0, 0.25))
def test_late_samples_give_the_same_trial(recorded, chunk_s, delay_s):
    """The flips stay as they were, while the samples reach the engine later and in other chunks."""
    part, entries, streams = recorded()
    cue = next(index for index, entry in enumerate(entries) if any(isinstance(o, TrialEnded) for o in entry.outputs))
    expected = part.messages(TrialEnded)[0]
    engine, fed, ended = Engine(part.header.setup, carry_out_step), {"eeg": 0, "tracker": 0}, []
    late_from = expected.start
    for entry in entries[: cue + 30]:
        for name, (times, data) in streams.items():
            stop = entry.seen[name][0]
            if entry.time > late_from:
                stop = max(fed[name], min(stop, times.searchsorted((entry.time - delay_s) // chunk_s * chunk_s)))
            if stop > fed[name]:
                engine.push(name, times[fed[name] : stop], data[fed[name] : stop])
            fed[name] = stop
        ended += [output for output in engine.handle(entry.input, entry.time) if isinstance(output, TrialEnded)]
    assert expected.outcome == "reached"
    assert ended[0] == expected


def test_a_trial_goes_through_its_phases_on_time(tmp_path):
    session = simulate(tmp_path, CALIBRATE, "reach: {trials: 2}", head="name: test\nsteps:\n")
    onsets = session.messages(events.Onset)
    kinds = [onset.scene.kind for onset in onsets]
    assert kinds[kinds.index("baseline") :][:10] == ["baseline", "planning", "go", "score", "return"] * 2
    baseline, planning, go, shown, back = (onset.time for onset in onsets[kinds.index("baseline") :][:5])
    trial = session.messages(TrialEnded)[0]
    assert planning - baseline == pytest.approx(5)
    assert 2.5 <= go - planning <= 4
    assert 0.5 <= shown - trial.time < 0.65
    assert back - shown == pytest.approx(2)
    assert trial.kinematics.duration_s == pytest.approx(trial.time - go)
    assert np.linalg.norm(np.subtract(trial.kinematics.path[-1], trial.target)) == pytest.approx(0.035, abs=0.002)


def test_mistakes_fail_the_trial_and_show_the_failure_screen(tmp_path):
    session = simulate(tmp_path, CALIBRATE, "reach: {trials: 30}", traits={"mistakes": 0.5})
    table = pd.read_csv(session.folder / "trials.tsv", sep="\t")
    failed = table[table.outcome != "reached"]
    assert len(table) == 30
    assert set(failed.outcome) == {"early", "timeout"}
    assert failed[["narj", "score", "mean_speed_m_s"]].isna().all().all()
    assert table[table.outcome == "reached"][["narj", "sparc", "score", "reaction_time_s"]].notna().all().all()
    assert sum(onset.scene.kind == "failure" for onset in session.messages(events.Onset)) == len(failed)


def test_a_timed_block_ends_on_time_and_marks_its_ramps(demo):
    for on, off in zip(demo.messages(events.CurrentOn), demo.messages(events.CurrentOff), strict=True):
        first, *middle, last = [trial for trial in demo.messages(TrialEnded) if trial.step == on.step]
        assert (off.time - on.time, off.delivered, off.cause) == (pytest.approx(13), pytest.approx(13), "finished")
        assert (first.ramp, middle[0].ramp, last.ramp) == (True, False, True)
        assert last.time <= off.time


@pytest.mark.parametrize("effect", [1.5, 0, -1.1])
def test_only_current_from_the_emulator_changes_speed(tmp_path, effect):
    blocks = [f"reach: {{duration: 150 s, stimulation: {label}}}" for label in "AB"]
    head = HEAD.replace("  ramp", "  blinded: false\n  ramp")
    session = simulate(tmp_path, CALIBRATE, "practice: 25", *blocks, head=head, traits={"effect": effect})
    table = pd.read_csv(session.folder / "trials.tsv", sep="\t")
    speeds = table.groupby("condition").mean_speed_m_s
    assert (speeds.mean().real - speeds.mean().sham) / speeds.std().sham == pytest.approx(effect, abs=0.4)
    assert table.practice.sum() == 25


@pytest.mark.parametrize(
    ("gamma", "faults", "prediction"), [(3, [], "responder"), (-3, [], "non-responder"), (3, ["muscle@7"], None)]
)
def test_the_gate_lets_current_through_only_for_a_predicted_responder(tmp_path, gamma, faults, prediction):
    steps = (
        CALIBRATE,
        "rest: 8 s",
        f"predict: {{model: {MODEL}, policy: gate}}",
        "reach: {duration: 6 s, stimulation: A}",
    )
    session = simulate(tmp_path, *steps, traits={"gamma": gamma}, faults=faults)
    assert session.messages(events.Predicted)[0].result.prediction == prediction
    assert bool(session.messages(events.CurrentOn)) == (prediction == "responder")
    assert session.messages(TrialEnded)


def test_one_seed_gives_one_session(tmp_path):
    def trials(name, seed):
        return (simulate(tmp_path / name, CALIBRATE, "reach: {trials: 3}", seed=seed).folder / "trials.tsv").read_text()

    assert trials("a", 1) == trials("b", 1) != trials("c", 2)


def test_questionnaires_are_stored_and_screening_can_exclude(tmp_path, monkeypatch):
    mood = "{id: mood, text: Well, choices: ['=1+1', b]}"
    step = f"questionnaire: {{questions: [{mood}, {{id: fits, text: Fits, choices: [yes, no], end_if: [yes]}}]}}"
    session = simulate(tmp_path, "instructions: Bitte entspannen", step, "rest: 2 s")
    assert (session.folder / "answers.tsv").read_text().splitlines()[1:] == ["2\tn/a\tmood\t'=1+1", "2\tn/a\tfits\tno"]
    assert session.messages(events.Onset)[0].scene.text == "Bitte entspannen"

    def first_choice(self, prompt):
        if prompt.topic == "exclude":
            return Operator(action="confirm")
        return Operator(action="answer", text=prompt.choices[0].upper())

    monkeypatch.setattr(OperatorStandIn, "_decide", first_choice)
    excluded = simulate(tmp_path, step, "rest: 2 s", participant="P2")
    assert (excluded.outcome, excluded.messages(events.RestEnded)) == ("excluded", [])
    with pytest.raises(InputError, match="cannot be resumed"):
        launch.resume(excluded.folder)


def test_left_handed_participants_are_mirrored_and_flagged(tmp_path):
    steps = CALIBRATE, "rest: 4 s", f"predict: {{model: {MODEL}}}", "reach: {duration: 20 s, stimulation: A}"
    session = simulate(tmp_path, *steps, left_handed=True)
    result = session.messages(events.Predicted)[0].result
    assert list(result.log_power) == ["CCP4h", "CCP3h", "Pz"]
    assert "not validated" in str(result)
    assert "at C4, returns Cz, F4" in session.messages(events.Prompt)[0].text
    home = session.messages(HomeFound)[0].home[0]
    assert np.mean([trial.target[0] for trial in session.messages(TrialEnded)]) > home < 0


@pytest.fixture
def copy(demo, tmp_path):
    shutil.copytree(demo.study.folder, tmp_path / "study")
    return tmp_path / "study/sub-P1/ses-demo"


def test_replay_derives_the_same_session(demo):
    result = cli_json("replay", demo.folder, "--verify")
    assert (result["identical"], result["predictions"]) == (True, 1)
    assert result["trials"] == len(demo.messages(TrialEnded))


@pytest.mark.parametrize(("stream", "name"), [(1, "eeg"), (2, "tracker"), (3, "markers")])
def test_one_changed_bit_in_a_sample_fails_verification(copy, stream, name):
    with xdf.Reader(copy / "recording.xdf") as reader:
        block = [block for block in reader.blocks() if block.stream == stream][-1]
    data = bytearray((copy / "recording.xdf").read_bytes())
    data[block.start + 13] ^= 1
    (copy / "recording.xdf").write_bytes(data)
    result = cli_json("replay", copy, "--verify")
    assert result["identical"] is False
    assert f"{name} samples" in result["difference"]


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("journal.jsonl", '"narj":', '"narj":1', "trial 1 of step 4, kinematics, narj"),
        ("journal.jsonl", '"probability":0', '"probability":1', "Predicted, result, probability"),
        ("journal.jsonl", '"CCP3h":-3', '"CCP3h":-2', "log_power, CCP3h"),
        ("trials.tsv", "reached", "timeout", "trials.tsv:2"),
    ],
)
def test_verification_names_the_first_difference(copy, file, old, new, named):
    (copy / file).write_text((copy / file).read_text().replace(old, new))
    assert named in verify(copy).difference


@settings(max_examples=25)
@given(st.data())
def test_a_damaged_journal_gives_an_error_or_whole_entries(demo, tmp_path_factory, data):
    lines = demo.parts[0].journal.read_bytes().splitlines(True)[:40]
    damaged = bytearray(b"".join(lines)[: data.draw(st.integers(len(lines[0]) + 1, sum(map(len, lines))))])
    flipped = data.draw(st.booleans())
    if flipped:
        damaged[data.draw(st.integers(len(lines[0]), len(damaged) - 1))] = data.draw(st.integers(0, 255))
    (path := tmp_path_factory.getbasetemp() / "journal.jsonl").write_bytes(damaged)
    try:
        entries = list(read_entries(path))
    except InputError as error:
        assert flipped and "damaged" in str(error)
    else:
        assert flipped or len(entries) >= damaged.count(b"\n") - 1


def test_markers_stay_with_their_data_when_the_amplifier_runs_fast(tmp_path):
    """Two hours at 500.05 Hz would put markers 360 samples off if time were counted in samples."""
    session = simulate(
        tmp_path, "break: 120 min", "rest: 2 s", faults=["eeg-fast-clock@0"], head="name: test\nsteps:\n", channels=2
    )
    onset, (rest,) = session.messages(events.Onset)[1], session.messages(events.RestEnded)
    with xdf.Reader(session.parts[0].recording) as reader:
        times = np.concatenate([reader.decode(block)[0] for block in reader.blocks() if block.stream == 1])
    first = np.abs(times - times[0] - rest.start_s).argmin()
    assert first == pytest.approx(7200 * 500.05, abs=2)
    assert times[first - 1] - 1e-6 <= onset.time < times[first]
    assert not session.messages(events.Notice)


def test_rewording_a_prompt_fails_no_verification(demo, monkeypatch):
    asked = stimulation._arming_prompt
    monkeypatch.setattr(stimulation, "_arming_prompt", lambda *a: asked(*a).model_copy(update={"text": "Ready?"}))
    assert cli_json("replay", demo.folder, "--verify")["checked"] == ["integrity", "results", "exact replay"]
    assert verify(demo.folder).identical
    monkeypatch.setattr(stimulation, "_arming_prompt", lambda *a: asked(*a).model_copy(update={"values": {}}))
    assert "Prompt, values" in verify(demo.folder).difference


def test_a_stored_protocol_opens_though_a_users_file_may_no_longer_say_the_same(copy):
    journal = copy / "journal.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'"diameter":"0.02 m"', b'"diameter":"0.2 m"'))
    assert RecordedSession.open(copy).header.setup.protocol.stimulation.electrodes.diameter == 0.2
