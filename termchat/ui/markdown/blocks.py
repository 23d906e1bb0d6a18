"""The block structure of a Markdown text."""

from typing import TYPE_CHECKING, NamedTuple

from termchat.core.text import unix_newlines
from termchat.ui.markdown.syntax import parser

if TYPE_CHECKING:
    from markdown_it.token import Token


class Block(NamedTuple):
    """A paragraph, list, quote or other block, with the blocks inside it."""

    token: "Token"
    children: list["Block"]

    @property
    def lines(self) -> range:
        """The numbers of the block's lines in the source."""
        return range(*self.token.map or (0, 0))

    @property
    def language(self) -> str:
        """The first word after the fence, which may go on as in `python:app.py`."""
        return next(iter(self.token.info.replace(":", " ").split()), "")


class CodeBlock(NamedTuple):
    """A code block's content, to be copied or saved."""

    language: str
    code: str
    caption: str
    """The line above the block and the words after its fence, which may name a file."""


def parse(source: str) -> tuple[list[Block], int | None]:
    """Return the top-level blocks, with their inline content left unparsed.

    Also return the line, if any, from which more text could make one formula of several blocks.
    """
    tokens: list[Token] = []
    env: dict[str, int] = {}
    parser().block.parse(source, parser(), env, tokens)
    stack: list[list[Block]] = [[]]
    for token in tokens:
        if token.nesting < 0:
            stack.pop()
            continue
        block = Block(token, [])
        stack[-1].append(block)
        if token.nesting > 0:
            stack.append(block.children)
    return stack[0], env.get("undecided")


def code_blocks(text: str) -> list[CodeBlock]:
    """Return every code block in order, including those within lists and quotes."""
    found = []
    above = ""
    pending = parse(unix_newlines(text))[0][::-1]
    while pending:
        block = pending.pop()
        pending.extend(reversed(block.children))
        token = block.token
        if token.type in ("fence", "code_block"):
            caption = f"{above} {token.info}".strip()
            found.append(CodeBlock(block.language, token.content.removesuffix("\n"), caption))
            above = ""
        elif token.type == "inline":
            above = token.content.rpartition("\n")[2]
    return found
