"""Typesets LaTeX maths with Unicode characters."""
