"""The settings that a user writes: the config, MCP servers and personas."""
