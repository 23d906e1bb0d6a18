"""Searches a folder for a marker, however a file has come to hold it."""

import base64
import re
from pathlib import Path

MARKER = "zanzibar"


def traces(folder: Path) -> list[str]:
    """List the files that have the marker in their names, their bytes, or their data URLs."""

    def has_marker(path: Path) -> bool:
        data = path.read_bytes() if path.is_file() else b""
        embedded = map(base64.b64decode, re.findall(rb";base64,([\w+/=]+)", data))
        return MARKER.encode() in b" ".join([path.name.encode(), data, *embedded]).lower()

    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if has_marker(path))
