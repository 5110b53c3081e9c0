"""A study's books through restores, moves, losses and mistakes. Current is judged at the emulator."""

import json
import random
import re
import shutil
from collections import Counter
from contextlib import suppress

import pytest

import campaign
from helpers import CALIBRATE, HEAD, cli, cli_json, files_in, options, protocol_file, simulate
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import summarise
from labctl.config.simulation import Simulation
from labctl.errors import InputError, LabctlError
from labctl.runner import launch
from labctl.session import events
from labctl.store import mending
from labctl.store.status import status
from labctl.store.study import Study
from virtual_lab import VirtualLab, edit
from virtual_room import Killed
from virtual_study import BLOCK_S, DAILY_S, METER_S

SCREENING = "questionnaire: {questions: [{id: epilepsy, text: 'Epilepsy?', choices: [no, yes], end_if: [yes]}]}"
BLOCK = "reach: {duration: 6 s, stimulation: A}"


@pytest.fixture
def lab(tmp_path):
    """Its sham is a small current, so that the meter sees both conditions."""
    with VirtualLab(tmp_path, 0, sham="{frequency: 85 Hz, amplitude: 0.1 mApp}") as lab:
        yield lab


def strike(lab, fault, after):
    lab.schedule = [(lab.clock.now() + after, fault)]


def backup(lab, name="backup"):
    return shutil.copytree(lab.study.folder, lab.study.folder.with_name(name))


def restore(source, target):
    if target.is_dir():
        shutil.rmtree(target)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, target)


def metered(lab):
    """Return the seconds and the condition of each block, by person, session and step."""
    seconds, conditions = Counter(), {}
    for time, current in lab.clock.readings:
        window = lab.window_at(time)
        key = window.person, window.session, window.step
        seconds[key] += METER_S
        conditions[key] = "real" if round(current.hz) == 70 else "sham"
    return seconds, conditions


def first_block_only(lab, participant="P1"):
    strike(lab, "ctrl-c", after=23.5)
    session = lab.run(participant)
    assert [off.delivered for off in session.messages(events.CurrentOff)] == [BLOCK_S]
    return session.folder


def repair(lab):
    return cli_json("repair", lab.study.folder, "--reason", "as advised")["mended"]


def states(study):
    return {row["id"]: row["state"] for row in cli_json("status", study)["participants"]}


@pytest.mark.parametrize("restored", [["sealed"], ["register.jsonl"], ["sealed", "register.jsonl"]])
@pytest.mark.parametrize("on_another_computer", [False, True])
def test_a_restore_between_blocks_is_refused_and_once_mended_keeps_the_order(lab, restored, on_another_computer):
    old = backup(lab)
    lab.run("P0")  # so that the next free place is no longer P1's
    folder = first_block_only(lab)
    for name in restored:
        restore(old / name, lab.study.folder / name)
    if on_another_computer:
        lab.study.computer_copy.path.unlink()
    for refused in (lambda: lab.resume(folder), lambda: lab.run("P2")):
        with pytest.raises(InputError, match="labctl repair"):
            refused()
    assert cli("status", lab.study.folder).exit_code == 1
    assert repair(lab) and lab.resume(folder).outcome == "completed"
    person, conditions = lab.study.register().person("P1"), metered(lab)[1]
    given = [condition for (key, _, _), condition in conditions.items() if key == person.key]
    assert given == list(lab.study.unblind("to compare").orders["P1"].values()) and len(set(given)) == 2
    assert (person.places["blinded"].place, repair(lab)) == (1, [])


def test_a_restore_of_the_whole_study_is_noticed_on_the_computer_that_ran_it(lab):
    old = backup(lab)
    lab.run("P1")
    restore(old, lab.study.folder)
    with pytest.raises(InputError, match="this computer has written"):
        lab.run("P1")
    assert "is lost" in repair(lab)[-1]
    with pytest.raises(InputError, match="daily limit"):
        lab.run("P1", again="lost")


