"""A refusal's advice must work. Each test provokes one, and does as it says. Every path has a space in it."""

import re
import shlex
import shutil
from unittest import mock

import numpy as np
import pytest

from helpers import HEAD, cli, design_file, options, protocol_file, simulate
from labctl.config.simulation import Simulation
from labctl.errors import InputError, LabctlError
from labctl.predictor.spec import FeatureSpec
from labctl.predictor.unmixing import unmixing_objections
from labctl.runner import launch
from labctl.runner.advice import naming_rig
from labctl.runner.simulator import create_world
from labctl.store.study import Study
from labctl.streams.clock import LiveClock

WAIT = "instructions: {text: Wait., duration: 2 s}"
SCREENING = "questionnaire: {questions: [{id: epilepsy, text: 'Epilepsy?', choices: [no, yes], end_if: [yes]}]}"
EXCLUDED = {"answers": {"epilepsy": "yes"}}
DESIGN = """\
    conditions: {real: {frequency: 10 Hz, amplitude: 1 mApp}, sham: none}
    sessions: [{protocol: visit, times: 2, apart: 5-9 days}]
    outcome: {band: 8-12 Hz, channels: Pz}
    contrasts: [real - sham]
"""
VISIT = "rest: 3 s", "rest: {duration: 3 s, stimulation: A}", "rest: 3 s"


@pytest.fixture(autouse=True)
def no_reports():
    """Drawing one takes longer than any session here."""
    with mock.patch.object(launch, "rebuild"):
        yield


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my lab"


@pytest.fixture
def study(folder):
    return folder / "study"


def refusal(*arguments):
    with pytest.raises(LabctlError) as refused:
        cli(*arguments)
    return str(refused.value)


def command_in(message, **filled_in):
    """Return the arguments of the last command in a message, as a shell would split them."""
    line = re.findall(r": labctl (.*)", message)[-1]
    return [filled_in.get(word, word) for word in shlex.split(line)]


def follow(message, **filled_in):
    result = cli(*command_in(message, **filled_in))
    assert result.exit_code == 0, result.output
    return result.output


def run(study, protocol=None):
    return "run", protocol or study.parent / "test.yaml", "--participant", "P1", "--study", study, "--sim", "--fast"


def test_a_study_that_lost_its_manifest_and_register_is_repaired_and_not_made_anew(folder, study):
    simulate(folder, WAIT)
    (study / "rig.yaml").touch()
    for command in (("unblind", study, "--reason", "over"), ("init", study, "--no-search"), run(study)):
        (study / "study.json").unlink()
        (study / "register.jsonl").unlink()
        assert "The books agree" in follow(refusal(*command))
    with (study / "register.jsonl").open("a") as register:
        register.write("\nnonsense")
    assert "The books agree" in follow(refusal("withdraw", study, "--participant", "P1", "--reason", "left"))


def test_someone_excluded_is_sent_to_correct_the_answer_and_then_to_resume(folder, study):
    session = simulate(folder, SCREENING, WAIT, simulation=EXCLUDED)
    message = refusal(*run(study))
    assert "--again" not in message and command_in(message) == command_in(refusal("resume", session.folder))
    follow(message, ANSWER="no")
    assert "completed" in follow(refusal(*run(study)))


def test_someone_who_withdrew_is_not_sent_to_resume(folder, study):
    simulate(folder, WAIT, faults=["end@1"])
    withdraw = "withdraw", study, "--participant", "P1", "--reason", "left"
    cli(*withdraw)
    assert "takes part again" in follow(refusal(*run(study)))
    cli(*withdraw, "--erase", "--yes")
    assert refusal(*run(study)).endswith("they need a new one.")


def test_attempts_that_asked_the_same_question_can_be_told_apart(folder, study):
    first = simulate(folder, SCREENING)
    simulate(folder, SCREENING, simulation=EXCLUDED, again="a slip")
    cli("prefer", first.folder, "--reason", "the first was right")
    correct = "correct", study, "--participant", "P1", "--question", "epilepsy", "--answer", "no", "--reason", "a slip"
    places = re.findall(r"--session \S+ --step \d", refusal(*correct))
    assert len(set(places)) == 2
    assert [cli(*correct, *place.split()).exit_code for place in places[::-1]] == [0, 0]
    assert not Study(study).register().person("P1").exclusion


def test_prefer_is_advised_only_for_a_session_that_can_then_be_resumed(folder):
    ended = simulate(folder, WAIT, faults=["end@1"])
    completed = simulate(folder, WAIT, again="broken off")
    simulate(folder, WAIT, again="once more")
    assert refusal("resume", completed.folder).endswith("it is completed.")
    follow(refusal("resume", ended.folder))
    assert cli("resume", ended.folder, "--fast").exit_code == 0


def test_a_rehearsed_crash_on_another_date_is_resumed_as_printed(folder, study):
    protocol_file(folder, WAIT)
    later = *run(study), "--days-later", 3
    assert "cannot go with --manual" in refusal(*(word for word in later if word != "--fast"), "--manual")
    follow(refusal(*later, "--fault", "runner-crash@1"))


def test_only_the_holds_that_would_do_is_advised(folder):
    session = simulate(folder, WAIT, faults=["end@1"])
    protocol_file(folder, WAIT, WAIT)
    nobody = mock.Mock(side_effect=InputError("There is no terminal."))
    with pytest.raises(InputError, match=r"with --holds session\.$"):
        launch.resume(session.folder, options=options(), ask=nobody)
    assert cli("resume", session.folder, "--fast", "--holds", "session").exit_code == 0


