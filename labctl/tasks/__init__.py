"""What a participant can be asked to do. Each task owns its settings, steps, records and scenes."""
