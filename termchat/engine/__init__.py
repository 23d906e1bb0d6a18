"""The inference thread, which is the only package that imports llama_cpp."""

import os

# ggml reads this when it loads. Without it, a native crash forks a debugger onto the terminal.
os.environ.setdefault("GGML_NO_BACKTRACE", "1")
