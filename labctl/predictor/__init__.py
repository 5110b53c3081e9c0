"""From a rest to a prediction."""
