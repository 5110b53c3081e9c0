"""The reaching task's geometry and measures."""
