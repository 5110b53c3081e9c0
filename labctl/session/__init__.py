"""The engine: a state machine that reads no clock, socket or file."""