def test_a_later_visit_is_told_how_to_get_the_earlier_one_done(study):
    design_file(study, DESIGN, *VISIT)
    second = run(study, "visit2")
    cli(*run(study, "visit"), "--fault", "end@1")
    follow(refusal(*second))

    (study / "sub-P1/ses-visit1/recording.xdf").unlink()
    message = refusal(*second)
    assert "resume" not in message
    name = re.search(r"the session (\w+), and --again REASON", message)[1]
    cli(*run(study, name), "--again", "its recording is lost")

    later = re.search(r"give (--fast --days-later \d+)", refusal(*second, "--days-later", 1))[1]
    assert cli(*second, *later.split()).exit_code == 0

    # With --again alone, 'visit' would now mean visit2.
    cli(*run(study, "visit1"), "--again", "a loose cap", "--days-later", 12, "--fault", "end@1")
    assert "give visit1 as the protocol, and add --again" in refusal(*run(study, "visit"))


def test_an_erasure_is_not_sent_to_a_repair_that_moves_nothing(folder, study):
    simulate(folder, WAIT)
    other = simulate(folder, WAIT, participant="P2").folder
    erase = "withdraw", study, "--participant", "P1", "--reason", "asked", "--erase", "--yes"
    stray = shutil.copytree(other, study / "sub-P1/ses-stray")
    assert refusal(*erase).endswith("Move it out of that folder.")
    shutil.rmtree(other)
    follow(refusal(*erase))
    assert cli(*erase).exit_code == 0 and other.exists() and not stray.exists()


def test_a_repair_does_not_ask_for_itself_over_a_journal_of_another_session(folder, study):
    own = simulate(folder, WAIT).folder
    other = simulate(folder, WAIT, participant="P2", faults=["end@1"]).folder
    cli("resume", other, "--fast")
    shutil.copy(other / "journal-2.jsonl", own)
    assert "The books agree" in follow(refusal(*run(study)))
    assert len(Study(study).register().person("P1").sessions) == 1


def test_calibrating_is_advised_for_the_rig_in_use(folder, monkeypatch):
    folder.mkdir()
    rig = folder / "room 2.yaml"
    text = create_world(Simulation(monitor=True), LiveClock(), "socket://127.0.0.1:1").rig_text()
    rig.write_text(text.replace("wiring: ", "wiring: old "))
    assert command_in(refusal("selftest", rig)) == ["selftest", "--rig", str(rig)]
    assert command_in(refusal("selftest", "--rig", rig)) == ["calibrate", "--rig", str(rig)]
    monkeypatch.chdir(folder)
    assert naming_rig("Run 'labctl calibrate'.", folder / "rig.yaml") == "Run 'labctl calibrate'."


def test_a_blinded_recording_is_refused_with_advice_that_fits_the_command_and_the_place(folder, study):
    head = HEAD.replace("70 Hz", "10 Hz")
    session = simulate(folder, "rest: {duration: 3 s, stimulation: A}", head=head).folder
    assert "--start" not in refusal(*run(study), "--eeg-from", session / "recording.xdf")
    copy = shutil.copytree(session, folder / "sent" / "to a" / "colleague")
    assert refusal("features", session / "recording.xdf").endswith("unblind first.")
    assert "use the recording in its study" in refusal("features", copy / "recording.xdf")


def test_components_are_fitted_and_reviewed_as_advised(folder, study):
    first = simulate(folder, "rest: 21 s")
    labels, spec = first.header.setup.eeg.labels, FeatureSpec(band=(8, 12), channels=("Pz",), ica=True)
    fewer = ("Pz", *[label for label in labels if label != "Pz"][::2])

    def objections(cap):
        return unmixing_objections(Study(study).unmixing("P1"), spec, cap, (study, "--participant", "P1"))

    with mock.patch("labctl.study.components.components_page", return_value=b""):
        follow(*objections(labels))
        follow(*objections(fewer))
        stored = Study(study).unmixing("P1")
        assert set(stored.labels) <= set(fewer)
        cli("ica", study, "--participant", "P1", "--drop", ",".join(map(str, range(len(stored.components)))))
        follow(*objections(fewer), **{"N,N": "0"})
    assert not objections(fewer)


def movement(folder, header, *clock):
    """Write a reach in 101 rows, once for each X in the header."""
    folder.mkdir(exist_ok=True)
    path, x = folder / "reach.csv", 100 * (1 - np.cos(np.linspace(0, np.pi, 101)))
    markers = [x, x / 2, x / 3] * ((header.count(",") + 1 - len(clock)) // 3)
    np.savetxt(path, np.column_stack([*clock, *markers]), delimiter=",", header=header, comments="")
    return "kinematics", path, "--unit", "mm"


def test_a_column_that_rises_by_one_is_offered_only_options_that_it_takes(folder):
    stated = refusal(*movement(folder, "Time (s),X,Y,Z", np.arange(101)))
    assert "--" not in stated and "Correct its unit" in stated
    bare = movement(folder, "Time,X,Y,Z", np.arange(101))
    assert re.search("Leave out --time-unit s.*--rate 100", refusal(*bare, "--time-unit", "s"))
    assert cli(*bare, "--rate", 100).exit_code == 0


def test_columns_can_be_named_in_a_table_with_no_time(folder):
    twins = movement(folder, "X,Y,Z,X,Y,Z")
    choice = re.search(r"--columns \S+ --rate", refusal(*twins))[0]
    assert cli(*twins, *choice.split(), 100).exit_code == 0
    unnamed = movement(folder, "a,b,c")
    assert "write T for it, and add --rate" in refusal(*unnamed)
    assert cli(*unnamed, "--columns", "T,a,b,c", "--rate", 100).exit_code == 0