@pytest.mark.parametrize("gone", ["sub-P1/dose.jsonl", "sub-P1", "sub-P1/ses-main"])
def test_no_loss_repeats_a_block_past_the_daily_limit_or_reports_a_dose_that_was_not_given(lab, gone):
    lab.run("P1")
    (lab.study.folder / gone).rename(lab.study.folder.with_name("elsewhere"))
    with pytest.raises(InputError, match="already" if "dose" in gone else "is missing.*Put it back"):
        lab.run("P1")
    assert lab.run("P2").outcome == "completed"
    repair(lab)
    with pytest.raises(InputError, match="0:24 of stimulation today"):
        lab.run("P1", again="its files are gone")
    lab.clock.epoch += 86400  # only the date says that a day has passed
    with pytest.raises(InputError, match="0:24 of stimulation today"):
        lab.run("P1", again="its files are gone")
    lab.clock.skip(86400)
    second = lab.run("P1", again="its files are gone")
    seconds = [flowed for (_, session, _), flowed in metered(lab)[0].items() if session == second.header.session]
    assert seconds == pytest.approx([block["delivered_s"] for block in summarise(second)["blocks"]], abs=0.2)
    assert (second.folder.name, seconds) == ("ses-main_2", pytest.approx([BLOCK_S] * 2, abs=0.2))


def test_unblinding_works_in_an_emergency_and_analysis_remembers_a_withdrawal_after_a_restore(lab):
    old = backup(lab)
    lab.run("P1")
    mending.withdraw(lab.study, "P1", "a headache")
    restore(old, lab.study.folder)
    assert list(lab.study.unblind("a headache", "P1").orders["P1"].values()) == list(metered(lab)[1].values())
    with pytest.raises(InputError, match="labctl repair"):
        cli("analyze", lab.study.folder)
    repair(lab)
    assert states(lab.study.folder) == {"P1": "withdrawn"} and lab.study.register().person("P1").order


def test_a_real_participant_is_never_recorded_in_a_folder_that_is_no_study(lab, tmp_path):
    inner = lab.study.folder / "protocols"
    rest = protocol_file(inner, "rest: 2 s", head="name: rest\nsteps:\n")
    for folder, advice in ((inner, f"Give --study {lab.study.folder}"), (tmp_path / "stduy", "labctl init")):
        with pytest.raises(InputError, match=f"is not a study.*{re.escape(advice)}"):
            launch.run(rest, "P1", study=folder, rig=lab.rig)
        assert not Study(folder).exists


def test_a_lost_session_that_turns_up_is_used_again(lab):
    folder = first_block_only(lab)
    folder.rename(elsewhere := lab.study.folder.with_name("elsewhere"))
    repair(lab)
    assert cli_json("status", lab.study.folder)["participants"][0]["sessions"][0]["outcome"] == "lost"
    elsewhere.rename(folder)
    assert lab.resume(folder).outcome == "completed"


def test_open_label_blocks_do_not_follow_the_blinded_order(lab):
    """Its list is drawn apart, so in a dozen people the two orders differ for some."""
    same = []
    for number in range(12):
        shown = lab.run(f"P{number}", "tryout").messages(events.CurrentOn)[0].condition
        person = lab.study.register().person(f"P{number}")
        assert list(person.places) == ["open"]
        same.append(shown == lab.study.sealed.order("blinded", "all", number)["A"])
    assert 0 < sum(same) < 12


@pytest.mark.parametrize("driver", ["waveplayer", "keysight33250a"])
def test_after_a_power_cut_the_most_is_held_against_the_block_and_the_least_is_reported(tmp_path, driver):
    with VirtualLab(tmp_path, 0, driver) as lab:
        edit(lab.protocol(), "12 s", "900 s")
        edit(lab.protocol(), r"  - reach: .*B}\n", "")
        edit(lab.rig, r"duration: .*", "duration: 30 min")
        strike(lab, "power-cut", after=8 + 16)
        with pytest.raises(Killed):
            lab.run("P1")
        lab.cable.fail("device-reset", lab.clock.now())
        folder, flowed = lab.study.session_folder("P1", "main"), lab.clock.now() - lab.windows[0].start
        (block,) = cli_json("report", folder)["blocks"]
        assert flowed - 2 < block["delivered_s"] <= flowed <= block["at_most_s"]
        lab.clock.skip(1000)
        lab.clock.epoch += 60
        strike(lab, "skip", after=20)
        session = lab.resume(folder)
    offered = [on.seconds for on in session.parts[1].messages(events.CurrentOn)]
    assert offered == ([pytest.approx(900 - flowed - 5.75, abs=0.3)] if driver == "waveplayer" else [])
    assert any("of 15:00 are known to have been stimulated" in concern for concern in summarise(session)["concerns"])


