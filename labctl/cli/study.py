"""Commands on a study as a whole."""

from pathlib import Path
from typing import Annotated, Any

import typer

from labctl.cli import common, files
from labctl.errors import InputError

DesignOption = Annotated[
    str | None,
    typer.Option("--design", metavar="NAME|FILE", help="three-way, two-days, parallel, alpha-rest, thesis, or a file."),
]


def init(
    study: common.StudyFolder,
    design: DesignOption = None,
    strata: Annotated[
        str, typer.Option(metavar="A,B", help="Balance the allocation within each of these groups.")
    ] = "",
    search: Annotated[bool, typer.Option(help="Look for LSL streams and serial ports, to start the rig from.")] = True,
    json: common.Json = False,
) -> None:
    """Start a study: a concealed allocation, and protocols and a rig to edit."""
    from labctl.config.base import split_names
    from labctl.config.bundled import find_design
    from labctl.config.design import Design
    from labctl.console.printing import say
    from labctl.study import create

    path = find_design(design) if design else None
    found = create.find_devices() if search else create.Findings()
    create.init(study, strata=split_names(strata), found=found, design=path)
    if json:
        common.print_json({"study": str(study), "streams": found.streams, "ports": found.ports})
        return
    for kind, things in (("stream", found.streams), ("port", found.ports)):
        for name, details in things:
            say(f"Found {kind} {name} ({details})")
    to_edit = "design.yaml, rig.yaml" if path else "rig.yaml"
    checked, first = ("design.yaml", Design.load(path).visits[0].in_file) if path else ("day2", "day1")
    say(f"Made {study}. Edit {to_edit} and protocols/ there, and leave sealed/ closed. Then, in that folder:")
    say(f"  labctl calibrate\n  labctl check {checked} --rig rig.yaml")
    say(f"  labctl run {first} --participant P01 --rig rig.yaml")


def simulate(
    study: common.StudyFolder,
    design: DesignOption = None,
    effect: Annotated[
        float | None,
        typer.Option(help="With a design: the share by which its first contrast's condition raises the outcome (0.1)."),
    ] = None,
    participants: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many. By default 41, or with a design 24.")
    ] = None,
    small: Annotated[
        bool, typer.Option("--small", help="32 channels and short sessions: 0.13 GB each, not 2.9.")
    ] = False,
    protocols: Annotated[
        list[str] | None, typer.Option("--protocol", help="Run these in place of the two days.")
    ] = None,
    seed: common.Seed = None,
    plant: Annotated[
        list[str] | None, typer.Option(help="A causal link: beta-cause or beta-mediator. With a design: responders.")
    ] = None,
    reports: Annotated[bool, typer.Option("--reports", help="Also write each session's report.")] = False,
    jobs: common.Jobs = None,
    dask: common.Dask = None,
    json: common.Json = False,
) -> None:
    """Simulate a whole cohort, with the truth kept beside it."""
    from labctl.config.bundled import find_design
    from labctl.console.printing import say
    from labctl.study import simulate as cohort

    if design is None and not protocols and (study / "design.yaml").exists():
        design = str(study)
    shared: dict[str, Any] = {"seed": seed, "reports": reports, "planted": plant or ()}
    shared["workers"] = common.workers(jobs, dask)
    if design and protocols:
        raise InputError("Give either --design or --protocol.")
    if design:
        effect = 0.1 if effect is None else effect
        path = find_design(design)
        truth = cohort.simulate_design(study, path, participants or 24, effect=effect, small=small, **shared)
        planted = f"with an effect of {effect:+.0%}" + " in the responders" * bool(plant)
    elif effect is not None:
        raise InputError("--effect goes with --design.")
    else:
        days = protocols or (cohort.SMALL if small else cohort.FULL)
        truth = cohort.simulate(study, participants or 41, protocols=days, channels=32 if small else 128, **shared)
        planted = f"{sum(row['responder'] for row in truth)} of them responders"
    if json:
        common.print_json({"study": str(study), "truth": truth})
    else:
        say(f"Simulated {len(truth)} participants, {planted}. See {study / 'truth.tsv'}.")


