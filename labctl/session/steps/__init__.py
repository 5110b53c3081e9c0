"""One plan for each kind of step."""
