"""What labctl finds through the simulator's entry point."""

from labctl_sim.server import serve
from labctl_sim.world import World

__all__ = ["World", "serve"]
