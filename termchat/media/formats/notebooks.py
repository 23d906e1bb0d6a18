"""Extracts a Jupyter notebook, cell by cell."""

import json
import re
from typing import Any

from termchat.media.formats.result import Piece, paragraphs

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def extract_notebook(data: bytes) -> list[Piece]:
    notebook = json.loads(data)
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "")
    return [Piece(f"cell {n}", _cell(c, language)) for n, c in enumerate(notebook["cells"], 1)]


def _cell(cell: Any, language: str) -> str:
    source = "".join(cell["source"]).strip("\n")
    if cell["cell_type"] != "code" or not source:
        return source
    output = "\n".join(_output(each).rstrip() for each in cell.get("outputs", ()))
    return paragraphs(f"```{language}\n{source}\n```", output and f"Output:\n```\n{output}\n```")


def _output(output: Any) -> str:
    shown = output.get("data", {})
    if any(kind.startswith("image/") for kind in shown):
        return "[A picture, which is not shown.]"
    if "ename" in output:
        text = "\n".join(output.get("traceback", ())) or f"{output['ename']}: {output['evalue']}"
    else:
        text = "".join(
            shown.get("text/markdown") or shown.get("text/plain") or output.get("text", "")
        )
    # A progress bar rewrites its line, and only the last state shows.
    return "\n".join(
        line.rstrip("\r").rpartition("\r")[2] for line in _COLOURS.sub("", text).split("\n")
    )
