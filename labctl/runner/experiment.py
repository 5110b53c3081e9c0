"""A protocol with its models, loaded and checked against each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from labctl.config.bundled import find_protocol
from labctl.config.design import Design, read_session
from labctl.config.loading import load_settings
from labctl.config.protocol import Protocol
from labctl.config.steps import Predict
from labctl.errors import InputError
from labctl.predictor.model import Model, favourable, step_spec
from labctl.stimulation import limits
from labctl.store.register import Person
from labctl.store.visits import visit_to_run


def with_thresholds(protocol: Protocol, models: dict[int, Model]) -> Protocol:
    """Fill in the one default that depends on a model, so that the session stores it like any other."""
    steps = list(protocol.steps)
    for index, step in enumerate(steps):
        if isinstance(step, Predict) and step.threshold is None:
            steps[index] = step.model_copy(update={"threshold": favourable(models.get(index))})
    return protocol.model_copy(update={"steps": tuple(steps)})


@dataclass(frozen=True)
class Experiment:
    """`sources` holds the files as they were read, under the names that their copies get in a session.

    `in_file` is what the file at `path` said. It differs from `protocol` only in a session that was amended.
    """

    protocol: Protocol
    models: dict[int, Model]
    sources: dict[str, bytes]
    path: Path | None = None
    in_file: Protocol | None = None
    design: Design | None = None
    """If this is one of its sessions."""

    @classmethod
    def find(cls, name: str | Path, study: Path, person: Person | None = None, *, again: bool = False) -> Self:
        """Load a protocol by its path or name. If the study's design repeats it, this is the person's next session."""
        design = Design.of_study(study)
        if design and not Path(name).is_file() and (visit := design.visit(str(name))):
            return cls.load(visit.path, design, visit.name)
        paths = {visit.in_file: visit.path for visit in design.visits} if design else {}
        path = paths[str(name)] if str(name) in paths and not Path(name).is_file() else find_protocol(name, study)
        if design is None:
            return cls.load(path)
        own_name = load_settings(path, Protocol)[0].name
        visit = visit_to_run(design, own_name, person, again=again)
        if not visit and design.visit(own_name):
            raise InputError(f"{path}: '{own_name}' is a session of the study's design. Give this another 'name'.")
        return cls.load(path, design, visit.name) if visit else cls.load(path)

    @classmethod
    def load(cls, path: Path, design: Design | None = None, session: str = "") -> Self:
        protocol, sources = read_session(path, session, design)
        models: dict[int, Model] = {}
        for index, step in enumerate(protocol.steps):
            if isinstance(step, Predict) and step.model:
                where = f"{path}: step {index + 1}, predict"
                file = path.parent / step.model.replace("\\", "/")
                if not file.is_file():
                    raise InputError(f"{where}: There is no model {file}. Train one, or remove 'model'.")
                model = models[index] = Model.load(file)
                sources[f"model-step{index + 1}.json" if len(models) > 1 else "model.json"] = file.read_bytes()
                if str(asked := step_spec(step, model)).casefold() != str(model.features).casefold() or (
                    asked.keep_mains != model.features.keep_mains
                ):
                    advice = "Remove 'band', 'channels', 'keep_mains' and 'ica' to use the model's."
                    raise InputError(f"{where}: The model was trained on {model.features}, not {asked}. {advice}")
                if step.policy != "observe" and (doubt := model.unproven()):
                    advice = "Use policy 'observe', or train on more participants."
                    raise InputError(f"{where}: {doubt} So it may not decide who is stimulated. {advice}")
        if reasons := limits.objections(protocol, None):
            raise InputError("\n".join(f"{path}: {reason}" for reason in reasons))
        protocol = with_thresholds(protocol, models)
        return cls(protocol, models, sources, path.absolute(), protocol, design)

    def timetable(self) -> list[dict[str, Any]]:
        """Return each step with its expected start and length, in seconds."""
        rows, start = [], 0.0
        for number, step in enumerate(self.protocol.steps, 1):
            seconds = step.seconds(self.protocol.task)
            rows.append(
                {"step": number, "title": step.title, "start_s": start, "seconds": seconds, "details": step.details}
            )
            start += seconds
        return rows
