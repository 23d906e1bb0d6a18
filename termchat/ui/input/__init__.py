"""Gets what the user types from the terminal to the widgets, whole and in order."""