def test_a_renamed_folder_is_moved_back_and_a_copy_counts_for_nothing(lab):
    study = lab.study.folder
    for participant in ("P01", "P10"):
        lab.run(participant)
    (study / "sub-P10").rename(study / "sub-P11")
    shutil.copytree(study / "sub-P01", study / "sub-P01_backup")
    for participant in ("P10", "P11"):
        with pytest.raises(InputError, match="P10's files are in sub-P11"):
            lab.run(participant, "tryout")
    with pytest.raises(InputError, match="is a copy"):
        lab.resume(study / "sub-P01_backup/ses-main")
    repair(lab)
    lab.run("P11")
    assert [person.places["blinded"].place for person in lab.study.register().by_id.values()] == [0, 1, 2]
    analysed = cli_json("analyze", study, "--jobs", 1)["participants"]
    assert [row["participant"] for row in analysed] == list(states(study)) == ["P01", "P10", "P11"]


def test_folders_that_changed_places_are_changed_back(lab):
    study = lab.study.folder
    keys = {participant: lab.run(participant).header.session for participant in ("P1", "P2")}
    for source, target in (("P1", "X"), ("P2", "P1"), ("X", "P2")):
        (study / f"sub-{source}").rename(study / f"sub-{target}")
    assert all(row["reason"] for row in cli_json("analyze", study, "--jobs", 1)["participants"])
    repair(lab)
    assert {who: RecordedSession.open(study / f"sub-{who}/ses-main").header.session for who in keys} == keys


def test_analyze_refuses_a_register_that_has_lost_what_a_journal_remembers(lab):
    old = backup(lab)
    lab.run("P1")
    shutil.copytree(old, lab.study.folder, dirs_exist_ok=True)
    (lab.study.folder / "sealed/register.jsonl").unlink()
    lab.study.computer_copy.path.unlink()
    with pytest.raises(InputError, match="tells of things that the register lacks"):
        cli("analyze", lab.study.folder)


@pytest.mark.parametrize("harm", [b"", b'\n{"kind": "enroled"}', b"\xff\xfe"])
def test_a_register_that_is_emptied_or_damaged_is_mended_from_its_copy(lab, harm):
    lab.run("P1")
    path, before = lab.study.own_copy.path, lab.study.register().entries
    path.write_bytes(harm and path.read_bytes() + harm)
    (lab.study.folder / "study.json").unlink()
    with pytest.raises(InputError, match="labctl repair"):
        lab.run("P2")
    repair(lab)
    assert {entry.id for entry in before} <= {entry.id for entry in lab.study.register().entries}
    assert states(lab.study.folder) == {"P1": "done"}


def test_another_studys_sealed_folder_is_refused_even_for_unblinding(lab, tmp_path):
    lab.run("P1")
    Study(tmp_path / "other").create()
    restore(tmp_path / "other/sealed", lab.study.sealed.folder)
    for refused in (lambda: lab.run("P2"), lambda: lab.study.unblind("why"), lambda: repair(lab)):
        with pytest.raises(InputError, match="another study's allocation"):
            refused()


def test_a_renamed_participant_keeps_their_place_and_dose_and_frees_the_old_id(lab):
    first_block_only(lab, "P21")
    study = lab.study.folder
    lab.run("P13")
    for taken, cause in (("P13", "cannot be made one"), ("p013", "less like it"), ("P 12", "letters")):
        with pytest.raises(InputError, match=cause):
            cli("rename", study, "--participant", "P21", "--to", taken, "--reason", "mistyped")
    cli("rename", study, "--participant", "P21", "--to", "P12", "--reason", "mistyped")
    summary = summarise(lab.resume(study / "sub-P12/ses-main"))
    assert (summary["participant"], [block["delivered_s"] for block in summary["blocks"]]) == ("P12", [12, 12])
    lab.run("P21")
    places = {id: person.places["blinded"].place for id, person in lab.study.register().by_id.items()}
    assert places == {"P12": 0, "P13": 1, "P21": 2}


def test_a_part_of_somebody_elses_session_gives_nobody_its_dose_or_its_data(lab):
    own, other = lab.run("P1").folder, first_block_only(lab, "P2")
    lab.resume(other)
    doses = {id: list(person.doses) for id, person in lab.study.register().by_id.items()}
    for name in ("journal-2.jsonl", "recording-2.xdf"):
        shutil.copy(other / name, own)
    assert "journal-2.jsonl is of another session" in status(lab.study)["disagreements"][0]
    with pytest.raises(InputError, match="is of another session"):
        RecordedSession.open(own)
    repair(lab)
    assert {id: list(person.doses) for id, person in lab.study.register().by_id.items()} == doses
    assert states(lab.study.folder) == {"P1": "done", "P2": "done"}


