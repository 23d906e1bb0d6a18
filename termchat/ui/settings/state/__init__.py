"""The settings behind the panel, `/set` and personas."""
