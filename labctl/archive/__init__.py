"""Recorded sessions as the engine's own classes: writing them, and reading them back."""
