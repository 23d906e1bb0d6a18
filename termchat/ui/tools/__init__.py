"""Switching tools on, and approving their calls."""
