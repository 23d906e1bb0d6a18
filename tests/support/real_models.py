"""Fixtures for the real test models."""
