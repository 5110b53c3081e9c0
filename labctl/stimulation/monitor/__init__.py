"""The monitor: a channel that carries the current, and what it should show."""
