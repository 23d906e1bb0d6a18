"""Records what tools change in a working folder, so that it can be shown and taken back."""
