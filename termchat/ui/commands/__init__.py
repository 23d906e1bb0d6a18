"""The ways to an action: keys, slash commands, the palette and help."""