def screened(folder, *faults, answer="yes"):
    path = protocol_file(folder / "screening", SCREENING, "rest: 2 s", head="name: screening\nsteps:\n")
    rig = Simulation(channels=4, answers={"epilepsy": answer})
    return launch.run(path, "P1", study=folder / "study", rig=rig, options=options(*faults))


def test_an_exclusion_holds_for_every_protocol_until_the_answer_is_corrected(tmp_path):
    session, study = screened(tmp_path), tmp_path / "study"
    assert [prompt.topic for prompt in session.messages(events.Prompt)] == ["question", "exclude"]
    with pytest.raises(InputError, match="excluded by the answer to 'epilepsy'"):
        simulate(tmp_path, CALIBRATE, BLOCK)
    assert states(study) == {"P1": "excluded"}

    def correct(answer, question="epilepsy"):
        arguments = "--participant", "P1", "--question", question, "--answer", answer, "--reason", "misheard"
        return cli_json("correct", study, *arguments)["excluded"]

    for mistake, cause in ((("nope",), "Choose from: no, yes"), (("no", "epilepsie"), "Did you mean 'epilepsy'")):
        with pytest.raises(InputError, match=cause):
            correct(*mistake)
    assert not correct("No")
    resumed = launch.resume(session.folder, options=options())
    assert resumed.outcome == "completed" and cli_json("replay", resumed.folder, "--verify")["identical"]
    assert (resumed.folder / "answers.tsv").read_text().split()[-1] == "no"
    assert simulate(tmp_path, CALIBRATE, BLOCK).messages(events.CurrentOn)
    assert correct("yes") and states(study) == {"P1": "excluded"}


@pytest.mark.parametrize(("second", "state"), [("no", "done"), ("end", "excluded"), ("crash", "excluded")])
def test_an_excluding_answer_can_be_taken_back_and_holds_if_it_is_not(tmp_path, monkeypatch, second, state):
    from labctl.runner.operator_stand_in import OperatorStandIn
    from labctl.session.inputs import Operator

    decide = OperatorStandIn._decide

    def at_the_confirmation(attendant, prompt):
        if prompt.topic != "exclude":
            return decide(attendant, prompt)
        if second == "crash":
            raise Killed
        return Operator(action="end") if second == "end" else Operator(action="answer", text=second)

    monkeypatch.setattr(OperatorStandIn, "_decide", at_the_confirmation)
    with suppress(Killed):
        screened(tmp_path)
    assert states(tmp_path / "study") == {"P1": state}


@pytest.mark.parametrize("by", ["command", "file"])
def test_a_withdrawal_holds_for_every_protocol_and_can_be_taken_back(tmp_path, by):
    screened(tmp_path, answer="no")
    withdraw = "withdraw", tmp_path / "study", "--participant", "P1", "--reason"
    cli(*withdraw, "moved away") if by == "command" else (tmp_path / "study/sub-P1/withdrawn.txt").write_text(
        "moved away"
    )
    with pytest.raises(InputError, match="has withdrawn: moved away"):
        simulate(tmp_path, CALIBRATE, BLOCK)
    assert states(tmp_path / "study") == {"P1": "withdrawn"}
    cli(*withdraw, "wrong ID", "--undo")
    assert simulate(tmp_path, CALIBRATE, BLOCK).outcome == "completed"


def test_erasing_leaves_only_the_place_and_notices_data_that_come_back(tmp_path):
    screened(tmp_path)
    study = tmp_path / "study"
    cli("correct", study, "--participant", "P1", "--question", "epilepsy", "--answer", "no", "--reason", "a migraine")
    simulate(tmp_path, CALIBRATE, BLOCK)
    other = files_in(simulate(tmp_path, CALIBRATE, BLOCK, participant="P2").folder)
    kept = shutil.copytree(study / "sub-P1", tmp_path / "kept")
    shutil.copytree(kept, study / "old/sub-P1 copy")
    erase = "withdraw", study, "--participant", "P1", "--reason", "asked for it", "--erase"
    with pytest.raises(InputError, match="needs --yes"):
        cli(*erase)
    cli(*erase, "--yes")
    assert [path.name for path in study.rglob("sub-*")] == ["sub-P2"] and len(list(study.glob("sealed/session-*"))) == 1
    assert not any(word in data for data in files_in(study).values() for word in (b"epilepsy", b"migraine"))
    assert files_in(study / "sub-P2/ses-test") == other
    assert Study(study).register().person("P1").places["blinded"].place == 0
    assert status(Study(study))["disagreements"] == []
    shutil.copytree(kept, study / "sub-P1")
    assert "--erase" in status(Study(study))["disagreements"][0]


