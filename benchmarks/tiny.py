"""`python -m benchmarks.tiny [NAME...]` runs the benchmarks' code once, as the suite does.

The figures mean nothing: sizes are tiny, models have random weights, and data sets are made up.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.__main__ import BENCHMARKS
from termchat.models.catalog.starters import EMBEDDER
from tests.models.builders import checkpoint_files
from tests.support import real_models as real
from tests.support.hub import serving
from tests.support.samples import write_files
from tests.support.tiny import tiny_bert, tiny_model, tiny_projector

_CHAT_MODELS = (real.TEXT, real.LARGER_TEXT, real.TOOLS, real.VISION, real.FULL_SIZE, real.THINKING)
_EMBEDDERS = (real.EMBEDDING, EMBEDDER.reference)
_PARAGRAPH = {
    "context": "The keeper painted the lamp.",
    "qas": [{"question": "Who painted it?", "answers": [{"text": "keeper", "answer_start": 4}]}],
}
_FUNCTION = {"name": "ring", "description": "Ring the bell.", "parameters": {"type": "dict"}}
_CALL = {"id": "1", "question": [[{"content": "Ring."}]], "function": [_FUNCTION]}
_DATA = {
    "xquad.json": {"data": [{"paragraphs": [_PARAGRAPH]}]},
    "bfcl/bfcl_eval/data/BFCL_v4_simple_python.json": _CALL,
    "bfcl/bfcl_eval/data/BFCL_v4_irrelevance.json": _CALL,
}


def main(names: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch, serving() as hub:
        folder = Path(scratch)
        _write_models(folder / "models")
        write_files(folder, {name: json.dumps(content) for name, content in _DATA.items()})
        for repo in _CHAT_MODELS:
            hub.add(repo, checkpoint_files())
        variables = {
            "TERMCHAT_TINY": "1",
            "TERMCHAT_HOME": str(folder / "home"),
            "TERMCHAT_TEST_MODELS": str(folder / "models"),
            "TERMCHAT_PEERS": scratch,
            "TERMCHAT_SEARCH_SETS": scratch,
            "HF_ENDPOINT": hub.url,
            "no_proxy": "127.0.0.1",
            "PATH": os.pathsep.join(filter(_has_no_peer, os.get_exec_path())),
            "OMP_THREAD_LIMIT": "1",
        }
        command, env = [sys.executable, "-m", "benchmarks"], os.environ | variables
        halves = filter(None, (names[::2], names[1::2]))  # side by side, with a thread each
        runs = [subprocess.Popen([*command, *half], env=env) for half in halves]
        return max(abs(run.wait()) for run in runs)


def _has_no_peer(folder: str) -> bool:
    return not any(shutil.which(peer, path=folder) for peer in ("ollama", "llama-server"))


def _write_models(folder: Path) -> None:
    """Where `real_model` would have put each, so that it takes them for the real ones."""
    for repo in (*_CHAT_MODELS, *_EMBEDDERS):
        for quantisation in ("Q8_0", "Q4_0"):
            path = folder / repo / quantisation / f"model-{quantisation}.gguf"
            path.parent.mkdir(parents=True)
            if repo in _EMBEDDERS:
                tiny_bert(path, positions=512)
            elif repo == real.VISION:
                tiny_model(path, "gemma3")
                tiny_projector(path.with_name("mmproj-F16.gguf"), "gemma3")
            elif repo in (real.TOOLS, real.THINKING):
                tiny_model(path, says=None)  # a grammar may ask for any token
            else:
                tiny_model(path)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(BENCHMARKS)))
