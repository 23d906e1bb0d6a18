"""Searches a session's documents, and embeds their passages in the background."""
