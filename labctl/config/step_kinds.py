"""Which class reads a step of each kind: one of labctl's, or of a lab's own package."""

from functools import cache
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo

from labctl import plugins
from labctl.config.base import is_stored
from labctl.config.steps import Break, Feedback, Instructions, MissingStep, Predict, Questionnaire, Rest, Step
from labctl.errors import InputError, suggest
from labctl.tasks.reach.settings import Calibrate, Practice, Reach

BUILT_IN: dict[str, type[Step]] = {
    step.kind: step
    for step in (Calibrate, Rest, Reach, Practice, Break, Predict, Feedback, Instructions, Questionnaire)
}


@cache
def _reader_of(schema: type[Step]) -> TypeAdapter[dict[str, Step]]:
    """Making one takes longer than reading a whole protocol."""
    return TypeAdapter(dict[str, schema])  # type: ignore[valid-type]


def _read_step(data: Any, info: ValidationInfo) -> Step:
    if isinstance(data, Step):
        return data
    written = {data: None} if isinstance(data, str) else data
    if not isinstance(written, dict) or len(written) != 1:
        raise InputError("A step is one word, or one key with its settings indented under it: '- rest: 5 min'.")
    ((kind, settings),) = written.items()
    try:
        if kind not in BUILT_IN and kind not in plugins.installed("steps"):
            raise InputError(f"Unknown step '{kind}'. {suggest(kind, [*BUILT_IN, *plugins.installed('steps')])}")
        schema = BUILT_IN.get(kind) or plugins.load("steps", kind)
        return _reader_of(schema).validate_python(written, context=info.context)[kind]
    except ValueError, ImportError:
        if kind in BUILT_IN or not is_stored(info) or not isinstance(settings, dict):
            raise
        shared = {key: settings.get(key) for key in Step.model_fields}
        return MissingStep.model_validate(shared | {"stored_kind": kind, "settings": settings}, context=info.context)


def _write_step(step: Step) -> dict[str, Any]:
    return {step.kind: step.settings if isinstance(step, MissingStep) else step.model_dump(mode="json")}


AnyStep = Annotated[Step, PlainValidator(_read_step), PlainSerializer(_write_step)]
