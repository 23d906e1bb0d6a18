"""Turns a conversation into the tokens that a model is given."""
