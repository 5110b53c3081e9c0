"""JSON Schemas of the files that users write, for their editors."""

from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from labctl import plugins
from labctl.config.design import Declaration
from labctl.config.protocol import Protocol
from labctl.config.rig import Rig
from labctl.config.step_kinds import BUILT_IN


class _AsWritten(GenerateJsonSchema):
    """Defaults are left out, since they are held as bare numbers and must be written with a unit."""

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}


def json_schema(kind: Literal["protocol", "rig", "design"]) -> dict[str, Any]:
    """Return the schema, with the step kinds and drivers that are installed."""
    if kind == "design":
        return _design_schema()
    if kind == "protocol":
        parts = BUILT_IN | {name: plugins.load("steps", name) for name in plugins.installed("steps")}
    else:
        parts = {name: plugins.load("drivers", name).Settings for name in plugins.installed("drivers")}
    root = Protocol if kind == "protocol" else Rig
    references, whole = models_json_schema(
        [(model, "validation") for model in (root, *parts.values())], schema_generator=_AsWritten
    )
    definitions = whole["$defs"]
    named = {name: references[model, "validation"] for name, model in parts.items()}
    schema = definitions.pop(root.__name__)
    if kind == "protocol":
        bodies = {name: {"anyOf": [body, {"type": ["string", "integer", "null"]}]} for name, body in named.items()}
        keyed = {"type": "object", "properties": bodies, "additionalProperties": False, "maxProperties": 1}
        schema["properties"]["steps"]["items"] = {"anyOf": [{"enum": list(parts)}, keyed]}
        for block in ("Reach", "Practice"):
            definitions[block]["properties"]["task"] = {"$ref": "#/$defs/Task"}
        _allow_short_forms(definitions, "Condition")
    else:
        choices = [{"allOf": [body, {"properties": {"driver": {"const": name}}}]} for name, body in named.items()]
        schema["properties"]["stimulator"]["anyOf"] = choices
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, "$defs": definitions}


def _design_schema() -> dict[str, Any]:
    schema = Declaration.model_json_schema(schema_generator=_AsWritten)
    _allow_short_forms(schema["$defs"], "Condition", "Visits", "Outcome")
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}


def _allow_short_forms(definitions: dict[str, Any], *sections: str) -> None:
    for section in sections:
        definitions[section]["type"] = ["object", "string"]
