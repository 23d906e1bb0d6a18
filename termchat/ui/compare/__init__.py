"""Several replies side by side."""
