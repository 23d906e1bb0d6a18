"""An open conversation, and all that can be done to it."""
