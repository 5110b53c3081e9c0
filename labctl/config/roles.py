"""The names of a session's streams. Any other that a rig records goes by a name of its own."""

EEG = "eeg"
TRACKER = "tracker"
MARKERS = "markers"
"""labctl's own."""
