"""Offers tools to a model, and runs the calls that the user approves."""
