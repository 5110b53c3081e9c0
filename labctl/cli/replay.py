"""``replay`` and ``report``."""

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


def report(session: common.Session, json: common.Json = False) -> None:
    """Rebuild a session's tables and report from its journal."""
    from labctl.archive.sessions import RecordedSession
    from labctl.archive.summary import summarise
    from labctl.runner.launch import rebuild

    rebuild(recorded := RecordedSession.open(session))
    (common.print_json if json else common.print_summary)(summarise(recorded))
