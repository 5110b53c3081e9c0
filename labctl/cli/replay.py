"""``replay`` and ``report``."""

from pathlib import Path
from typing import Annotated

import typer

from labctl import progress
from labctl.cli import common


def replay(
    session: common.Session,
    verify: Annotated[bool, typer.Option("--verify", help="Check its files, and derive its results again.")] = False,
    speed: Annotated[float | None, typer.Option(help="Show it at this multiple of real time.")] = None,
    stream: Annotated[bool, typer.Option("--stream", help="Publish its streams over LSL, on this computer.")] = False,
    lan: Annotated[bool, typer.Option("--lan", help="With --stream: publish to the network.")] = False,
    headless: common.Headless = False,
    json: common.Json = False,
) -> None:
    """Show a recorded session again, or verify it."""
    from dataclasses import asdict

    from labctl.console.printing import say

    if not verify or speed is not None or stream:
        say("Opening the session.", "dim", stderr=True)
        from labctl.runner.playback import play

        play(session, speed=1.0 if speed is None else speed, stream=stream, lan=lan, headless=headless, terminal=True)
    if not verify:
        if json:
            common.print_json({"session": str(session), "played": True})
        return
    with progress.shown():
        from labctl.runner.verify import verify as derive_again

        result = derive_again(session)
    if json:
        common.print_json(asdict(result))
    elif result.identical:
        say(f"Identical: {result.trials} trials and {result.predictions} prediction(s).")
        say(f"Checked: {', '.join(result.checked)}.")
        if result.not_replayed:
            say(f"It cannot be replayed exactly, since {result.not_replayed}.")
    else:
        say(f"Different. {result.difference}", "red")
    raise typer.Exit(int(not result.identical))


def report(
    path: Annotated[Path, typer.Argument(metavar="SESSION|STUDY", help="A session's folder, or a whole study's.")],
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Rebuild the tables and the report of a session, or of all in a study."""
    from labctl.archive.sessions import RecordedSession
    from labctl.archive.summary import summarise
    from labctl.runner.launch import rebuild
    from labctl.store.study import Study

    if Study(path).exists:
        _report_all(path, jobs, json)
        return
    rebuild(recorded := RecordedSession.open(path))
    (common.print_json if json else common.print_summary)(summarise(recorded))


def _report_all(folder: Path, jobs: int | None, json: bool) -> None:
    from labctl.console.printing import say
    from labctl.store.study import Study
    from labctl.study.reports import rebuild_all

    problems = rebuild_all(Study(folder), common.workers(jobs, None))
    left_out = {session: problem for session, problem in problems.items() if problem}
    rebuilt = [session for session in problems if session not in left_out]
    if json:
        common.print_json({"sessions": rebuilt, "left_out": left_out})
    else:
        common.print_left_out(left_out)
        say(f"Rebuilt the tables and reports of {len(rebuilt)} session(s).")
