"""OpenAI's protocol, with llama-server's additions to it."""
