"""What a GGUF file is and holds, told from its name and header without loading it."""
