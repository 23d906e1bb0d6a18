"""Chooses a reply's next token, and turns it into text."""
