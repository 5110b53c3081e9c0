"""A simulated participant and the devices around them."""
