"""``check``, ``calibrate`` and ``schema``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from labctl.cli import common
from labctl.errors import command_line

if TYPE_CHECKING:
    from labctl.config.design import Design
    from labctl.config.protocol import Protocol
    from labctl.runner.experiment import Experiment


def check(
    protocol: Annotated[str, typer.Argument(help="A protocol or a design, by its file or its name.")],
    rig: Annotated[Path | None, typer.Option(help="Also run preflight on this rig.")] = None,
    study: Annotated[Path, typer.Option(help="The study whose protocols, disk and participants count.")] = Path(),
    participant: Annotated[
        str, typer.Option(metavar="ID", help="With --rig, check their dose and earlier sessions.")
    ] = "",
    headless: common.Headless = False,
    json: common.Json = False,
) -> None:
    """Validate a protocol or a design, and print its timetable and dose."""
    from labctl.config.design import Design
    from labctl.runner.experiment import Experiment
    from labctl.store.study import Study

    if path := _design_meant(protocol, study):
        design = Design.load(path)
        study = path.parent if Study(path.parent).exists else study
        firsts = [visit for visit in design.visits if not visit.repeat]
        experiments = [Experiment.load(visit.path, design, visit.name) for visit in firsts]
    else:
        person = Study(study).register().by_id.get(participant) if participant else None
        experiments = [Experiment.find(protocol, study, person)]
    results = [_check(one, rig, study, participant, headless=headless, quiet=json) for one in experiments]
    design_facts = _design_facts(experiments[0].design) if experiments[0].design else None
    if json:
        common.print_json(({"protocols": results} if path else results[0]) | {"design": design_facts})
    elif design_facts:
        _print_design(design_facts)
    checks = [line for result in results for line in result["preflight"]]
    if any(line.status == "fail" for line in checks):
        from labctl.runner.preflight import PreflightError

        raise PreflightError(checks)


def _design_meant(name: str, study: Path) -> Path | None:
    """A design is told from a protocol by its `sessions`."""
    from labctl.config.bundled import bundled_designs
    from labctl.config.loading import top_keys

    path = Path(name)
    if path.is_file():
        return path if path.stem == "design" or "sessions" in top_keys(path) else None
    own = [path / "design.yaml", *([study / "design.yaml"] if path.stem == "design" else [])]
    is_a_protocol = (study / "protocols" / f"{name}.yaml").exists()
    return next((one for one in own if one.is_file()), None if is_a_protocol else bundled_designs().get(name))


def _check(
    experiment: Experiment, rig: Path | None, study: Path, participant: str, *, headless: bool, quiet: bool
) -> dict[str, Any]:
    from labctl.config.loading import load_settings
    from labctl.config.rig import Rig
    from labctl.console.printing import say, show_checks
    from labctl.stimulation import doses

    timetable = experiment.timetable()
    result: dict[str, Any] = {
        "name": experiment.protocol.name,
        "seconds": sum(row["seconds"] for row in timetable),
        "timetable": timetable,
        "dose": doses.by_condition(experiment.protocol, load_settings(rig, Rig)[0] if rig else None),
        "worst_case": doses.worst_case(experiment.protocol),
        "preflight": [],
    }
    if not quiet:
        say(f"Checking {experiment.path}", "dim")  # a name may mean a bundled protocol, where the study's was meant
        _print_plan(experiment.protocol, result)
    if rig:
        from labctl.runner.launch import check_rig

        result["preflight"] = check_rig(experiment, rig, study=study, participant=participant, headless=headless)
    if not quiet:
        show_checks(result["preflight"])
    return result


def _design_facts(design: Design) -> dict[str, Any]:
    return {
        "conditions": list(design.conditions),
        "allocation": design.declaration.allocation,
        "outcome": str(design.declaration.outcome),
        "contrasts": [str(contrast) for contrast in design.contrasts],
        "sessions": [
            {
                "name": visit.name,
                "blocks": [label for label, _ in visit.protocol.stimulated_blocks.values()],
                "interval": str(visit.interval) if visit.interval else None,
            }
            for visit in design.visits
        ],
    }


def _print_design(facts: dict[str, Any]) -> None:
    from labctl.console.printing import say, show_table

    say(f"\nDesign: {', '.join(facts['conditions'])} ({facts['allocation']}).", "bold")
    rows = [(one["name"], ", ".join(one["blocks"]), one["interval"]) for one in facts["sessions"]]
    show_table(["Session", "Blocks", "Since the last"], rows)
    say(f"Outcome: {facts['outcome']}. Contrasts: {'; '.join(facts['contrasts'])}. It can be analysed.")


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
        f"  Worst case, if {worst['real_label']} is {worst['condition']}: {worst['real_blocks']} such block(s), "
        f"{clock_text(worst['real_seconds'])} at up to {worst['amplitude_ma_pp']:g} mApp; "
        f"{worst['rectified_charge_mc']:.3g} mC rectified in all."
    )
    if len({label for label, _ in protocol.stimulated_blocks.values()}) == 1 and worst["real_label"] != "mixed":
        say(f"  Every block is {worst['real_label']}: in this session each participant gets only one condition.")
    for row in result["dose"]:
        say(
            f"  A block of {row['condition']}: {row['text']}; up to {clock_text(row['seconds'])} "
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
        monitor = result.pop("monitor", None)
        say(f"Saved in {rig}: " + "; ".join(f"{key} {value}" for key, value in result.items()))
        if monitor:
            selftest = command_line("selftest", "--rig", rig)
            say(f"The monitor reads {monitor['per_ma']:g} for each mA. Now run: {selftest}")


def schema(kind: Annotated[Literal["protocol", "design", "rig"], typer.Argument()]) -> None:
    """Print a JSON Schema, with which an editor completes and checks a file."""
    from labctl.config.schema import json_schema

    common.print_json(json_schema(kind))
