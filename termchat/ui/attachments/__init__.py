"""Attaching files, and looking into them."""
