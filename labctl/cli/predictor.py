"""``ica``, ``train`` and ``predict``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labctl.cli import common, files
from labctl.errors import InputError

if TYPE_CHECKING:
    from labctl.predictor.model import Model
    from labctl.predictor.unmixing import Unmixing


def ica(
    path: Annotated[Path, typer.Argument(metavar="STUDY|FILE", help="A study, or any recording.")],
    participant: Annotated[str | None, typer.Option(metavar="ID", help="Only this one.")] = None,
    keep: Annotated[str, typer.Option(metavar="N,N", help="On review: keep these components.")] = "",
    drop: Annotated[str, typer.Option(metavar="N,N", help="On review: remove these.")] = "",
    exclude: Annotated[str, typer.Option(metavar="A,B", help="Channels to leave out of the fit.")] = "",
    components: Annotated[int, typer.Option(min=2, max=256, help="At most this many.")] = 64,
    refit: Annotated[bool, typer.Option("--refit", help="Replace stored components, and their review.")] = False,
    out: Annotated[Path | None, typer.Option(help="For a FILE: where to store them. By default nowhere.")] = None,
    start: files.Start = 0.0,
    stop: files.Stop = None,
    stream: files.Stream = None,
    unit: files.Unit = None,
    labels: files.Labels = "",
    jobs: common.Jobs = None,
    dask: common.Dask = None,
    json: common.Json = False,
) -> None:
    """Fit SOBI components to first-day rests, and propose which are cortical."""
    from labctl.config.base import split_names
    from labctl.store.study import Study
    from labctl.streams.recordings import open_eeg
    from labctl.study import components as work
    from labctl.study.blinding import refuse_blinded_eeg

    if not all(number.isdecimal() for number in split_names(f"{keep},{drop}")):
        raise InputError("--keep and --drop take component numbers, such as 0,3,12.")
    study, without = Study(path), split_names(exclude)
    if out and path.is_dir():
        raise InputError("--out works only on a file. A study's components go into each participant's folder.")
    if participant and not path.is_dir():
        raise InputError(f"--participant needs a study's folder, and {path} is none. For a file, use --out.")
    stored = study.unmixing_path(participant) if participant else out
    results: dict[str, Any]
    if keep or drop:
        if stored is None:
            raise InputError("A review needs --participant, or for a file --out.")
        kept, dropped = ([int(number) for number in split_names(text)] for text in (keep, drop))
        title = f"participant {participant}" if participant else path.name
        results = {participant or path.name: work.review(stored, title, keep=kept, drop=dropped)}
    elif path.is_dir():
        if start or stop or stream or unit or labels:
            raise InputError("--start, --stop, --stream, --unit and --labels work only on a file.")
        ids = study.select([participant] if participant else [])
        workers = common.workers(jobs, dask)
        results = work.fit_study(study, ids, workers, exclude=without, n_components=components, refit=refit)
    else:
        if out and not refit:
            common.refuse_overwrite(out)
        if out and not out.exists():
            common.refuse_overwrite(out.with_suffix(".html"))
        refuse_blinded_eeg(path, start, stop)
        file = open_eeg(path, files.source(stream, unit, labels))
        results = {path.name: work.fit_file(file, exclude=without, n_components=components, start=start, stop=stop)}
        if out:
            work.store(results[path.name], out, path.name)

    fitted = {name: result for name, result in results.items() if not isinstance(result, str)}
    left_out = {name: result for name, result in results.items() if isinstance(result, str)}
    if json:
        shown = {"keep", "proposed", "reason"}
        listed = {name: [one.model_dump(include=shown) for one in result.components] for name, result in fitted.items()}
        common.print_json({"components": listed, "left_out": left_out})
    else:
        for name, result in fitted.items():
            _print_components(name, result, study.unmixing_path(name) if path.is_dir() else out, each=len(results) == 1)
        common.print_left_out(left_out)
    raise typer.Exit(0 if fitted else 2)


def _print_components(name: str, unmixing: Unmixing, stored: Path | None, *, each: bool) -> None:
    from labctl.console.printing import say, show_table

    if each:
        rows = [(number, "yes" if one.keep else "no", one.reason) for number, one in enumerate(unmixing.components)]
        show_table(["", "Kept", "Why"], rows)
    review = f" Review them in {stored.with_suffix('.html')}" if stored else ""
    say(f"{name}: {len(unmixing.kept)} of {len(unmixing.components)} kept.{review}")


def train(
    source: Annotated[Path, typer.Argument(metavar="STUDY|TABLE", help="A study, or a table of recording, responder.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    participants: Annotated[str, typer.Option(metavar="A,B", help="Of a study, only these.")] = "",
    channels: Annotated[str, typer.Option(metavar="A,B")] = "CCP3h,CCP4h,Pz",
    band: Annotated[
        str | None, typer.Option(metavar="LO-HI", help="Fix the band, in place of searching eight.")
    ] = None,
    rest: Annotated[str | None, typer.Option(help="Fix the rest, by name.")] = None,
    contrast: Annotated[
        str | None, typer.Option(metavar="'A - B'", help="The response to predict. By default the study's first.")
    ] = None,
    ica: Annotated[
        bool | None, typer.Option(help="Clean with stored components. By default, if there are any.")
    ] = None,
    keep_mains: files.KeepMains = False,
    thesis: common.Thesis = False,
    mains: files.Mains = None,
    stream: files.Stream = None,
    unit: files.Unit = None,
    labels: files.Labels = "",
    exclude: files.Exclude = "",
    jobs: common.Jobs = None,
    dask: common.Dask = None,
    json: common.Json = False,
) -> None:
    """Train the response predictor."""
    common.refuse_overwrite(out)
    from labctl.config.base import split_names
    from labctl.io.files import write_durably
    from labctl.study import train as training

    choices = training.Choices(
        channels=files.channel_names(channels),
        band=files.hertz(band) if band else None,
        rest=rest,
        keep_mains=keep_mains,
        thesis=thesis,
    )
    workers = common.workers(jobs, dask)
    if source.is_dir() and (stream or unit or labels or exclude or mains):
        raise InputError("--stream, --unit, --labels, --exclude and --mains work only on a table of recordings.")
    if source.is_dir():
        only = split_names(participants)
        model = training.train_on_study(source, choices, only=only, ica=ica, contrast=contrast, workers=workers)
    elif ica or participants or contrast:
        raise InputError("--ica, --participants and --contrast work only on a study.")
    else:
        model = training.train_on_table(
            source, choices, source=files.source(stream, unit, labels, exclude), mains=mains, workers=workers
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_durably(out, model.model_dump_json(indent=2).encode() + b"\n")
    if json:
        facts: dict[str, Any] = {
            "model": str(out),
            "features": model.features.model_dump(),
            "simulated": model.simulated,
        }
        facts["may_gate"] = not model.unproven()
        common.print_json(facts | model.training | {"thesis": training.THESIS})
    else:
        _print_training(model, training.THESIS, out)


def _print_training(model: Model, thesis: dict[str, Any], out: Path) -> None:
    from labctl.console.printing import say, show_table

    facts = model.training
    cells = {
        (tuple(cell["band"]), cell["rest"]): f"{cell['accuracy']:.0%} (p {cell['p_value']:.3f})"
        for cell in facts["grid"]
    }
    bands = dict.fromkeys(band for band, _ in cells)
    rests = dict.fromkeys(rest for _, rest in cells)
    who = f"{facts['participants']} participants, {facts['responders']} of them responders"
    if "responder_means" in facts:
        say(f"A responder is {facts['responder_means']}.")
    say(f"Each setting's leave-one-out accuracy, with no allowance for trying many, for {who}:")
    show_table(
        ["Band", *rests], [[f"{band[0]:g}-{band[1]:g} Hz", *(cells[band, rest] for rest in rests)] for band in bands]
    )
    chosen = f"Chosen: power at {model.features}, relative to total power, in '{facts['rest']}'."
    if len(cells) > 1 and facts["method"] == "default":
        chosen += " It sets the groups furthest apart, which need not make it the most accurate above."
    say(chosen, "bold")
    tested = "Report this: nested accuracy, max-statistic p", facts["nested_accuracy"], facts["max_statistic_p"]
    naive = "The best cell above, as the thesis counts; it flatters", facts["accuracy"], facts["p_value"]
    rows = [(title, f"{accuracy:.0%}", f"{p_value:.3f}") for title, accuracy, p_value in (tested, naive)]
    rows.insert(1, ("Always guessing the larger class", f"{facts['majority']:.0%}", ""))
    show_table(["", "Accuracy", "p"], rows)
    say(f"The thesis's best cell had {thesis['accuracy']:.0%}, on {thesis['participants']} people of its own.", "dim")
    say(
        f"At the chosen setting, relative power gives {facts['relative_accuracy']:.0%}, the band's absolute power "
        f"{facts['absolute_accuracy']:.0%}, and the total power that it is divided by "
        f"{facts['total_power_accuracy']:.0%}."
    )
    if doubt := model.unproven():
        say(f"{doubt} A protocol may observe with it, but not gate or wait.", "bold")
    else:
        say("The model passed its max-statistic test, so a protocol may gate or wait with it.", "bold")
        if facts["total_power_accuracy"] > facts["absolute_accuracy"]:
            say(
                "Total power tells the groups apart better than the band does. Do not report this as the band's effect."
            )
    for band, reason in facts["bands_left_out"].items():
        say(f"Not searched, {band}: {reason}")
    common.print_left_out(facts["left_out"])
    say(f"Wrote {out}." + " It was trained on simulated data, so a real rig refuses it." * model.simulated)


def predict(
    file: files.Recording,
    model: Annotated[Path, typer.Option(help="From 'labctl train'.")],
    start: files.Start = 0.0,
    stop: files.Stop = None,
    ica: Annotated[Path | None, typer.Option(help="The participant's components, if the model needs them.")] = None,
    left_handed: common.LeftHanded = False,
    mains: files.Mains = None,
    stream: files.Stream = None,
    unit: files.Unit = None,
    labels: files.Labels = "",
    exclude: files.Exclude = "",
    json: common.Json = False,
) -> None:
    """Predict from a recorded rest whether its participant will respond."""
    from labctl.console.printing import say
    from labctl.predictor.model import Model
    from labctl.study.predict import predict_file

    result = predict_file(
        file,
        Model.load(model),
        start=start,
        stop=stop,
        ica=ica,
        left_handed=left_handed,
        mains=mains,
        source=files.source(stream, unit, labels, exclude),
    )
    if json:
        common.print_json(result.model_dump())
    else:
        say(f"Prediction: {result}")
