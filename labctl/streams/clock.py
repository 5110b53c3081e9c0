"""The clock of a live session."""

import platform
import sys
import time
from contextlib import suppress
from pathlib import Path

import pylsl

_BOOT_COUNTER = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"


class LiveClock:
    """`now` is LSL's clock: steady, shared by this computer's processes, and that of every timestamp."""

    now = staticmethod(pylsl.local_clock)
    wall = staticmethod(time.time)

    def boot(self) -> str:
        with suppress(OSError):
            if sys.platform == "win32":
                import winreg

                with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _BOOT_COUNTER) as key:
                    return f"{platform.node()} {winreg.QueryValueEx(key, 'BootId')[0]}"
            return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
        return ""

    def slept(self) -> float:
        if sys.platform == "linux":
            return time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
        if sys.platform == "darwin":
            return time.clock_gettime(time.CLOCK_MONOTONIC_RAW) - time.clock_gettime(time.CLOCK_UPTIME_RAW)
        return 0.0  # Windows' steady clock runs on while it sleeps

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
