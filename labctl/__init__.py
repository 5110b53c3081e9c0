"""Run EEG/tACS reaching experiments from a protocol file."""
