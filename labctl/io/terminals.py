"""Keep what happens on the terminal from processes that must not hear it, and from holding up a session."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

# Windows' own numbers
_STD_INPUT_HANDLE = -10
_CTRL_CLOSE_EVENT = 2
_ENABLE_QUICK_EDIT_MODE, _ENABLE_EXTENDED_FLAGS = 0x40, 0x80

_input_hidden = threading.Lock()
_running_handlers: list[object] = []


@contextmanager
def deaf_to_terminal() -> Iterator[None]:
    """A process that this thread starts in here is not held up or ended by the terminal, but for Ctrl-C."""
    if sys.platform == "win32":
        # Python looks at its input as it starts. If that is a pipe which we are reading, it would wait for our line.
        with _input_hidden:
            own_input = ctypes.c_void_p(ctypes.windll.kernel32.GetStdHandle(_STD_INPUT_HANDLE))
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
            _running_handlers.append(handler)
            act()
            threading.Event().wait()  # Windows ends the process as soon as this returns, and otherwise after 5 s
            return True

        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            if not _running_handlers:  # or this would wait for it, and the files would never be closed
                ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)
    else:
        yield


@contextmanager
def without_selecting() -> Iterator[None]:
    """On Windows a click into the terminal selects text. Until it is let go, no alarm is printed, and Ctrl-C copies."""
    if sys.platform == "win32" and (mode := _console_mode()) is not None:
        _set_console_mode(mode & ~_ENABLE_QUICK_EDIT_MODE)
        try:
            yield
        finally:
            _set_console_mode(mode)
    else:
        yield


def input_is_terminal() -> bool:
    """On Windows, `isatty` would also take NUL for one."""
    if sys.platform == "win32":
        return _console_mode() is not None
    return os.isatty(0)


if sys.platform == "win32":

    def _input_handle() -> ctypes.c_void_p:
        return ctypes.c_void_p(msvcrt.get_osfhandle(0))

    def _console_mode() -> int | None:
        mode = ctypes.c_uint()
        with suppress(OSError):  # a program that was started with no input
            if ctypes.windll.kernel32.GetConsoleMode(_input_handle(), ctypes.byref(mode)):
                return mode.value
        return None

    def _set_console_mode(mode: int) -> None:
        ctypes.windll.kernel32.SetConsoleMode(_input_handle(), mode | _ENABLE_EXTENDED_FLAGS)
