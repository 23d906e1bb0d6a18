"""Brings in the conversations of other programs."""
