"""Tool calls in the text of a local model: their dialects, and how each is read and held."""
