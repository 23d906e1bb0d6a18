"""Converts safetensors checkpoints to GGUF, without torch."""
