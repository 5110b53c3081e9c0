"""Sessions go from Linux to Windows, and back. `tests/wine/run-tests` does the part of Linux."""

import os
from pathlib import Path

from helpers import cli_json

LEVELS = ["integrity", "results", "exact replay"]


def test_the_demo_runs_and_the_sessions_of_both_systems_replay_exactly(tmp_path):
    exchange = Path(os.environ.get("LABCTL_EXCHANGE", tmp_path))
    assert cli_json("demo", "--fast", "--study", exchange / "windows")["outcome"] == "completed"
    for session in exchange.glob("*/sub-demo1/ses-demo"):
        verified = cli_json("replay", session, "--verify")
        assert (verified["identical"], verified["checked"]) == (True, LEVELS), session
