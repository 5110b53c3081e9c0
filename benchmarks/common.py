"""What the benchmarks share. Importing it keeps LSL on this computer."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from labctl.streams import loopback

loopback.confine()
ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests/support"))  # for its ways to start and watch real processes
DATA = Path(os.environ.get("LABCTL_TEST_DATA", ROOT.parent / "shared" / "data"))
LABCTL = [sys.executable, "-m", "labctl"]


def report(what, *figures):
    print(f"{what:<58} " + "   ".join(figures), flush=True)


def watched(command, **options):
    """Run a command. Return its seconds, and its memory in MB every 50 ms."""
    start, memory = time.perf_counter(), []
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    while True:
        with suppress(psutil.Error):
            memory.append(process.memory_info().rss / 1e6)
        with suppress(psutil.TimeoutExpired):
            assert process.wait(0.05) == 0, command
            return time.perf_counter() - start, [size for size in memory if size]


def best_time(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def timed(command, repeats=3):
    """Return a whole process's best time."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return best_time(lambda: subprocess.run(list(map(str, command)), check=True, **quiet), repeats)


@contextmanager
def virtual_screen():
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "2600x820x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        os.environ["DISPLAY"] = f":{server.stdout.readline().strip()}"
        try:
            yield
        finally:
            server.terminate()
