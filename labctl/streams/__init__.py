"""LSL streams, their layouts, and recordings."""
