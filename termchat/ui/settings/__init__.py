"""Sampling, the system prompt and personas."""
