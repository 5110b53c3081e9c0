"""One mistake gets one message, in a user's words."""

import pytest

from labctl.config.loading import parse_settings
from labctl.config.protocol import Protocol
from labctl.config.rig import Rig
from labctl.errors import InputError, suggest


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("rest: {durtion: 5 s}", "Unknown key. Did you mean 'duration'?"),
        ("questionnaire: {questions: [{id: a, txt: b}]}", "Unknown key. Did you mean 'text'?"),
        ("questionnaire: {questions: []}", "List at least 1 here."),
        ("predict: {channels: []}", "List at least 1 here."),
        ("rest: {duration: 5 s, eyes: shut}", "Expected 'open' or 'closed', not 'shut'."),
        ("rest: {duration: 2,5 min}", "put a value such as '0,6 mApp' in quotes."),
        ("practice: 0", "This must be at least 1, not '0'."),
    ],
)
def test_one_mistake_in_the_only_step(step, message):
    with pytest.raises(InputError) as refusal:
        parse_settings(f"name: x\nsteps:\n  - {step}".encode(), Protocol, "file")
    (line,) = str(refusal.value).splitlines()
    assert line.startswith("file:3: steps.") and line.endswith(message)


@pytest.mark.parametrize("key", ["emg", "ecg", "eog"])
def test_another_signal_is_not_taken_for_a_slip(key):
    with pytest.raises(InputError, match=r"Unknown key\. Choose from: .* list it under 'record'"):
        parse_settings(f"mains: 50 Hz\n{key}: {{name: x}}".encode(), Rig, "file")


def test_a_slip_still_gets_its_suggestion_but_another_participant_does_not():
    assert suggest("nmae", ["name", "steps"]) == "Did you mean 'name'?"
    assert suggest("P1", ["P01", "P12"]).startswith("Did you mean")
    assert suggest("P02", ["P01"]) == "Choose from: P01."
