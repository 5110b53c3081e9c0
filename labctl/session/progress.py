"""How far a session has come. It follows from the events alone, which is how a session resumes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from labctl.messages import Message
from labctl.predictor.features import Features
from labctl.predictor.model import Prediction
from labctl.session import events


@dataclass
class Block:
    """The trials of a block's present attempt. Void ones are `tried` but not `counted`."""

    tried: int = 0
    counted: int = 0
    seconds: float = 0.0


@dataclass
class Progress:
    finished: set[int] = field(default_factory=set)
    repeats: Counter[int] = field(default_factory=Counter)
    home: events.HomeFound | None = None
    workspace: events.WorkspaceFound | None = None
    blocks: dict[int, Block] = field(default_factory=dict)
    rests: dict[int, Features] = field(default_factory=dict)
    predictions: dict[int, Prediction] = field(default_factory=dict)
    answers: dict[tuple[int, str], str] = field(default_factory=dict)

    @classmethod
    def after(cls, history: Iterable[Message]) -> Self:
        progress = cls()
        for event in history:
            progress.apply(event)
        return progress

    def block(self, step: int) -> Block:
        return self.blocks.setdefault(step, Block())

    def apply(self, event: Message) -> None:
        match event:
            case events.StepStarted(step=step):
                self.rests.pop(step, None)
            case events.StepEnded(step=step, outcome="done" | "skip"):
                self.finished.add(step)
            case events.StepEnded(step=step, outcome="repeat"):
                self.repeats[step] += 1
                self.blocks.pop(step, None)
                self.answers = {key: answer for key, answer in self.answers.items() if key[0] != step}
            case events.HomeFound():
                self.home = event
            case events.WorkspaceFound():
                self.workspace = event
            case events.TrialEnded(step=step):
                block = self.block(step)
                block.tried, block.seconds = event.trial, event.block_time
                block.counted += event.outcome != "void"
            case events.RestEnded(step=step):
                self.rests[step] = event.features
            case events.Predicted(step=step):
                self.predictions[step] = event.result
            case events.Answered(step=step):
                self.answers[step, event.question] = event.answer
