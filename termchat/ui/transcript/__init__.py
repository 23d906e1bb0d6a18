"""The conversation on screen, of which only the visible rows are ever laid out and drawn."""
