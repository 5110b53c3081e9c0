"""What Windows does to a command's arguments, input and output."""

import subprocess
import sys

from helpers import protocol_file
from labctl.io.awake import kept_awake
from processes import LABCTL

STARTS_A_CHILD = """
import os, queue, threading
from labctl.io.children import Child

threading.Thread(target=os.read, args=(0, 1), daemon=True).start()
said = queue.SimpleQueue()
Child("echo", "multiprocessing.connection:PipeConnection.send", ("hello" * 10_000,), said.put)
print(len(said.get(timeout=60)), flush=True)
os._exit(0)
"""


def test_arguments_stay_as_typed_and_redirected_output_is_utf_8(tmp_path):
    protocol = protocol_file(tmp_path / "100%OS%", "rest: {name: α ≥ 8, duration: 5 s}")
    printed = subprocess.run([*LABCTL, "check", protocol], capture_output=True, check=True).stdout
    assert "α ≥ 8" in printed.decode("utf-8")


def test_a_child_starts_with_large_arguments_while_its_parent_reads_a_pipe():
    with subprocess.Popen([sys.executable, "-c", STARTS_A_CHILD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline().strip() == b"50000"


def test_windows_agrees_to_stay_awake():
    with kept_awake() as agreed:
        assert agreed
