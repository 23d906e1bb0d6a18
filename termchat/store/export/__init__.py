"""Exports a conversation as Markdown, JSON or a web page."""
