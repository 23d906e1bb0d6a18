"""HTTP routes in the OpenAI and Ollama styles."""
