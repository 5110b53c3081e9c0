"""Run the self-test, with real processes."""
