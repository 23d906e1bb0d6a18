"""Finds which passages of a document a question needs. Nothing here knows of a model."""
