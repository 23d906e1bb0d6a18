"""Keeps computed state, in the context, in memory and on disk, so that a prefix is reused."""
