"""Finds, downloads and loads the models that a front uses."""
