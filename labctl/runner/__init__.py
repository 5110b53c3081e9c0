"""The loops round the engine: live, fast and replay."""
