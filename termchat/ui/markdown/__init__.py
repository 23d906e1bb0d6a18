"""Markdown, laid out as rows of styled text."""
