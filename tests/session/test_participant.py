"""What the participant is shown, and their own answers."""

from itertools import groupby
from unittest import mock

import pytest

from helpers import CALIBRATE, HEAD, saying, simulate, since_start
from labctl.archive.incidents import incidents
from labctl.config.texts import Texts
from labctl.errors import InputError
from labctl.runner.operator_stand_in import OperatorStandIn
from labctl.runner.verify import verify
from labctl.session import events
from labctl.stimulation import requests
from labctl.tasks.reach.records import TrialEnded
from virtual_lab import VirtualLab

COUNTING = HEAD.replace("countdown: 0 s", "countdown: 3 s")
TRANSLATED = COUNTING.replace(
    "steps:", f"texts: {{{', '.join(f'{key}: ü-{key}' for key in Texts.model_fields)}}}\nsteps:"
)
BLOCK = "reach: {duration: 12 s, stimulation: A}"


def onsets(session, kind=None):
    return [onset for onset in session.messages(events.Onset) if kind in (None, onset.scene.kind)]


def countdowns(session):
    return [onset for onset in onsets(session, "ready") if onset.scene.until]


def test_no_screen_is_blank_and_each_text_is_the_protocols(tmp_path):
    faults = "pause@10", "continue@14", "stop@22", "continue@25"
    question = "questionnaire: {questions: [{id: q, ask: operator, text: secret}]}"
    steps = CALIBRATE, "reach: {duration: 60 s, stimulation: A}", "rest: 2 s", question
    session = simulate(tmp_path, *steps, head=TRANSLATED, faults=faults, traits={"mistakes": 0.9}, channels=10)
    texts = [text for text, _ in groupby(onset.scene.text for onset in onsets(session, "text"))]
    assert texts == ["ü-paused", "ü-stopped", "ü-wait"]
    assert session.messages(events.Show)[-1].scene.text == "ü-finished"
    assert {onset.scene.text for onset in onsets(session, "ready")} == {"ü-wait", "ü-ready"}
    failed = {trial.outcome: trial.time for trial in session.messages(TrialEnded) if trial.outcome != "void"}
    for outcome in ("early", "timeout"):
        assert (
            next(one for one in onsets(session, "failure") if one.time >= failed[outcome]).scene.text == f"ü-{outcome}"
        )
    assert len(countdowns(session)) == 3  # at the start, and after each pause


def test_a_countdown_comes_before_trials_and_current_and_takes_no_time_from_them(tmp_path):
    steps = CALIBRATE, "rest: 2 s", "reach: 6 s", "reach: {trials: 1}", "break: 20 s", BLOCK
    session = simulate(tmp_path, *steps, head=COUNTING, channels=10)
    first, second = countdowns(session)  # none between the two blocks that run into each other
    assert first.scene.until - first.time == pytest.approx(3)
    assert onsets(session, "baseline")[0].time == pytest.approx(first.scene.until, abs=0.1)
    ended = {one.step: one.time for one in session.messages(events.StepEnded)}
    assert ended[2] - first.scene.until == pytest.approx(6, abs=0.6)
    (on,), (off,) = session.messages(events.CurrentOn), session.messages(events.CurrentOff)
    assert on.time >= second.scene.until and off.delivered == 12
    (pause,) = [one for one in onsets(session, "text") if one.scene.text == "Break"]
    assert pause.scene.until == pytest.approx(ended[4], abs=0.01)


@pytest.mark.parametrize("command", ["stop", "pause", "skip", "end"])
def test_no_current_follows_a_countdown_that_is_broken_off(tmp_path, command):
    session = simulate(tmp_path, CALIBRATE, BLOCK, head=COUNTING, faults=[f"{command}@8.5"], channels=4)
    (countdown,) = countdowns(session)
    assert since_start(session, countdown) < 8.5 < since_start(session, countdown) + 3
    assert not session.messages(requests.Start)


def test_where_the_operator_starts_the_current_the_countdown_follows_that(tmp_path):
    with VirtualLab(tmp_path, 0, driver="manual") as lab:
        session = lab.run("P1")
    pairs = zip(session.messages(events.CurrentOn), countdowns(session), strict=True)
    assert [0 <= countdown.time - on.time < 0.1 for on, countdown in pairs] == [True, True]


def test_stop_at_a_question_tells_the_participant_at_once_and_the_question_comes_back(tmp_path):
    said = (1, "stop", "adverse it burns, she says stop"), (2, "pause", ""), (3, "continue", ""), (4, "answer", "x")
    with saying(*said), mock.patch.object(OperatorStandIn, "command", return_value=None):
        session = simulate(tmp_path, "questionnaire: {questions: [{id: a, text: Why}]}", channels=4)
    assert [one.scene.text for one in onsets(session)] == ["Why", Texts().stopped, "Why"]
    assert [one.text for one in incidents(session) if one.is_adverse] == ["it burns, she says stop"]
    assert session.outcome == "completed" and session.answers() == {(0, "a"): "x"}


def test_a_rest_can_begin_with_its_instruction(tmp_path):
    session = simulate(tmp_path, "rest: {duration: 2 s, open_text: Schau aufs Kreuz.}", channels=10)
    text, cross = onsets(session)
    assert (text.scene.text, cross.scene.kind, cross.time - text.time) == ("Schau aufs Kreuz.", "fixation", 5)
    with pytest.raises(InputError, match="Only an unstimulated rest"):
        simulate(tmp_path, "rest: {duration: 9 s, stimulation: A, open_text: x}")


def test_an_answer_never_lands_on_another_question_and_only_the_operator_confirms_an_exclusion(tmp_path):
    questions = "{id: a, text: A, choices: [no, yes]}, {id: b, text: B, choices: [no, yes], end_if: [yes]}"

    def theirs(seconds, question, answer):
        return seconds, "answer", answer, {"by": "participant", "question": question}

    said = theirs(1, "a", "no"), theirs(2, "a", "no"), theirs(3, "b", "yes"), theirs(4, "b", "no"), (5, "confirm", "")
    with saying(*said), mock.patch.object(OperatorStandIn, "command", return_value=None):
        session = simulate(tmp_path, f"questionnaire: {{questions: [{questions}]}}", channels=4)
    answers = [(one.question, one.answer, one.by_participant) for one in session.messages(events.Answered)]
    assert (answers, session.outcome) == ([("a", "no", True), ("b", "yes", True)], "excluded")
    shown = [(one.scene.question, one.scene.choices) for one in onsets(session)]
    assert shown[:3] == [("a", ("no", "yes")), ("b", ("no", "yes")), ("", ())]
    assert verify(session.folder).identical