def analyze(
    study: common.StudyFolder,
    model: Annotated[Path | None, typer.Option(help="A frozen model to validate.")] = None,
    saline: Annotated[Path | None, typer.Option(help="A recording of the electrodes in saline.")] = None,
    stream: files.Stream = None,
    unit: files.Unit = None,
    labels: files.Labels = "",
    out: Annotated[Path | None, typer.Option(help="The folder to write. By default STUDY/analysis.")] = None,
    thesis: common.Thesis = False,
    jobs: common.Jobs = None,
    dask: common.Dask = None,
    json: common.Json = False,
) -> None:
    """Report on a study's adverse events and quality and, after unblinding, its results."""
    from labctl.console.printing import say
    from labctl.predictor.model import Model
    from labctl.study.analyze import analyze as work

    if not saline and (stream or unit or labels):
        raise InputError("--stream, --unit and --labels describe the recording of --saline.")
    found = work(
        study,
        model=Model.load(model) if model else None,
        saline=saline,
        saline_source=files.source(stream, unit, labels),
        out=out,
        workers=common.workers(jobs, dask),
        thesis=thesis,
    )
    if json:
        common.print_json(found)
        return
    _print_incidents(found["incidents"])
    _print_flow(found["participants"])
    for departure in found["departures"]:
        say(departure, "yellow")
    if found["contrasts"]:
        _print_contrasts(found["contrasts"], found["outcome"], "")
    if "sealed_contrasts" in found:
        _print_contrasts(found["sealed_contrasts"], found["sealed_outcome"], ", as it was sealed")
    if group := found.get("group"):
        low, high = group["interval"]
        say(
            f"{group['n']} analysed: {group['faster']} faster and {group['slower']} slower under real stimulation, "
            f"where chance gives {group['by_chance']:.1f} in all. "
            f"Mean effect size {group['mean']:.2f} (95 % interval {low:.2f} to {high:.2f}; p {group['p_value']:.3f})."
        )
        if found["contrasts"] and not found["by_contrasts"]:
            say("This is the study's planned test. The contrast above only gives the effect's size.")
        if found["drift"] and not found["drift"]["pairs"]:
            say("There are too few unstimulated blocks to show this study's drift, so a public figure stands in.")
    if "findings" in found:
        say("\n".join(f"Found: {one}" for one in found["findings"]) or "Found: nothing beyond chance.", "bold")
    else:
        say(f"Safety and quality only. {found['why_no_results']}")
    if (check := found.get("validation")) and check["n"]:
        say(f"Accuracy: {check['accuracy']:.0%} of {check['n']}. The larger class: {check['majority']:.0%}.")
    say(f"Report: {found['report']}")


def _print_incidents(rows: list[dict[str, Any]]) -> None:
    from labctl.console.printing import say

    adverse = [row for row in rows if row["kind"] == "adverse event"]
    for row in adverse:
        say(f"Adverse event, {row['participant']} in {row['session']}: {row['text']}", "red")
    if not adverse:
        say("No adverse event was recorded.")
    if others := len(rows) - len(adverse):
        say(f"The report also lists {others} note(s), stop(s), alarm(s) or withdrawal(s). Read them for any event.")


def _print_flow(rows: list[dict[str, Any]]) -> None:
    from labctl.console.printing import say

    if awaiting := [row["participant"] for row in rows if row["status"] == "awaiting"]:
        say(f"Awaiting a session: {', '.join(awaiting)}.")
    for row in (row for row in rows if row["reason"] and row["status"] != "awaiting"):
        who = row["participant"] if row["status"] == "left out" else f"{row['participant']}, in part"
        common.print_left_out({who: row["reason"]})


def _print_contrasts(rows: list[dict[str, Any]], outcome: dict[str, str], when: str) -> None:
    from labctl.console.printing import say, show_table

    def cells(row: dict[str, Any]) -> list[object]:
        if row["reason"]:
            return [row["name"], "", row["reason"]]
        p_values = [f"{row[key]:.2g}" for key in ("p_value", "p_holm", "p_randomisation")]
        return [row["name"], row["n"], f"{row['estimate']:.3g}", f"{row['low']:.3g} to {row['high']:.3g}", *p_values]

    say(f"Outcome{when}: {outcome['name']}" + f", in {outcome['unit']}" * bool(outcome["unit"]), "bold")
    show_table(["Contrast", "n", "Estimate", "95 % interval", "p", "Holm", "Randomised"], map(cells, rows))


def export(
    study: common.StudyFolder,
    bids: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the data set.")],
    share: Annotated[
        bool, typer.Option("--share", help="Leave out dates, and all text that was typed or sent.")
    ] = False,
    rig: Annotated[
        Path | None, typer.Option(help="Describes the amplifier, where a session's own rig does not.")
    ] = None,
    jobs: common.Jobs = None,
    dask: common.Dask = None,
    json: common.Json = False,
) -> None:
    """Export a study as EEG-BIDS and Motion-BIDS."""
    from labctl.console.printing import say
    from labctl.study.bids import export_bids

    result = export_bids(study, bids, workers=common.workers(jobs, dask), for_sharing=share, rig=rig)
    if json:
        common.print_json(result)
    else:
        common.print_left_out(result["left_out"])
        say(f"Exported {len(result['sessions'])} sessions to {bids}.")
        if share:
            say("It has no dates and no free text. The participants' IDs, and the names of streams, are as they were.")
