"""``check``, ``calibrate`` and ``schema``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from labctl.cli import common

if TYPE_CHECKING:
    from labctl.config.protocol import Protocol


def check(
    protocol: common.Protocol,
    rig: Annotated[Path | None, typer.Option(help="Also run preflight on this rig.")] = None,
    study: Annotated[Path, typer.Option(help="The study whose protocols, disk and participants count.")] = Path(),
    participant: Annotated[
        str, typer.Option(metavar="ID", help="With --rig, check their dose and earlier sessions.")
    ] = "",
    headless: common.Headless = False,
    json: common.Json = False,
) -> None:
    """Validate a protocol, and print its timetable and dose."""
    from labctl.config.bundled import find_protocol
    from labctl.config.loading import load_settings
    from labctl.config.rig import Rig
    from labctl.runner.experiment import Experiment

    experiment = Experiment.load(find_protocol(protocol, study))
    timetable = experiment.timetable()
    result: dict[str, Any] = {
        "name": experiment.protocol.name,
        "seconds": sum(row["seconds"] for row in timetable),
        "timetable": timetable,
        "dose": experiment.dose(load_settings(rig, Rig)[0] if rig else None),
        "worst_case": experiment.worst_case(),
    }
    if not json:
        _print_plan(experiment.protocol, result)
    checks = []
    if rig:
        from labctl.runner.launch import check_rig

        checks = check_rig(experiment, rig, study=study, participant=participant, headless=headless)
    if json:
        common.print_json(result | {"preflight": [line.model_dump() for line in checks]})
    else:
        from labctl.console.printing import show_checks

        show_checks(checks)
    if any(line.status == "fail" for line in checks):
        from labctl.runner.preflight import PreflightError

        raise PreflightError(checks)


def _print_plan(protocol: Protocol, result: dict[str, Any]) -> None:
    from labctl.config.quantities import clock_text
    from labctl.console.printing import say, show_table

    say(f"{protocol.name}: about {clock_text(result['seconds'])}. {protocol.description}".strip(), "bold")
    show_table(
        ["", "Start", "Length", "Step", ""],
        [
            (
                row["step"],
                clock_text(row["start_s"]),
                clock_text(row["seconds"]) if row["seconds"] else "",
                row["title"],
                row["details"],
            )
            for row in result["timetable"]
        ],
    )
    if not result["dose"] or not protocol.stimulation:
        say("Dose: no stimulation.")
        return
    total = sum(seconds for _, seconds in protocol.stimulated_blocks.values())
    electrodes = protocol.stimulation.electrodes
    blinded = "blinded" if protocol.blinded else "not blinded"
    say(
        f"Dose: {clock_text(total)} in {len(protocol.stimulated_blocks)} block(s) at {electrodes.centre}, {blinded}.",
        "bold",
    )
    worst = result["worst_case"]
    say(
        f"  Worst case, if {worst['real_label']} is real: {worst['real_blocks']} real block(s), "
        f"{clock_text(worst['real_seconds'])} at up to {worst['amplitude_ma_pp']:g} mApp; "
        f"{worst['rectified_charge_mc']:.3g} mC rectified in all."
    )
    if len({label for label, _ in protocol.stimulated_blocks.values()}) == 1:
        say(f"  Every block is {worst['real_label']}: each participant gets only real, or only sham.", "yellow")
    for row in result["dose"]:
        say(
            f"  A {row['condition']} block: {row['text']}; up to {clock_text(row['seconds'])} "
            f"with {row['ramp_s']:g} s ramps; "
            f"{row['density_ma_peak_cm2']:.3g} mApeak/cm2; {row['rectified_charge_mc']:.3g} mC rectified"
            + (f"; this device gives {row['achievable_ma_pp']:.4g} mApp" if row["achievable_ma_pp"] else "")
        )


def calibrate(
    rig: Annotated[Path, typer.Option(help="The rig file, to which the result is added.")] = Path("rig.yaml"),
    json: common.Json = False,
) -> None:
    """Measure the stimulator's output on a dummy load."""
    from labctl.console.printing import say
    from labctl.runner import calibration

    ask = common.asker("Calibration needs answers from the terminal. Nothing was saved.")
    result = calibration.calibrate(rig, ask).model_dump(mode="json", exclude_none=True)
    if json:
        common.print_json(result)
    else:
        say(f"Saved in {rig}: " + "; ".join(f"{key} {value}" for key, value in result.items()))


def schema(kind: Annotated[Literal["protocol", "rig"], typer.Argument()]) -> None:
    """Print a JSON Schema, with which an editor completes and checks a file."""
    from labctl.config.schema import json_schema

    common.print_json(json_schema(kind))
