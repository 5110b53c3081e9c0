"""A child's start and end never hold up its parent."""

import subprocess
import sys
import threading
from multiprocessing.process import BaseProcess
from queue import SimpleQueue

from labctl.io.children import Child
from labctl.io.pipes import Closed

ECHO = "multiprocessing.connection:_ConnectionBase.send"
DIES_ON_IMPORT = """
import queue
from labctl.io.children import Child

assert __name__ == "__main__"
Child("any", "builtins:print", (), (said := queue.SimpleQueue()).put)
print(type(said.get(timeout=60)).__name__)
"""


def test_a_slow_start_holds_nobody_up(monkeypatch):
    may_start, start, said = threading.Event(), BaseProcess.start, SimpleQueue()
    monkeypatch.setattr(BaseProcess, "start", lambda process: may_start.wait(60) and start(process))
    child = Child("echo", ECHO, ("x" * 100_000,), said.put)
    assert child.trouble(1) is None and said.empty()
    may_start.set()
    assert said.get(timeout=60) == "x" * 100_000
    child.kill()


def test_one_that_cannot_be_started_has_died(monkeypatch):
    def refuse(process):
        raise OSError("out of memory")

    monkeypatch.setattr(BaseProcess, "start", refuse)
    child = Child("echo", ECHO, ("x",), (said := SimpleQueue()).put)
    assert isinstance(said.get(timeout=60), Closed)
    assert not child.close(grace=1)


def test_one_that_dies_before_it_has_its_pipes_has_died(tmp_path):
    (script := tmp_path / "script.py").write_text(DIES_ON_IMPORT)
    assert subprocess.run([sys.executable, script], capture_output=True, check=True).stdout.strip() == b"Closed"
