"""What each of the operator's commands does."""

import re

from labctl.config.steps import Block
from labctl.errors import InputError
from labctl.session import channels, events
from labctl.session.context import Interrupted, Session
from labctl.session.inputs import Operator
from labctl.session.stimulation import STOPPED
from labctl.stimulation import requests

_PAUSED_AT_ONCE = "arm", "question", "instructions"


def obey(s: Session, command: Operator) -> None:
    """Carry out a command, or tell the operator why not."""
    step = s.protocol.steps[s.step]
    if _comes_too_late(s, command):
        _hint(s, f"A second answer to '{command.question}' was not taken: {command.text}")
        return
    if s.prompt and not s.response and command.action in s.prompt.actions:
        _answer(s, s.prompt, command)
        return
    match command.action:
        case "note":
            s.emit(events.Notice(topic="note", text=command.text))
        case "adverse" if not command.text.strip():
            _hint(s, "Nothing was recorded. An adverse event needs a text that says what happened.")
        case "adverse":
            s.emit(events.Notice(topic="adverse", text=command.text))
        case "bad" | "good":
            try:
                channels.mark(s, command.text, bad=command.action == "bad")
            except InputError as error:
                _hint(s, str(error))
        case "pause" if s.prompt and s.prompt.topic == "paused":
            _hint(s, "The session is paused already.")
        case "pause":
            _log(s, command, "Pause asked for")
            s.request_pause("Paused.", cause="pause")
            at_once = (s.round and not isinstance(step, Block)) or (s.prompt and s.prompt.topic in _PAUSED_AT_ONCE)
            _hint(s, "Pausing." if at_once else "Pausing after this trial or step.")
        case "stop":  # the guard has heard it already, over a line of its own
            _log(s, command, "STOP pressed")
            if told := re.match(r"adverse\s+(.+)", command.text, re.IGNORECASE):  # a line that ended in "stop"
                s.emit(events.Notice(topic="adverse", text=told[1]))
            if not (s.round or s.prompt or s.pause or isinstance(step, Block)):
                _hint(s, "No current is flowing. The session pauses after this step.")
            s.request_pause(STOPPED, cause="stop")
            s.halt()
        case "end":
            _log(s, command, "Session ended early")
            s.end("ended", command.text)
        case "skip" if not step.skippable:
            _hint(s, f"The step '{step.title}' cannot be skipped.")
        case "repeat" if s.step in s.protocol.stimulated_blocks:
            _hint(s, "A stimulated block cannot be repeated, since that would repeat its dose.")
        case "skip" | "repeat" if not s.ending:
            _log(
                s, command, f"Step {s.step + 1}, {step.title}, {'skipped' if command.action == 'skip' else 'repeated'}"
            )
            s.interruption = Interrupted(command.action)
        case "confirm" if s.in_doubt:
            s.emit(requests.Confirm(state="off"))
        case _:
            _hint(s, f"Nothing is waiting for '{command.action}'.")


def _comes_too_late(s: Session, command: Operator) -> bool:
    """An answer must never land on the next question. And only the operator can take back one that excludes."""
    if not command.question:
        return False
    if not s.prompt or s.prompt.question != command.question:
        return True
    return command.by == "participant" and s.prompt.topic != "question"


def _answer(s: Session, prompt: events.Prompt, command: Operator) -> None:
    if command.action == "answer" and prompt.choices:
        typed = command.text.strip().casefold()
        choice = next((choice for choice in prompt.choices if choice.strip().casefold() == typed), None)
        if choice is None:
            _hint(s, f"Answer one of: {', '.join(prompt.choices)}.")
            return
        command = command.model_copy(update={"text": choice})
    s.response = command


def _log(s: Session, command: Operator, what: str) -> None:
    s.emit(events.Notice(topic="deviation", text=f"{what}: {command.text}" if command.text else f"{what}."))


def _hint(s: Session, text: str) -> None:
    s.emit(events.Notice(topic="hint", text=text))
