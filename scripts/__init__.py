"""Scripts that keep the docs in step with the code."""
