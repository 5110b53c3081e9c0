"""Stands in for the operator: on the simulator, and when nobody is there."""

from collections.abc import Callable, Iterable

from labctl.config.simulation import Fault
from labctl.messages import Message
from labctl.session import events
from labctl.session.inputs import Operator

SCRIPTED = ("pause", "continue", "stop", "repeat", "skip", "end")
"""Faults that are commands from a simulated operator."""


class OperatorStandIn:
    """With `autopilot` it arms and answers, which is allowed only on a simulated rig.

    It never goes on after a pause or a fault. If nobody else can, it ends the session, and if nobody is left to
    press STOP while current flows, it presses it.
    """

    def __init__(
        self, *, autopilot: bool, attended: Callable[[], bool], faults: Iterable[Fault], answers: dict[str, str]
    ) -> None:
        self._autopilot, self._attended, self._answers = autopilot, attended, answers
        self._faults = sorted(faults, key=lambda fault: fault.seconds)
        self._prompt: events.Prompt | None = None
        self._start = float("inf")
        self._flowing = False

    def hear(self, output: Message) -> None:
        match output:
            case events.SessionStarted():
                self._start = output.time
            case events.Prompt():
                self._prompt = output
            case events.CurrentOn() | events.CurrentOff():
                self._flowing = isinstance(output, events.CurrentOn)
            case events.PromptClosed():
                self._prompt = None

    def due(self, now: float) -> str | None:
        """Return the name of the next fault whose time has come."""
        if self._faults and now >= self._start + self._faults[0].seconds:
            return self._faults.pop(0).name
        return None

    def command(self) -> Operator | None:
        """Return what to say to the open prompt, if anything."""
        if self._flowing and not self._autopilot and not self._attended():
            self._flowing = False
            return Operator(action="stop", text="There was no console and no terminal any more.", by="labctl")
        command = self._decide(self._prompt) if self._prompt else None
        self._prompt = None if command else self._prompt
        return command

    def _decide(self, prompt: events.Prompt) -> Operator | None:
        if self._autopilot and prompt.topic == "arm":
            return Operator(action="arm", by="simulator")
        if self._autopilot and prompt.topic == "exclude":
            return Operator(action="confirm", by="simulator")
        if self._autopilot and prompt.topic == "question":
            answer = self._answers.get(prompt.question, "")
            if prompt.choices and answer not in prompt.choices:
                answer = (prompt.harmless or prompt.choices)[0]
            return Operator(action="answer", text=answer, by="simulator")
        if prompt.topic in ("rest", "instructions") and (self._autopilot or not self._attended()):
            return Operator(action="continue", by="simulator" if self._autopilot else "labctl")
        if self._attended() or any(fault.name == "continue" for fault in self._faults):
            return None
        return Operator(action="end", text=f"Nobody was there to answer. {prompt.text}", by="labctl")