def test_status_says_who_is_due_and_every_decision_is_logged_with_its_reason(tmp_path):
    study = tmp_path / "study"
    second = HEAD.replace("name: test", "name: second\nrequires: [test]")
    for participant in ("P1", "P2", "P10"):
        simulate(tmp_path, "rest: 2 s", participant=participant)
    simulate(tmp_path, "rest: 2 s", head=second)
    simulate(tmp_path, "rest: 5 s", head=second, participant="P10", faults=["end@1"])
    assert states(study) == {"P1": "done", "P2": "due", "P10": "unfinished"}
    assert "P2   due         test completed; next: second" in cli("status", study).stdout
    with pytest.raises(InputError, match="Give a reason"):
        simulate(tmp_path, "rest: 2 s", head=second, participant="P10", again=" ")
    simulate(tmp_path, "rest: 2 s", head=second, participant="P10", again="the cap slipped")
    assert states(study)["P10"] == "done"
    assert "ses-second_2 counts in its place" in cli_json("report", study / "sub-P10/ses-second")["remarks"][0]
    cli("prefer", study / "sub-P10/ses-second", "--reason", "it had not")
    assert launch.resume(study / "sub-P10/ses-second", options=options(), holds="session").outcome == "completed"
    assert Study(study).session_folder("P10", "second").name == "ses-second"
    logged = [json.loads(line) for line in (study / "register.jsonl").read_text().split("\n")[1:]]
    assert [(entry["reason"], bool(entry["user"])) for entry in logged if "reason" in entry] == [
        ("the cap slipped", True),
        ("it had not", True),
    ]


@pytest.mark.parametrize("dies_at", ["labctl.streams.xdf.Writer", "labctl.archive.recorder.replace", "record"])
@pytest.mark.parametrize("resuming", [False, True])
def test_a_run_that_dies_at_its_start_does_not_block_the_next(lab, monkeypatch, dies_at, resuming):
    folder = first_block_only(lab) if resuming else lab.study.folder / "sub-P1/ses-main"

    def die(*arguments, **more):
        raise Killed

    with monkeypatch.context() as patches, pytest.raises(Killed):
        patches.setattr(Study, "record", die) if dies_at == "record" else patches.setattr(dies_at, die)
        lab.resume(folder) if resuming else lab.run("P1")
    session = lab.resume(folder) if (folder / "journal.jsonl").exists() else lab.run("P1")
    assert summarise(session)["damage"] == [] and cli_json("replay", folder, "--verify")["identical"]
    assert list(metered(lab)[0].values()) == pytest.approx([BLOCK_S] * 2, abs=0.2)


