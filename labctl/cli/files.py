"""``inspect`` and ``features``: commands on recordings from anywhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labctl.cli import common
from labctl.errors import InputError

if TYPE_CHECKING:
    from labctl.config.rig import Amplifier

Recording = Annotated[Path, typer.Argument(help="XDF, BrainVision, EDF, BDF, EEGLAB or FIF.")]
Start = Annotated[float, typer.Option(help="Seconds from the first EEG sample.")]
Stop = Annotated[float | None, typer.Option(help="Likewise; by default the end.")]
Mains = Annotated[
    float | None, typer.Option(min=45, max=65, help="In Hz. By default the file's, or else both 50 and 60.")
]
KeepMains = Annotated[bool, typer.Option("--keep-mains", help="Keep the bins at mains harmonics.")]
Stream = Annotated[str | None, typer.Option(help="Of an XDF file: the EEG stream's number, name or source ID.")]
Unit = Annotated[str | None, typer.Option(help="The unit of the file's numbers, if it states none or a wrong one.")]
Labels = Annotated[str, typer.Option(metavar="A,B", help="Names for all of the file's channels, in order.")]
Exclude = Annotated[str, typer.Option(metavar="A,B", help="Channels to leave out.")]


def source(stream: str | None, unit: str | None, labels: str, exclude: str = "") -> Amplifier:
    from labctl.config.base import split_names
    from labctl.config.quantities import POTENTIAL
    from labctl.config.rig import Amplifier, unit_size

    if unit and not unit_size(unit, POTENTIAL):
        raise InputError("The unit must be more than zero.")
    return Amplifier(name=stream, unit=unit, labels=split_names(labels), exclude=split_names(exclude))


def stand_in(eeg_from: Path | None, stream: str | None, unit: str | None, labels: str, exclude: str) -> dict[str, Any]:
    """Return what a simulation needs to know of a recording that stands in for its amplifier."""
    if not eeg_from:
        if stream or unit or labels or exclude:
            raise InputError("--stream, --unit, --labels and --exclude describe the recording of --eeg-from.")
        return {}
    from labctl.study.blinding import refuse_blinded_eeg

    refuse_blinded_eeg(eeg_from, 0, None, instead="Choose another recording")  # the console would show all of it
    return {"eeg_from": str(eeg_from.resolve()), "eeg_source": source(stream, unit, labels, exclude)}


def channel_names(text: str) -> tuple[str, ...]:
    from labctl.config.base import split_names

    if not (names := split_names(text)):
        raise InputError("Name at least one channel, such as --channels C3,C4.")
    return tuple(dict.fromkeys(names))


def hertz(band: str) -> tuple[float, float]:
    from labctl.config.quantities import FREQUENCY

    return FREQUENCY.parse_range(band if band.lower().endswith("hz") else f"{band} Hz")


def inspect(file: Recording, json: common.Json = False) -> None:
    """List the streams in a recording."""
    from labctl.streams import recordings

    result = recordings.inspect(file)
    if json:
        common.print_json(result)
        return
    from labctl.console.printing import say, show_table

    rows = [
        (
            *(stream[key] for key in ("number", "name", "type", "channels")),
            f"{stream['rate']:g} Hz" if stream["rate"] else "irregular",
            f"{stream['samples']:,}",
        )
        for stream in result["streams"]
    ]
    show_table(["", "Stream", "Type", "Channels", "Rate", "Samples"], rows)
    if result["unreadable_bytes"]:
        say(f"{result['unreadable_bytes']:,} bytes are torn or damaged, and were left out.", "yellow")


def features(
    file: Recording,
    band: Annotated[str, typer.Option(metavar="LO-HI", help="In Hz.")] = "90-160",
    channels: Annotated[str, typer.Option(metavar="A,B")] = "CCP3h,CCP4h,Pz",
    start: Start = 0.0,
    stop: Stop = None,
    mains: Mains = None,
    keep_mains: KeepMains = False,
    stream: Stream = None,
    unit: Unit = None,
    labels: Labels = "",
    exclude: Exclude = "",
    left_handed: common.LeftHanded = False,
    json: common.Json = False,
) -> None:
    """Compute log band power relative to total power, as a live session does."""
    from labctl.console.printing import say
    from labctl.predictor.offline import file_features
    from labctl.predictor.spec import FeatureSpec
    from labctl.study.blinding import refuse_blinded_eeg

    spec = FeatureSpec(band=hertz(band), channels=channel_names(channels), keep_mains=keep_mains)
    refuse_blinded_eeg(file, start, stop)
    settings = source(stream, unit, labels, exclude)
    result = file_features(file, spec, start=start, stop=stop, mains=mains, source=settings, left_handed=left_handed)
    if len(result.log_power) < len(spec.channels):
        raise InputError(f"{file} gives no band power. {' '.join(result.problems)}")
    if json:
        common.print_json(result.model_dump(exclude={"spectrum", "topography"}))
        return
    measured = spec.model_copy(update={"channels": tuple(result.log_power)})
    say(f"Log relative power, {measured}, over {result.used_seconds:.1f} of {result.seconds:.1f} s:")
    for name, power in result.log_power.items():
        say(f"  {name}\t{power:.4f}")
    for remark in result.remarks():
        say(remark)
    if result.bad_channels:
        say(f"Channels to check: {result.list_bad_channels()}.")
    for problem in result.problems:
        say(f"Not fit for a prediction: {problem}", "yellow")
