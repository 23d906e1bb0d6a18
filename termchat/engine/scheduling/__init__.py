"""Runs the tasks on one chat model together, a batch at a time."""
