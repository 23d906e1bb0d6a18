"""Constrains text to a JSON schema or a grammar, with llguidance."""
