"""The engine protocol over an OpenAI-compatible endpoint."""
