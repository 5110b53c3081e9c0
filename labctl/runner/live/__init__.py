"""A session in real time: its room, windows and checks of the streams."""
