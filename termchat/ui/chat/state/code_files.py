"""Saves a reply's code block as a file."""

import re
import stat
from fnmatch import fnmatch
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.media.paths import typed_path
from termchat.system.files import replacing
from termchat.ui.markdown.blocks import CodeBlock
from termchat.ui.markdown.code import lexer_for

# Never a path, nor a hidden file: what a model wrote is only a suggestion for a name.
_FILE_NAME = re.compile(r"(?<![\w.-])\w[\w.-]{0,60}(?<!\.)")
_FIRST_LINE_COMMENT = re.compile(r"(?:#|//|--|/\*|<!--) *(?i:file(?:name)?: *)?(\S+)[ */>-]*\n")


def suggested_name(block: CodeBlock) -> str:
    """Suggest the name that the reply gives the file, if that suits the language."""
    lexer = lexer_for(block.language)
    patterns = lexer.filenames if lexer else ["*.txt"]
    comment = _FIRST_LINE_COMMENT.match(block.code[:200])
    names = _FILE_NAME.findall(f"{block.caption} {comment[1] if comment else ''}")
    for name in reversed(names):
        if any(fnmatch(name, pattern) for pattern in patterns):
            return str(name)
    general = (pattern.replace("*", "snippet") for pattern in patterns)
    return next(filter(_FILE_NAME.fullmatch, general), "snippet.txt")


def code_path(typed: str) -> Path:
    if not typed.strip():
        raise TermchatError("disk", "The file needs a name.")
    return typed_path(typed, Path()).absolute()


def save_code(block: CodeBlock, path: Path, *, replace: bool = False) -> bool:
    """Return False if the file exists and may not be replaced. A replaced file keeps its mode."""
    data = f"{block.code}\n".encode(errors="replace")
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(data)
            return True
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise TermchatError("disk", f"{path} is not a file. Choose another name.")
        if replace:
            with replacing(path) as replacement:
                replacement.write(data)
            path.chmod(stat.S_IMODE(mode))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TermchatError(
            "disk", f"Cannot write {path}: {cause}. Choose another name."
        ) from error
    return replace
