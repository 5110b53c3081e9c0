"""Find drivers, step kinds and the simulator through entry points."""

from functools import cache
from typing import Any

from labctl.errors import InputError, suggest


@cache
def installed(group: str) -> dict[str, Any]:
    """Return the entry points of ``labctl.<group>`` by name, without loading them."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=f"labctl.{group}")}


def load(group: str, name: str) -> Any:
    """Import and return what is registered as `name` in ``labctl.<group>``."""
    points = installed(group)
    if name not in points:
        raise InputError(f"'{name}' is not among the installed {group}. {suggest(name, points)}")
    return points[name].load()
