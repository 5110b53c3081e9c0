"""The reaching task."""
