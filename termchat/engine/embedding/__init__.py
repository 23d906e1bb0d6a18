"""Turns texts into vectors with an embedding model."""
