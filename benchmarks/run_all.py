"""Run every benchmark, one after another. Leave the computer alone meanwhile: it takes about five hours."""

import subprocess
import sys
from pathlib import Path

for name in (
    "acquisition",
    "prediction",
    "artefacts",
    "day",
    "first_epoch",
    "export",
    "safety",
    "trains",
    "phase",
    "locking",
    "monitor",
    "campaign",
    "books",
    "training",
    "cohorts",
    "nulls",
    "designs",
    "causes",
    "granger",
    "granger_speed",
    "windows",
    "commands",
):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
