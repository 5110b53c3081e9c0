"""Every command as a whole process, on an input of the usual size and on one ten times that. It needs 35 GB of disk.

python benchmarks/commands.py [sessions | studies | tables]

Each line gives seconds and peak memory, and how long the command was silent at its start.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dynamics
import graphs
from common import LABCTL, ROOT, report

MODEL = shlex.quote(str(ROOT / "protocols/demo-model.json"))
SESSION_CALLS = "summary()", "trials()", "stream('tracker')", "to_mne()", "epochs('go', verbose='error')"


def measure(line):
    """A line that begins with `labctl.` is Python."""
    is_python = line.startswith("labctl.")
    command = [sys.executable, "-c", f"import labctl; {line}"] if is_python else [*LABCTL, *shlex.split(line)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        output, silent = run.stdout.read(1), time.perf_counter() - start
        output += run.stdout.read()
        _, status, usage = os.wait4(run.pid, 0)
    assert status == 0, (line, output.decode())
    return f"{time.perf_counter() - start:6.2f} s {usage.ru_maxrss / 1000:5.0f} MB, silent {silent:.1f} s"


def both(line, usual="", large=""):
    """`usual` and `large` take the place of ``{0}``."""
    report(line.format("…").replace(MODEL, "MODEL")[:58], *(measure(line.format(one)) for one in (usual, large) if one))


def sessions():
    for name, count in (("usual", 5), ("large", 50)):
        blocks = "  - rest: 5 min\n  - reach: 14 min\n" * count
        Path(f"{name}.yaml").write_text(f"name: {name}\nsteps:\n  - calibrate\n{blocks}")
        Path(f"{name}-rest.yaml").write_text(f"name: {name}rest\nsteps: [rest: {count} min]")
        measure(f"run {name}-rest.yaml --sim --fast --participant P")
    for line in ("--help", "check day2", "schema protocol", "init new", "demo --fast", "demo --headless"):
        report(line, measure(line))
    for line in (
        "check {0}.yaml",
        "run {0}.yaml --sim --fast --participant P --seed 77",
        "replay sub-P/ses-{0} --verify",
        "report sub-P/ses-{0}",
        "inspect sub-P/ses-{0}/recording.xdf",
        "features sub-P/ses-{0}rest/recording.xdf",
        f"predict sub-P/ses-{{0}}rest/recording.xdf --model {MODEL}",
        "ica sub-P/ses-{0}rest/recording.xdf",
        "phase sub-P/ses-{0}rest/recording.xdf --channel POz --band 8-13 --train 60 --out {0}-phase.tsv",
        *(f"labctl.open_session('sub-P/ses-{{0}}').{call}" for call in SESSION_CALLS),
    ):
        both(line, "usual", "large")


def studies():
    both("simulate {0} --participants {0} --small --seed 104", 12, 120)  # enough responders in 12 for mediation
    for line in ("ica {0}", "unblind {0} --reason done", "train {0} --out {0}.json", "analyze {0} --model {0}.json"):
        both(line, 12, 120)
    for line in ("status {0}", "report {0}", "labctl.Study('{0}').trials()"):
        both(line, 12, 120)
    for size in ("12", "120"):
        truth = pd.read_csv(f"{size}/truth.tsv", sep="\t")
        paths = [f"{size}/sub-{who}/ses-day2/recording.xdf" for who in truth.participant]
        table = {"recording": paths, "responder": truth.responder.astype(int), "start": 8, "stop": 36}
        pd.DataFrame(table).to_csv(f"{size}.csv", index=False)
    both("train {0}.csv --out {0}-table.json", 12, 120)
    for line in ("features {0}", "sypi {0}", "mediation {0}", "multitask {0}", "granger {0} --target hand_speed"):
        both(f"causal {line}", 12, 120)
    both("export {0} --bids {0}-bids", 12, 120)
    for size in (12, 120):
        for day in ("day1", "day2"):
            measure(f"run {day}-small --sim --fast --participant new --study {size} --seed 1")
        measure(f"unblind {size} --reason again")
    report("after one more participant:")
    both("analyze {0} --model {0}.json", 12, 120)
    for line in ("rename {0} --participant new --to other", "withdraw {0} --participant other", "repair {0}"):
        both(f"{line} --reason timed", 12, 120)
    both("power two-days --effect 0.05 --participants {0} --out power{0}", 30, 300)


def tables():
    rng = np.random.default_rng(77)
    for scale in (1, 10):

        def save(name, data, columns=None, scale=scale):
            pd.DataFrame(data, columns=columns).to_csv(f"{name}{scale}.csv", index=False, float_format="%.7g")

        times = np.arange(57_600 * scale) / 960
        save("hand", np.column_stack([times, np.sin(np.outer(times, [1, 2, 3]))]), list("txyz"))
        names = [f"f{number}_{state}" for state in ("plan", "move") for number in range(152)]
        save("trials", np.column_stack(graphs.feature_graph(rng, 152, 800 * scale, 0.01)[:3]), [*names, "y"])
        save("series", graphs.series_graph(rng, 7, 1, 2000 * scale)[0], list("abcdefgy"))
        save("pair", {"x": (x := rng.random(1000 * scale)), "y": x**3 + rng.random(len(x))})
        tasks = graphs.participants(rng, 26 * scale).items()
        save("tasks", pd.concat(pd.DataFrame(x).add_prefix("f").assign(y=y, participant=who) for who, (x, y) in tasks))
        changes = pd.DataFrame(rng.normal(size=(20 * scale, 304)), columns=names)
        changes.columns = changes.columns.str.replace("plan", "real").str.replace("move", "sham")
        changes = changes.assign(responder=changes.index % 2, real_first=changes.index // 2 % 2)
        save("changes", changes.assign(effect_size=rng.normal(size=len(changes))))
        save("lorenz", dynamics.lorenz(rng, 500 * scale)[0])
    both("kinematics hand{0}.csv --columns t,x,y,z --unit m", 1, 10)
    for line in ("features trials", "sypi series", "pair pair", "multitask tasks"):
        both(f"causal {line}{{0}}.csv --target y", 1, 10)
    for line in ("mediation changes{0}.csv", "granger lorenz{0}.csv", "granger lorenz{0}.csv --method var"):
        both(f"causal {line}", 1, 10)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, sessions, studies)}
    for part in sys.argv[1:] or parts:
        os.chdir(folder := tempfile.mkdtemp())
        try:
            parts[part]()
        finally:
            os.chdir(ROOT)
            shutil.rmtree(folder)
