"""Gets one reply from a model."""
