import math
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from labctl import progress
from labctl.streams import loopback

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep LSL on this computer, with ports and a session of this worker's own, and no window on a real screen."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    text = loopback.CONFIG.read_text().replace("labctl-rehearsal", secrets.token_hex(6))
    folder = tempfile.mkdtemp(prefix="labctl-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder))
    path = Path(folder, "lsl.cfg")
    path.write_text(text.replace("[ports]", f"[ports]\nBasePort = {17000 + 100 * worker}"))
    os.environ["LSLAPICFG"] = str(path)
    os.environ["LABCTL_STATE"] = str(Path(folder, "state"))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ.pop("DISPLAY", None)


@pytest.fixture(autouse=True)
def no_progress_lines(monkeypatch):
    """Whether they appear depends on how busy the computer is."""
    monkeypatch.setattr(progress, "PATIENCE_S", math.inf)


@pytest.fixture(autouse=True)
def a_computer_of_its_own(monkeypatch, tmp_path_factory):
    """labctl remembers calibrations and real participants outside the study."""
    monkeypatch.setenv("LABCTL_STATE", str(tmp_path_factory.getbasetemp() / f"state-{secrets.token_hex(6)}"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests of real processes mostly wait. Two workers do those from the start, while the others use the cores."""
    items.sort(key=lambda item: item.path.stem != "test_docs")  # it has the longest single test
    for number, item in enumerate(item for item in items if item.path.parent.name == "system"):
        item.add_marker(pytest.mark.xdist_group(f"system{number % 2}"))


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def public():
    """The folder of public recordings, which are not part of the project."""
    folder = Path(os.environ.get("LABCTL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        unavailable("The public test recordings are absent. Set LABCTL_TEST_DATA to their folder.")
    return folder


@pytest.fixture
def screen(monkeypatch):
    """A virtual screen, wide enough for both windows."""
    if not (all(map(shutil.which, ["Xvfb", "xdotool", "xrandr"]))):
        unavailable("Xvfb, xdotool and xrandr are not installed.")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "2600x820x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield os.environ["DISPLAY"]
        server.terminate()


@pytest.fixture
def lab(tmp_path):
    """Starts real labctl processes, and ends whatever is left of them."""
    from processes import Lab

    lab = Lab(tmp_path)
    yield lab
    lab.clean_up()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A finished demo session, to be read and not changed."""
    from labctl.config.simulation import Simulation
    from labctl.runner import launch
    from labctl.runner.job import Options

    study = tmp_path_factory.mktemp("demo")
    return launch.run("demo", "P1", study=study, rig=Simulation(), options=Options(fast=True), seed=2)


def pytest_ignore_collect(collection_path):
    """Most tests of real processes signal whole process groups, drive X11 and terminals, or cap memory."""
    folder = collection_path.parent.name
    needs_linux = folder == "system" and collection_path.name != "test_process_faults.py"
    if (needs_linux and sys.platform != "linux") or (folder == "on_windows" and sys.platform != "win32"):
        return True
    return None
