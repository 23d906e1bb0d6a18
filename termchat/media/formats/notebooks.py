"""Extracts a Jupyter notebook, cell by cell."""

import base64
import json
import re
from typing import Any

from termchat.media.formats.markers import Markers
from termchat.media.formats.result import Piece, paragraphs

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def extract_notebook(text: str, markers: Markers) -> list[Piece]:
    notebook = json.loads(text)
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "")
    cells = enumerate(notebook["cells"], 1)
    return [Piece(f"cell {n}", _cell(cell, language, markers)) for n, cell in cells]


def _cell(cell: Any, language: str, markers: Markers) -> str:
    source = "".join(cell["source"]).strip("\n")
    if cell["cell_type"] != "code" or not source:
        return source
    output = "\n".join(_output(each, markers).rstrip() for each in cell.get("outputs", ()))
    return paragraphs(f"```{language}\n{source}\n```", output and f"Output:\n```\n{output}\n```")


def _output(output: Any, markers: Markers) -> str:
    shown = output.get("data", {})
    if encoded := shown.get("image/png") or shown.get("image/jpeg"):
        return markers.picture(lambda: base64.b64decode("".join(encoded)))
    if any(kind.startswith("image/") for kind in shown):
        return markers.gap("drawing")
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
