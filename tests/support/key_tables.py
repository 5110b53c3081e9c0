"""Write docs/keys.md from the classes that read protocols, designs and rigs. `make keys` runs this."""

from pathlib import Path

from pydantic_core import PydanticUndefined

from labctl import plugins
from labctl.config import conditions, design, electrodes, outcomes, protocol, rhythm, rig, steps, texts, trains
from labctl.config.step_kinds import BUILT_IN
from labctl.tasks.reach import settings as reach

PAGE = Path(__file__).parents[2] / "docs" / "keys.md"
INTRODUCTION = """# Every key

Look up here what a key of a [protocol](protocols.md), [design](designs.md) or [rig](rigs.md) means. Those pages explain
the ideas, with examples. A key that you leave out has its default. One with no default is optional. You may write a
quantity in any of its units: `0.04 m` is `4 cm`.

`make keys` writes this page from the code that reads those files, so do not edit it.
"""
INTERNAL = {"kept_peaks"}
DRIVERS = {name: plugins.load("drivers", name).Settings for name in ("waveplayer", "keysight33250a", "trigger")}
SECTIONS = {
    "Protocol": {
        "The top level of a protocol": protocol.Protocol,
        "`task`": reach.Task,
        "`task.targets`": reach.Targets,
        "`texts`": texts.Texts,
        "`stimulation`": protocol.Stimulation,
        "Each of the `conditions`": conditions.Condition,
        "A `frequency` that is a person's own": conditions.Peak,
        "`stimulation.electrodes`": electrodes.Electrodes,
        "`stimulation.electrodes.return_shape`": electrodes.Shape,
        "`stimulation.rhythm`": rhythm.Rhythm,
        "Every step": steps.Step,
        "A step's `trains`": trains.Trains,
        **{f"The step `{kind}`": model for kind, model in BUILT_IN.items()},
        "Each of the `questions`": steps.Question,
    },
    "Design": {
        "The top level of a design": design.Declaration,
        "Each of the `sessions`": design.Visits,
        "`outcome`": outcomes.Outcome,
    },
    "Rig": {
        "The top level of a rig": rig.Rig,
        "`eeg`": rig.Amplifier,
        "`tracker`": rig.Tracker,
        "`tracker.axes`": rig.Axes,
        "Each entry of `record`": rig.Recorded,
        "`display`": rig.Display,
        "`stimulator`": rig.StimulatorSettings,
        **{f"`stimulator`, with the driver `{name}`": model for name, model in DRIVERS.items()},
        "`limits`": rig.Limits,
        "`monitor`": rig.Monitor,
        "`marker_box`": rig.MarkerBox,
        "`calibration`": rig.Calibration,
        "`calibration.monitor`": rig.MonitorCalibration,
        "`selftest`": rig.SelfTest,
    },
}


def own_keys(model):
    """Those that all steps or all drivers share have a table of their own."""
    shared = next((base for base in (steps.Step, rig.StimulatorSettings) if base in model.__mro__[1:]), None)
    return [key for key in model.model_fields if key not in INTERNAL and not (shared and key in shared.model_fields)]


def as_written(value):
    """Turn a stored value, such as ``['2.5 s', '4.0 s']``, into what a user would type."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list) and isinstance(value[0], str):
        low, high = map(as_written, value)
        return f"{low.split()[0]}-{high}"
    return str(value).replace(".0 ", " ").removesuffix(".0")


def default_of(model, key):
    field = model.model_fields[key]
    if field.is_required():
        return "required"
    if field.default is PydanticUndefined or field.default in (None, "", (), {}):
        return ""
    stored = model.model_construct().model_dump(mode="json", include={key}).get(key, field.default)
    return f"`{as_written(stored)}`"


def table(model):
    model.model_rebuild()
    lines = [" ".join(model.__doc__.split("\n\n")[0].split()), ""] if model in BUILT_IN.values() else []
    lines += ["| key | default | meaning |", "|---|---|---|"]
    for key in own_keys(model):
        meaning = " ".join(model.model_fields[key].description.split())
        lines.append(f"| `{key}` | {default_of(model, key)} | {meaning} |")
    return "\n".join(lines)


def page():
    parts = [INTRODUCTION.strip()]
    for kind, sections in SECTIONS.items():
        parts.append(f"## {kind}")
        for title, model in sections.items():
            parts += [f"### {title}", table(model)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
