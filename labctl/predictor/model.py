"""The response predictor: a linear discriminant over a rest's features, stored as JSON."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import FiniteFloat, model_validator

from labctl.config.steps import Step
from labctl.files import read_record
from labctl.messages import Record
from labctl.predictor.spec import FeatureSpec

if TYPE_CHECKING:
    import numpy as np

    from labctl.predictor.features import Features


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
    """A trained predictor, with where it came from."""

    format: Literal[1]
    features: FeatureSpec
    weights: tuple[FiniteFloat, ...]
    intercept: FiniteFloat
    simulated: bool
    training: dict[str, Any] = {}

    @model_validator(mode="after")
    def _one_weight_a_channel(self) -> Self:
        if len(self.weights) != len(self.features.channels):
            raise ValueError("there must be one weight for each channel")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        return read_record(path, cls)

    @classmethod
    def fit(
        cls, features: "np.ndarray", responder: "np.ndarray", spec: FeatureSpec, *, simulated: bool, **training: Any
    ) -> Self:
        """Train on ``(n_participants, n_channels)`` log powers. `training` is stored as it is."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        lda = LinearDiscriminantAnalysis().fit(features, responder)
        counts = {"participants": len(responder), "responders": int(sum(responder))}
        return cls(
            format=1,
            features=spec,
            weights=lda.coef_[0].tolist(),
            intercept=lda.intercept_[0],
            simulated=simulated,
            training=counts | training,
        )

    def probability(self, log_powers: list[float]) -> float:
        """Return the probability of responding, for features in the order of the model's channels."""
        evidence = self.intercept + sum(w * x for w, x in zip(self.weights, log_powers, strict=True))
        return (1 + math.tanh(evidence / 2)) / 2


def step_spec(step: Step, model: Model | None) -> FeatureSpec:
    """Return the features of a step: what it says, then what its model says, then the defaults."""
    stated = {key: value for key in FeatureSpec.model_fields if (value := getattr(step, key, None)) is not None}
    return (model.features if model else FeatureSpec()).model_copy(update=stated)


def predict(features: "Features", model: Model | None, *, left_handed: bool = False) -> Prediction:
    """Classify a rest, or say why it cannot be."""
    if features.problems:
        return Prediction(reason=" ".join(features.problems), log_power=features.log_power)
    if model is None:
        return Prediction(reason="The protocol names no model; the features are stored.", log_power=features.log_power)
    probability = model.probability(list(features.log_power.values()))
    caveats = {
        "The model was trained on simulated data.": model.simulated,
        "The model is not validated for left-handed participants; its channels were mirrored.": left_handed,
    }
    return Prediction(
        prediction="responder" if probability > 0.5 else "non-responder",
        probability=probability,
        log_power=features.log_power,
        caveats=(*(text for text, applies in caveats.items() if applies), *features.remarks()),
    )
