"""Keep what happens on the terminal from processes that must not hear it, and from holding up a session."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

# Windows' own numbers
_STD_INPUT_HANDLE = -10
_CTRL_CLOSE_EVENT = 2
_ENABLE_QUICK_EDIT_MODE, _ENABLE_EXTENDED_FLAGS = 0x40, 0x80

_input_hidden = threading.Lock()


@contextmanager
def deaf_to_terminal() -> Iterator[None]:
    """A process that this thread starts in here hears nothing of the terminal."""
    if sys.platform == "win32":
        # Python looks at its input as it starts. If that is a pipe which we are reading, it would wait for our line.
        with _input_hidden:
            own_input = _input_handle()
            ctypes.windll.kernel32.SetStdHandle(_STD_INPUT_HANDLE, None)
            try:
                yield
            finally:
                ctypes.windll.kernel32.SetStdHandle(_STD_INPUT_HANDLE, own_input)
    else:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP, signal.SIGQUIT, signal.SIGHUP})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def leave_to_parent() -> None:
    """In a child: what happens on the terminal is the runner's to answer."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.SIG_IGN)
    else:
        os.setsid()
    if sys.stderr:  # a process without a terminal has none
        os.dup2(2, 1)  # standard output is kept for the command's result


def outlive_the_terminal() -> None:
    """Windows ends each process on a terminal that is closed, and need not ask it first."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.FreeConsole()
        # Each child of this process would now open a terminal of its own, and take the keyboard from STOP.
        multiprocessing.set_executable(Path(sys.base_prefix, "pythonw.exe"))


@contextmanager
def when_closed(act: Callable[[], None]) -> Iterator[None]:
    """Call `act` if the terminal is closed on Windows, for which Python has no signal."""
    if sys.platform == "win32":

        @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
        def handler(event: int) -> bool:
            if event < _CTRL_CLOSE_EVENT:  # Ctrl-C and Ctrl-Break come as signals
                return False
            act()
            threading.Event().wait()  # Windows ends the process as soon as this returns, and otherwise after 5 s
            return True

        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)
    else:
        yield


@contextmanager
def without_selecting() -> Iterator[None]:
    """On Windows a click into the terminal selects text. Until it is let go, no alarm is printed, and Ctrl-C copies."""
    if sys.platform == "win32":
        kernel, mode = ctypes.windll.kernel32, ctypes.c_uint()
        with _input_hidden:
            terminal = _input_handle()
        if kernel.GetConsoleMode(terminal, ctypes.byref(mode)):  # which fails if the input is no terminal
            kernel.SetConsoleMode(terminal, mode.value & ~_ENABLE_QUICK_EDIT_MODE | _ENABLE_EXTENDED_FLAGS)
            try:
                yield
            finally:
                kernel.SetConsoleMode(terminal, mode.value | _ENABLE_EXTENDED_FLAGS)
            return
    yield


if sys.platform == "win32":

    def _input_handle() -> ctypes.c_void_p:
        return ctypes.c_void_p(ctypes.windll.kernel32.GetStdHandle(_STD_INPUT_HANDLE))
