"""``selftest``."""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli import common
from labctl.errors import InputError, command_line


def selftest(
    protocol: Annotated[
        str | None, typer.Argument(help="The protocol whose conditions to play. By default a test tone.")
    ] = None,
    rig: Annotated[Path, typer.Option(help="The rig file, to which the result is added.")] = Path("rig.yaml"),
    study: Annotated[Path, typer.Option(help="The study whose protocols and design count.")] = Path(),
    json: common.Json = False,
) -> None:
    """Measure the current, its stops and its delay on a dummy load, and write a dated report."""
    from labctl.config.loading import top_keys
    from labctl.console.printing import say, show_table
    from labctl.runner.experiment import Experiment
    from labctl.runner.selftest import live

    if protocol and Path(protocol).is_file() and "mains" in top_keys(Path(protocol)):
        raise InputError(f"{protocol} is a rig, not a protocol. Write: {command_line('selftest', '--rig', protocol)}")
    played = Experiment.find(protocol, study).protocol if protocol else None
    ask = common.asker("The self-test needs answers from the terminal. Nothing was saved.")
    summary, results = live.selftest(rig, played, ask, lambda text: say(text, "dim", stderr=True), listen=True)
    report = rig.with_name(summary.report)
    if json:
        figures = {"passed": results.passed, "delay_s": results.delay, "jitter_s": results.jitter}
        common.print_json(figures | {"report": str(report), "measurements": results.lines})
    else:
        words = {True: "ok", False: "FAILED", None: "not tried"}
        rows = [(line.trial, line.what, line.wanted, line.measured, words[line.passed]) for line in results.lines]
        show_table(["Played", "Measure", "Wanted", "Measured", ""], rows)
        verdict = "passed." if results.passed else "FAILED, and does not stimulate until it has passed."
        say(f"The rig {verdict} Report: {report}", "green" if results.passed else "red")
    raise typer.Exit(int(not results.passed))
