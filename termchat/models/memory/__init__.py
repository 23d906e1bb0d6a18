"""How much memory a model needs, how much is free, and what goes on the GPU."""
