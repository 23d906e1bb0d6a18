"""Asks llama.cpp itself about a file, in a process of its own."""

import subprocess
import sys

_LOAD = """
import sys
from llama_cpp import llama_cpp as llama
llama.llama_log_set(llama.llama_log_callback(), None)
model = llama.llama_model_load_from_file(sys.argv[1].encode(), llama.llama_model_default_params())
params = llama.llama_context_default_params()
params.n_ctx, params.n_batch, params.n_ubatch = int(sys.argv[2]), 64, 64
params.swa_full, params.kv_unified = False, True
params.n_seq_max, params.n_rs_seq = int(sys.argv[3]), int(sys.argv[4])
if model:
    llama.llama_init_from_model(model, params)
"""


def load_log(path, ctx=256, sequences=1, rollback=0):
    """All that llama.cpp logs while it loads a model and makes a context."""
    command = [sys.executable, "-c", _LOAD, path, *map(str, (ctx, sequences, rollback))]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr
