"""Run EEG/tACS experiments from a protocol file, and read what they recorded.

Each name is imported when it is first used, so that commands start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labctl.api.running import resume, run, verify
    from labctl.api.sessions import Session, open_session
    from labctl.api.studies import Study
    from labctl.config.simulation import Simulation
    from labctl.errors import InputError, LabctlError
    from labctl.runner.job import Options

__all__ = [
    "InputError",
    "LabctlError",
    "Options",
    "Session",
    "Simulation",
    "Study",
    "open_session",
    "resume",
    "run",
    "verify",
]

_MODULES = {
    "InputError": "errors",
    "LabctlError": "errors",
    "Options": "runner.job",
    "Session": "api.sessions",
    "Simulation": "config.simulation",
    "Study": "api.studies",
    "open_session": "api.sessions",
    "resume": "api.running",
    "run": "api.running",
    "verify": "api.running",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'labctl' has no attribute '{name}'")
    return getattr(import_module(f"labctl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
