"""Answers many separate questions."""
