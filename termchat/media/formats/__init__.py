"""Extracts the text of each document format, only ever in the child of `media/extraction.py`."""
