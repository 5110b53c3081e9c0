"""The ``labctl`` command. Each module holds thin commands that import what they need when they run."""

import os
import sys
from typing import Annotated

import typer

from labctl.cli import (
    books,
    causal,
    check,
    common,
    files,
    kinematics,
    phase,
    power,
    predictor,
    replay,
    run,
    selftest,
    sim,
    study,
    view,
)
from labctl.errors import LabctlError

app = typer.Typer(
    help="Run EEG/tACS reaching experiments from a protocol file. Start with: labctl demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_TALKATIVE = (
    run.demo,
    run.run,
    run.resume,
    check.calibrate,
    selftest.selftest,
    view.view,
    sim.sim,
    replay.replay,
    books.unblind,
    books.withdraw,
)
for command in (
    run.demo,
    study.init,
    check.check,
    power.power,
    check.calibrate,
    selftest.selftest,
    view.view,
    run.run,
    run.resume,
    books.status,
    books.repair,
    books.rename,
    books.prefer,
    books.correct,
    books.withdraw,
    sim.sim,
    replay.replay,
    replay.report,
    files.inspect,
    files.features,
    phase.phase,
    kinematics.kinematics,
    study.simulate,
    predictor.ica,
    books.unblind,
    predictor.train,
    predictor.predict,
    study.analyze,
    study.export,
    check.schema,
):
    app.command()(command if command in _TALKATIVE else common.with_progress(command))
app.add_typer(causal.app, name="causal")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"labctl {version('labctl')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print labctl's version.")
    ] = False,
) -> None:
    """Those that go with no command."""


def main() -> None:
    """Exit with 0 when done, 2 for bad input, and 1 otherwise."""
    for stream in (sys.stdout, sys.stderr):
        # Into a file, Windows would write its own code page, which lacks such signs as ≥.
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        app(windows_expand_args=False)  # or a reason that holds %NAME% or * would be rewritten
    except LabctlError as error:
        _fail(str(error), error.exit_status)
    except PermissionError as error:
        held = " If a program such as Excel has it open, or a file in it, close that." if os.name == "nt" else ""
        _fail(f"{error.filename}: {error.strerror}.{held}", 2)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, FileExistsError) as error:
        _fail(f"{error.filename}: {error.strerror}.", 2)
    except OSError as error:
        _fail(str(error), 1)


def _fail(message: str, status: int) -> None:
    from labctl.console.printing import say

    say(message, "red", stderr=True)
    sys.exit(status)
