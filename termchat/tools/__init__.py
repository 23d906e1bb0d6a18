"""What a model may call: built-in tools, Python functions and MCP servers."""
