"""Choosing and downloading models."""
