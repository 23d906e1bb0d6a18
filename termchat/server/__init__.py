"""HTTP routes in the OpenAI, Anthropic and Ollama styles."""
