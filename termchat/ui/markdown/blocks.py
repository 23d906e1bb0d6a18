"""The block structure of a Markdown text."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from termchat.core.text import unix_newlines

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

DEEPEST = 20
"""Quotes may nest this deep, and lists half as deep. What lies further in is shown as typed."""


class Block(NamedTuple):
    """A paragraph, list, quote or other block, with the blocks inside it."""

    token: "Token"
    children: list["Block"]

    @property
    def lines(self) -> range:
        """Where it stands in the source."""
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
    """The line above it and the words after its fence, which may name a file."""


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import paragraph

    def too_deep(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
        # At its own limit, markdown-it drops the rest of the text.
        return state.level >= DEEPEST and paragraph(state, start, end, silent)

    markdown = MarkdownIt("commonmark", {"html": False, "maxNesting": DEEPEST + 4})
    # A link reference would vanish from the reply, and change blocks that were already drawn.
    markdown.enable(["table", "strikethrough"]).disable("reference")
    # In a chat, a new line and its indent are meant: think of a poem, or of code with no fence.
    markdown.disable("newline")
    markdown.block.ruler.before("table", "too_deep", too_deep)
    return markdown


def parse(source: str) -> list[Block]:
    """The top-level blocks. Their inline content is left unparsed."""
    tokens: list[Token] = []
    parser().block.parse(source, parser(), {}, tokens)
    stack: list[list[Block]] = [[]]
    for token in tokens:
        if token.nesting < 0:
            stack.pop()
            continue
        block = Block(token, [])
        stack[-1].append(block)
        if token.nesting > 0:
            stack.append(block.children)
    return stack[0]


def code_blocks(text: str) -> list[CodeBlock]:
    """Every code block, in order."""
    found = []
    above = ""
    waiting = parse(unix_newlines(text))[::-1]
    while waiting:
        block = waiting.pop()
        waiting.extend(reversed(block.children))
        token = block.token
        if token.type in ("fence", "code_block"):
            caption = f"{above} {token.info}".strip()
            found.append(CodeBlock(block.language, token.content.removesuffix("\n"), caption))
            above = ""
        elif token.type == "inline":
            above = token.content.rpartition("\n")[2]
    return found
