"""Parses, writes and constrains tool calls in each model family's own format."""
