"""The one owner of the current: its state machine, its process, and the runner's client."""
