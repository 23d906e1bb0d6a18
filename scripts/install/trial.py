"""`python trial.py VERSION [gpu]` fails unless the installed llama.cpp can run a model here.

A build for another processor or card may load well, and die or give nonsense at its first token.
So a small random model runs on the CPU. With `gpu` it runs there too, and the two must agree.
"""

import faulthandler
import random
import statistics
import struct
import sys
import tempfile
from pathlib import Path

_WIDTH = 256
_PROMPT_TOKENS = 40  # batches and single tokens have different kernels
_PATIENCE_S = 600  # a driver may first have to compile the kernels for a newer card
_F32, _Q4_0, _Q8_0 = 0, 2, 8
_KEYS = {
    "general.architecture": "llama",
    "tokenizer.ggml.model": "none",
    "llama.vocab_size": _WIDTH,
    "llama.context_length": 256,
    "llama.block_count": 1,
    "llama.embedding_length": _WIDTH,
    "llama.feed_forward_length": _WIDTH,
    "llama.attention.head_count": 4,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
}
_TENSORS = {
    **dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), _F32),
    **{f"blk.0.ffn_{name}": _Q4_0 for name in ("gate", "up", "down")},
    **{f"blk.0.attn_{name}": _Q8_0 for name in ("q", "k", "v", "output")},
    **dict.fromkeys(("token_embd", "output"), _Q8_0),
}


def main(version: str, needs_gpu: str = "") -> None:
    import llama_cpp
    import llama_cpp.mtmd_cpp

    def logits(layers: int) -> list[float]:
        options = {"n_gpu_layers": layers, "op_offload": bool(layers), "offload_kqv": bool(layers)}
        model = llama_cpp.Llama(str(path), n_ctx=256, n_threads=1, logits_all=True, **options)
        model.eval(range(_PROMPT_TOKENS))
        model.eval([1])
        return list(map(float, model.scores[_PROMPT_TOKENS]))

    if llama_cpp.__version__ != version:
        sys.exit(f"Version {llama_cpp.__version__} is installed.")
    llama_cpp.llama_backend_init()
    if needs_gpu and not llama_cpp.llama_supports_gpu_offload():
        sys.exit("It finds no GPU.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.gguf")
        path.write_bytes(_model())
        if not statistics.correlation(logits(0), logits(-1 if needs_gpu else 0)) > 0.9:
            sys.exit("It computes nonsense.")


def _model() -> bytes:
    """A GGUF file, written here because the gguf package is not installed yet."""
    header, data = b"GGUF" + struct.pack("<IQQ", 3, len(_TENSORS), len(_KEYS)), b""
    for key, value in _KEYS.items():
        if isinstance(value, str):
            header += _string(key) + struct.pack("<I", 8) + _string(value)
        elif isinstance(value, float):
            header += _string(key) + struct.pack("<If", 6, value)
        else:
            header += _string(key) + struct.pack("<II", 4, value)
    for name, kind in _TENSORS.items():
        shape = [_WIDTH] if kind == _F32 else [_WIDTH, _WIDTH]
        layout = struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, len(data))
        header += _string(f"{name}.weight") + layout
        data += _weights(kind, random.Random(name))
    return header + bytes(-len(header) % 32) + data


def _weights(kind: int, chance: random.Random) -> bytes:
    if kind == _F32:
        return struct.pack("<f", 1) * _WIDTH
    size, scale = (16, 0.01) if kind == _Q4_0 else (32, 0.001)
    blocks = range(_WIDTH * _WIDTH // 32)  # of 32 weights each
    # No quantiser writes -128, which some kernels mishandle.
    rows = (chance.randbytes(size).replace(b"\x80", b"\0") for _ in blocks)
    return b"".join(struct.pack("<e", scale) + row for row in rows)


def _string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


if __name__ == "__main__":
    faulthandler.enable()  # so that the log names a crash
    faulthandler.dump_traceback_later(_PATIENCE_S, exit=True)
    main(*sys.argv[1:])
