"""The response predictor: a linear discriminant over a rest's features, stored as JSON."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import FiniteFloat, model_validator

from labctl.config.steps import Step
from labctl.io.reading import read_record
from labctl.messages import Record
from labctl.predictor.familiar import Familiar
from labctl.predictor.features import Features, Observation
from labctl.predictor.spec import FeatureSpec

ALPHA = 0.05


class Prediction(Record):
    """`probability` is that of being a responder. With no `prediction`, `reason` says why."""

    prediction: Literal["responder", "non-responder"] | None = None
    probability: float | None = None
    reason: str | None = None
    log_power: dict[str, float] = {}
    caveats: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.prediction is None:
            return f"no prediction. {self.reason}"
        return " ".join([f"{self.prediction} (probability of responding {self.probability:.2f}).", *self.caveats])


class Model(Record):
    """A trained predictor, with where it came from. One of format 1 has nothing `familiar`."""

    format: Literal[1, 2]
    features: FeatureSpec
    weights: tuple[FiniteFloat, ...]
    intercept: FiniteFloat
    simulated: bool
    familiar: Familiar | None = None
    training: dict[str, Any] = {}

    @model_validator(mode="after")
    def _one_weight_a_channel(self) -> Self:
        if len(self.weights) != len(self.features.channels):
            raise ValueError("there must be one weight for each channel")
        if self.familiar and len(self.familiar.levels) != len(self.weights):
            raise ValueError("there must be one familiar level for each channel")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        return read_record(path, cls)

    @classmethod
    def fit(
        cls,
        rests: Sequence[Observation],
        responder: Sequence[bool],
        spec: FeatureSpec,
        *,
        simulated: bool,
        settings: float = 1,
        thesis: bool = False,
        **training: Any,
    ) -> Self:
        """Train on each participant's rest, at the best of so many `settings`. `training` is stored as it is."""
        import numpy as np

        from labctl.predictor import discriminant, novelty

        features, labels = np.array([rest.log_powers for rest in rests]), np.array(responder)
        if thesis:
            weights, intercept = discriminant.plain_lda(features, labels)
        else:
            weights, intercept = discriminant.cautious_lda(features, labels, settings=settings)
        facts: dict[str, Any] = {"participants": len(labels), "responders": int(labels.sum())}
        facts["method"] = "thesis" if thesis else "default"
        return cls(
            format=2,
            features=spec,
            weights=weights.tolist(),
            intercept=intercept,
            simulated=simulated,
            familiar=novelty.describe(rests, spec),
            training=facts | training,
        )

    def unproven(self) -> str:
        """Return why this model may be no better than chance, or nothing if it passed its test."""
        p_value = self.training.get("max_statistic_p")
        if not isinstance(p_value, int | float):
            return "The model holds no max-statistic test, so nothing shows that it is better than chance."
        if not p_value < ALPHA:
            return f"The model did no better than chance in training (max-statistic p = {p_value:.2g})."
        return ""

    def strangeness(self, rest: Observation) -> str:
        """Return how a rest is unlike those of the training, or nothing."""
        from labctl.predictor import novelty

        return novelty.strangeness(rest, self.familiar, self.features) if self.familiar else ""

    def probability(self, log_powers: Sequence[float]) -> float:
        """Return the probability of responding, for features in the order of the model's channels."""
        evidence = self.intercept + sum(w * x for w, x in zip(self.weights, log_powers, strict=True))
        return (1 + math.tanh(evidence / 2)) / 2


def favourable(model: Model | None) -> float:
    """Return the probability that policy `wait` asks for by default. Plain LDA's are too sure, so it asks more."""
    return 0.8 if model and model.training.get("method") == "default" else 0.95


def step_spec(step: Step, model: Model | None) -> FeatureSpec:
    """Return the features of a step: what it says, then what its model says, then the defaults."""
    stated = {key: value for key in FeatureSpec.model_fields if (value := getattr(step, key, None)) is not None}
    return (model.features if model else FeatureSpec()).model_copy(update=stated)


def predict(features: Features, model: Model | None, *, left_handed: bool = False) -> Prediction:
    """Classify a rest, or say why it cannot be."""
    if features.problems:
        return Prediction(reason=" ".join(features.problems), log_power=features.log_power)
    if model is None:
        return Prediction(reason="The protocol names no model; the features are stored.", log_power=features.log_power)
    rest = features.observation()
    if strange := model.strangeness(rest):
        return Prediction(reason=strange, log_power=features.log_power)
    probability = model.probability(rest.log_powers)
    caveats = {
        model.unproven(): bool(model.unproven()),
        "The model cannot tell EEG that is unlike its training data. Train it again.": not model.familiar,
        "The model was trained on simulated data.": model.simulated,
        "The model is not validated for left-handed participants; its channels were mirrored.": left_handed,
    }
    return Prediction(
        prediction="responder" if probability > 0.5 else "non-responder",
        probability=probability,
        log_power=features.log_power,
        caveats=(*(text for text, applies in caveats.items() if applies), *features.remarks()),
    )
