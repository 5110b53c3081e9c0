"""Everything that decides whether current flows."""
