"""Commands on a study as a whole."""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli import common, files
from labctl.errors import InputError


def init(
    study: common.StudyFolder,
    strata: Annotated[
        str, typer.Option(metavar="A,B", help="Balance the allocation within each of these groups.")
    ] = "",
    search: Annotated[bool, typer.Option(help="Look for LSL streams and serial ports, to start the rig from.")] = True,
    json: common.Json = False,
) -> None:
    """Start a study: a concealed allocation, and protocols and a rig to edit."""
    from labctl.config.base import split_names
    from labctl.console.printing import say
    from labctl.study import create

    found = create.find_devices() if search else create.Findings()
    create.init(study, strata=split_names(strata), found=found)
    if json:
        common.print_json({"study": str(study), "streams": found.streams, "ports": found.ports})
        return
    for kind, things in (("stream", found.streams), ("port", found.ports)):
        for name, details in things:
            say(f"Found {kind} {name} ({details})")
    say(f"Made {study}. Edit rig.yaml and protocols/ there, and leave sealed/ closed. Then, in that folder:")
    say("  labctl calibrate\n  labctl check day2 --rig rig.yaml\n  labctl run day1 --participant P01 --rig rig.yaml")


def simulate(
    study: common.StudyFolder,
    participants: Annotated[int, typer.Option(min=1, max=1000, help="How many.")] = 41,
    small: Annotated[
        bool, typer.Option("--small", help="32 channels and short sessions: 0.13 GB each, not 2.9.")
    ] = False,
    protocols: Annotated[
        list[str] | None, typer.Option("--protocol", help="Run these in place of the two days.")
    ] = None,
    seed: common.Seed = None,
    plant: Annotated[list[str] | None, typer.Option(help="A causal link: beta-cause or beta-mediator.")] = None,
    reports: Annotated[bool, typer.Option("--reports", help="Also write each session's report.")] = False,
    jobs: common.Jobs = None,
    dask: common.Dask = None,
    json: common.Json = False,
) -> None:
    """Simulate a whole cohort, with the truth kept beside it."""
    from labctl.console.printing import say
    from labctl.study import simulate as cohort

    truth = cohort.simulate(
        study,
        participants,
        protocols=protocols or (cohort.SMALL if small else cohort.FULL),
        channels=32 if small else 128,
        seed=seed,
        reports=reports,
        planted=plant or (),
        workers=common.workers(jobs, dask),
    )
    if json:
        common.print_json({"study": str(study), "truth": truth})
    else:
        responders = sum(row["responder"] for row in truth)
        say(f"Simulated {len(truth)} participants, {responders} of them responders. See {study / 'truth.tsv'}.")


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
    """Report on a study's quality and, after unblinding, its results."""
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
    common.print_left_out({row["participant"]: row["reason"] for row in found["participants"] if row["reason"]})
    if group := found.get("group"):
        say(
            f"{group['n']} analysed: {group['faster']} faster and {group['slower']} slower under real stimulation, "
            f"where chance gives {group['by_chance']:.1f} in all. "
            f"Mean effect size {group['mean']:.2f} (p {group['p_value']:.3f})."
        )
        if found["drift"] and not found["drift"]["pairs"]:
            say("There are too few unstimulated blocks to show this study's drift, so a public figure stands in.")
        say("\n".join(f"Found: {one}" for one in found["findings"]) or "Found: nothing beyond chance.", "bold")
    else:
        say("Quality only: results need at least three complete participants, and 'labctl unblind'.")
    if (check := found.get("validation")) and check["n"]:
        say(f"Accuracy: {check['accuracy']:.0%} of {check['n']}. The larger class: {check['majority']:.0%}.")
    say(f"Report: {found['report']}")


def export(
    study: common.StudyFolder,
    bids: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the data set.")],
    jobs: common.Jobs = None,
    dask: common.Dask = None,
    json: common.Json = False,
) -> None:
    """Export a study as EEG-BIDS and Motion-BIDS."""
    from labctl.console.printing import say
    from labctl.study.bids import export_bids

    result = export_bids(study, bids, workers=common.workers(jobs, dask))
    if json:
        common.print_json(result)
    else:
        common.print_left_out(result["left_out"])
        say(f"Exported {len(result['sessions'])} sessions to {bids}.")
