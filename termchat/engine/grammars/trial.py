"""Compiles a grammar in a child process first, since a few lines can crash or hang llguidance."""

import functools
import re
import subprocess
import sys
import tempfile
from contextlib import suppress

from termchat.system.children import python_use

MAX_SECONDS = 2
MAX_BYTES = 2**29
LIMITS = {"max_items_in_row": 50_000, "step_max_items": 1_000_000, "verbose_errors": False}
"""These are above llguidance's own limits, which assume whole words as lexemes."""
TOKEN_REFERENCE = re.compile(r"<\[\^?[0-9]+\]>")

_POLL_S = 0.05
TOO_COMPLEX = "it is too large or too deeply nested to compile"
# The child gets half of the inference thread's stack, so that what passes here is safe there.
_CHILD = f"""
import sys, threading
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
def attempt():
    grammar, limits = sys.stdin.buffer.read().decode(), LLParserLimits(**{LIMITS})
    matcher = LLMatcher(LLTokenizer("byte"), grammar, log_level=0, limits=limits)
    matcher.compute_bitmask()
    sys.stdout.buffer.write(b"." + matcher.get_error()[:2000].encode())
threading.stack_size(4 * 2**20)
threading.Thread(target=attempt).start()
"""


@functools.lru_cache(maxsize=64)
def compile_error(grammar: str) -> str:
    """Return why a grammar cannot be used, or "" if it can."""
    with tempfile.TemporaryFile() as source:
        source.write(TOKEN_REFERENCE.sub("<[1]>", grammar).encode())
        source.seek(0)
        with subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD],
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as child:
            try:
                output = _watch(child)
            finally:
                child.kill()
    error = output.decode()[1:]
    if not output or error.startswith("panic") or "fuel" in error:
        return TOO_COMPLEX
    return "no text can follow it" if error.startswith("NoExtension") else error


def _watch(child: subprocess.Popen[bytes]) -> bytes:
    """Return the child's output, or none past a limit. CPU time counts, so load does no harm."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=_POLL_S)[0]
        use = python_use(child.pid)
        if use.cpu_s > MAX_SECONDS or use.memory > MAX_BYTES:
            return b""
