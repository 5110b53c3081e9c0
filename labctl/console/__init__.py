"""What the operator sees and types, in a window or a terminal."""
