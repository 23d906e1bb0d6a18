"""The inference thread: the only package that imports llama_cpp."""
