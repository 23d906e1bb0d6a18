"""A method for each action of the registry, which asks what it must and calls the controller."""
