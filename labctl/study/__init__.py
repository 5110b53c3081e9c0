"""Work on a study as a whole."""