class CarelessLab:
    """Runs, crashes, resumes, restores, moves and deletes at random. After a refusal it does what that says."""

    def __init__(self, lab):
        self.lab, self.rng, self.study = lab, random.Random(lab.seed), lab.study.folder
        self.backups = [backup(lab, "backup-0")]

    def act(self):
        actions = (
            [self.run] * 5 + [self.back_up] * 2 + [self.restore, self.restore, self.move, self.delete, self.rename]
        )
        self.rng.choice([*actions, self.next_day])()
        self.lab.clock.skip(30)

    def run(self):
        lab, rng = self.lab, self.rng
        participant, name, again = f"P{rng.randint(1, 3)}", rng.choice(["main"] * 3 + ["tryout"]), None
        for _ in range(6):
            fault = rng.choice(["power-cut", "runner-killed", "guard-killed", "ctrl-c", "pause", "wall-clock-jump"])
            strike(lab, fault, after=rng.uniform(0, 50))
            try:
                resumable = not again and (folder := lab.study.session_folder(participant, name)).exists()
                lab.resume(folder) if resumable else lab.run(participant, name, again)
                return
            except Killed:
                return
            except LabctlError as refusal:
                text = str(refusal)
            if "daily limit" in text:
                return
            if "labctl repair" in text or "Put back" in text:
                self.mend()
            elif any(advice in text for advice in ("--again", "it is completed", "is not a session", "is not in its")):
                again = "anew" if name in self.sessions_of(participant) else None
                shutil.rmtree(folder, ignore_errors=True) if not again else None
            else:
                assert "is a copy" in text or "out of the way" in text, text
                return
        raise AssertionError(f"Its advice does not mend the study: {text}")

    def sessions_of(self, participant):
        person = self.lab.study.register().by_id.get(participant)
        return person.counting_sessions() if person else {}

    def mend(self):
        if not (self.study / "sealed/allocation.json").exists():
            restore(self.rng.choice(self.backups) / "sealed", self.study / "sealed")
        mending.repair(self.lab.study, "as advised")

    def back_up(self):
        if (self.study / "sealed/allocation.json").exists():
            self.backups.append(backup(self.lab, f"backup-{len(self.backups)}"))

    def restore(self):
        source = self.rng.choice(self.backups)
        name = self.rng.choice([".", ".", *(path.relative_to(source) for path in self.records(source))])
        if (source / name).is_dir() and self.rng.random() < 0.5:
            shutil.copytree(source / name, self.study / name, dirs_exist_ok=True)
        else:
            (self.study / name).parent.mkdir(parents=True, exist_ok=True)
            restore(source / name, self.study / name)

    def move(self):
        for folder in self.rng.sample(folders := sorted(self.study.glob("sub-*")), min(len(folders), 1)):
            target = self.study / self.rng.choice(["sub-P1", "sub-P2", "sub-P3", "old", f"{folder.name}_backup"])
            if not target.exists():
                self.rng.choice([shutil.move, shutil.copytree])(folder, target)

    def delete(self):
        path = self.rng.choice(self.records(self.study) or [self.study / "nothing"])
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def rename(self):
        with suppress(InputError):
            mending.rename(self.lab.study, *(f"P{number}" for number in self.rng.sample([1, 2, 3], 2)), "mistyped")

    def next_day(self):
        self.lab.clock.skip(86400)

    @staticmethod
    def records(study):
        patterns = "sealed", "*.json*", "sealed/register.jsonl", "sub-*", "sub-*/*", "sub-*/*/journal*"
        return sorted(path for pattern in patterns for path in study.glob(pattern))


@pytest.mark.parametrize("seed", [*range(24), 211])
def test_after_any_mishaps_labctl_refuses_with_advice_that_mends_or_its_books_agree_with_the_emulator(tmp_path, seed):
    with VirtualLab(tmp_path, seed, sham="{frequency: 85 Hz, amplitude: 0.1 mApp}") as lab:
        careless = CarelessLab(lab)
        for _ in range(16):
            careless.act()
        careless.mend()
        assert status(lab.study)["disagreements"] == []
        assert [breach for breach in campaign.breaches(lab) if "daily" not in breach] == []

        lab.study.unblind("to compare")
        register, (seconds, conditions) = lab.study.register(), metered(lab)
        places = [(use, placed.place) for person in register.people.values() for use, placed in person.places.items()]
        assert len(places) == len(set(places))
        for (key, session_key, step), condition in conditions.items():
            person = register.people[key]
            session = person.sessions[session_key]
            assert session.name == "tryout" or condition == person.order["AB"[step - 1]]
            with suppress(InputError):  # its folder is gone
                recorded = RecordedSession.open(lab.study.folder_of(person, session))
                if recorded.header.session == session_key and not (summary := summarise(recorded))["damage"]:
                    block, flowed = summary["blocks"][step - 1], seconds[key, session_key, step]
                    assert block["delivered_s"] - 0.4 * block["pieces"] <= flowed <= block["at_most_s"] + 0.1
                    assert block["condition"] in (condition, None)
        for window in lab.windows:
            earlier = (lab.window_at(time) for time, _ in lab.clock.readings if 0 <= window.end - time < 12 * 3600)
            today = [one for one in earlier if one.person == window.person and could_be_known(one, window)]
            assert len(today) * METER_S <= DAILY_S + 0.1


def could_be_known(earlier, window):
    """Once the date has been set forward by a day and the computer restarted, nothing tells that from a new day."""
    return earlier.boot == window.boot or window.epoch - earlier.epoch < 12 * 3600
