"""``phase``: how well a recording's rhythm can be forecast."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.cli import common, files

if TYPE_CHECKING:
    from labctl.study.phase import PhaseResult


def phase(
    file: files.Recording,
    channel: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where the rhythm is. By default POz, or else Pz or Oz.")
    ] = None,
    around: Annotated[str, typer.Option(metavar="A,B", help="Subtract the mean of these channels: a Laplacian.")] = "",
    band: Annotated[str, typer.Option(metavar="LO-HI", help="Where to look for the rhythm's peak, in Hz.")] = "8-13",
    train: Annotated[str, typer.Option(metavar="SECONDS", help="How much of the beginning to learn from.")] = "60",
    horizon: Annotated[str, typer.Option(metavar="TIME", help="How far ahead to forecast, up to 150 ms.")] = "20ms",
    out: Annotated[Path | None, typer.Option(help="Write each later sample's forecast into this table.")] = None,
    start: files.Start = 0.0,
    stop: files.Stop = None,
    mains: files.Mains = None,
    stream: Annotated[
        str | None, typer.Option(help="Of an XDF file: a stream's number, name or source ID. It need not be EEG.")
    ] = None,
    unit: files.Unit = None,
    labels: files.Labels = "",
    exclude: files.Exclude = "",
    json: common.Json = False,
) -> None:
    """Forecast a rhythm's phase as a closed loop would, and say how well that went."""
    from labctl.config.base import split_names
    from labctl.config.quantities import LAG
    from labctl.study.phase import estimate_phase

    # A bare horizon could be meant in seconds or in milliseconds, so only zero goes without its unit.
    ahead = 0.0 if horizon == "0" else LAG.parse(horizon)
    result = estimate_phase(
        file,
        channel=channel,
        around=split_names(around),
        band=files.hertz(band),
        train=LAG.parse(f"{train} s" if train[-1:].isdigit() else train),
        horizon=ahead,
        start=start,
        stop=stop,
        mains=mains,
        source=files.source(stream, unit, labels, exclude),
        out=out,
    )
    if not json:
        _print(result, ahead, out)
        return
    common.print_json(
        {
            "channel": result.channel,
            "around": result.around,
            "peak_hz": result.model.hz,
            "height_db": result.model.height_db,
            "horizon_s": ahead,
            "samples": len(result.table),
            **result.accuracy._asdict(),
            "clean_share": result.clean_share,
            "looks_filtered": result.looks_filtered,
            "notes": result.notes,
            "out": out,
        }
    )


def _print(result: PhaseResult, horizon: float, out: Path | None) -> None:
    from labctl.console.printing import say

    model, accuracy = result.model, result.accuracy
    where = result.channel + (f" less the mean of {', '.join(result.around)}" if result.around else "")
    say(f"Rhythm at {where}: {model.hz:.2f} Hz, {model.height_db:.1f} dB over the background.")
    say(f"Forecasts {horizon * 1000:g} ms ahead for {len(result.table):,} samples, {result.clean_share:.1%} clean.")
    if math.isnan(accuracy.error_deg):
        say("None can be scored, since the true phase needs half a second of signal on either side.", "yellow")
    else:
        say("Mean error, where guessing gives 90°:")
        say(f"  all samples             {accuracy.error_deg:5.1f}°")
        say(f"  most confident quarter  {accuracy.confident_error_deg:5.1f}°")
        say(f"Bias: {accuracy.bias_deg:+.1f}°")
    if result.looks_filtered:
        advice = "That leaks the future into the past, so expect errors a few degrees larger in a live session."
        say(f"The file looks filtered offline. {advice}", "yellow")
    for note in result.notes:
        say(note, "yellow")
    if out:
        say(f"Table: {out}")
