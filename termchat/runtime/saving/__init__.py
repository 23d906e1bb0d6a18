"""Writes replies into their conversation, and the conversation into its file."""
