"""The self-test: what is played into a dummy load, and what its recording must show."""
