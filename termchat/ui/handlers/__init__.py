"""A method for each action, which asks the user what it must and then changes the state."""
