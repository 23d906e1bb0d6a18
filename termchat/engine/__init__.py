"""The inference thread: the only package that imports llama_cpp."""

import os

# Read when the library loads. Without it, a native crash forks a debugger onto the terminal.
os.environ.setdefault("GGML_NO_BACKTRACE", "1")
