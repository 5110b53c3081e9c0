"""A protocol with its models, loaded and checked against each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from labctl.config.loading import load_settings
from labctl.config.protocol import Protocol
from labctl.config.rig import Rig
from labctl.config.steps import Predict
from labctl.errors import InputError
from labctl.predictor.model import Model, favourable, step_spec
from labctl.stimulation import limits
from labctl.stimulation.interface import driver_for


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

    @classmethod
    def load(cls, path: Path) -> Self:
        protocol, source = load_settings(path, Protocol)
        models: dict[int, Model] = {}
        sources = {"protocol.yaml": source}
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
        return cls(protocol, models, sources, path.absolute(), protocol)

    def timetable(self) -> list[dict[str, Any]]:
        """Return each step with its expected start and length, in seconds."""
        rows, start = [], 0.0
        for number, step in enumerate(self.protocol.steps, 1):
            seconds = step.seconds(self.protocol.task)
            rows.append(
                {"step": number, "title": step.title, "start_s": start, "seconds": seconds, "details": step.summary()}
            )
            start += seconds
        return rows

    def dose(self, rig: Rig | None = None) -> list[dict[str, Any]]:
        """Return what each condition gives in the longest block, and with a rig, what its device can match."""
        stimulation = self.protocol.stimulation
        durations = [seconds for _, seconds in self.protocol.stimulated_blocks.values()]
        if not stimulation or not durations:
            return []
        rows = []
        for name, condition in stimulation.conditions:
            wave = limits.waveform(stimulation, name, max(durations), limits.gain_of(rig) if rig else 1.0)
            achievable = None
            if rig and rig.stimulator and not limits.objections(self.protocol, rig):
                achievable = 0.0 if wave.silent else driver_for(rig.stimulator).achievable(wave) * limits.gain_of(rig)
            rows.append(
                {
                    "condition": name,
                    "text": str(condition),
                    "amplitude_ma_pp": condition.amplitude,
                    "achievable_ma_pp": achievable,
                    "frequency_hz": condition.frequency,
                    "seconds": max(durations),
                    "ramp_s": stimulation.ramp,
                    "density_ma_peak_cm2": limits.current_density(stimulation, condition),
                    "rectified_charge_mc": limits.rectified_charge(stimulation, name, max(durations)),
                }
            )
        return rows

    def worst_case(self) -> dict[str, Any] | None:
        """Return the whole session's dose under the allocation that gives the most."""
        stimulation = self.protocol.stimulation
        blocks = self.protocol.stimulated_blocks.values()
        if not stimulation or not blocks:
            return None

        def dose_if_real(real: str) -> dict[str, Any]:
            given = [("real" if label == real else "sham", seconds) for label, seconds in blocks]
            return {
                "real_label": real,
                "real_blocks": sum(name == "real" for name, _ in given),
                "real_seconds": sum(seconds for name, seconds in given if name == "real"),
                "amplitude_ma_pp": max(getattr(stimulation.conditions, name).amplitude for name, _ in given),
                "rectified_charge_mc": sum(limits.rectified_charge(stimulation, *block) for block in given),
            }

        return max(map(dose_if_real, "AB"), key=lambda dose: dose["rectified_charge_mc"])
