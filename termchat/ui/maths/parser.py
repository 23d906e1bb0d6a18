"""Parses LaTeX maths into a tree.

No library's parser will do. latex2mathml drops what follows a `%`, accepts `\\frac{1}` and expands
macros without a bound. pylatexenc leaves scripts, rows and `\\left` to its caller, and cannot take
a command as an argument, as in `\\hat\\mathbf{x}`.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from termchat.ui.maths.nodes import (
    NOTHING,
    TYPED_SPACE,
    Atom,
    Binomial,
    Bracketed,
    CannotTypesetError,
    Decorated,
    Fraction,
    Grid,
    Node,
    Nodes,
    Root,
    Scripts,
    kind_of,
)
from termchat.ui.maths.row_builder import RowBuilder
from termchat.ui.maths.symbols import ACCENTS, ALPHABETS, SYMBOLS, in_alphabet

MAX_DEPTH = 24
MAX_CELLS = 1000

# As in TeX, the spaces after a command's name belong to it.
_TOKEN = re.compile(r"(\\[a-zA-Z]+)\s*|(\\.|\d+(?:(?:,|\{,\})\d{3})*(?:\.\d+)?|\s+|.)", re.DOTALL)
_SPACE = re.compile(r"\s*")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_MATRICES = {"p": "()", "b": "[]", "B": "{}", "v": "||", "V": "‖‖"}
_ALIGNED = re.compile(r"align(ed)?(at)?|gather(ed)?|split|equation|eqnarray|multline|displaymath")
_ROW_ENDS = {"", "}", "&", "\\\\", "\\end", "\\right"}
_IGNORED = re.compile(
    r"\\([bB]igg?[lrm]?|(display|text|script)style|(no)?limits|nonumber|notag|middle|rm|bf|it|!"
    r"|[lL]arge|small)"
)
_TEXT = re.compile(r"text(rm|bf|it|sf|tt|normal)?|mbox|emph")
_UPRIGHT = re.compile(r"math(rm|it|sf|tt|normal|op|bin|rel)")
_DECORATIONS = {*ACCENTS, "boxed", "overbrace", "underbrace"}
_DIGIT = re.compile(r"\d")
# TeX would raise only the first character of 2^10 or x^-1, which is never what is meant.
_SCRIPT_NUMBER = re.compile(r"-?\d+")
_STAR = re.compile(r"\*")
_ROW_SPACING = re.compile(r"\[-?[\d.]+ ?[a-z]{2}\]")
_RULE = re.compile(r"\s*(\\hline\s*)+")
_TEXT_ESCAPE = re.compile(r"\\([%$#&_{}])|\\[ ,;:]|~|\s+")


def parse_formula(source: str) -> Nodes:
    return _FormulaParser(source).parse()


class _Scanner:
    """Goes through a formula's source, a token or a literal argument at a time."""

    def __init__(self, source: str) -> None:
        self._source, self._at = source, 0

    def peek(self) -> str:
        """Return the next token, which is empty at the end."""
        match = _TOKEN.match(self._source, self._at)
        return match[1] or match[2] if match else ""

    def advance(self) -> str:
        token = self.peek()
        if not self.match(_TOKEN):
            raise CannotTypesetError
        return token

    def expect(self, token: str) -> None:
        if self.advance() != token:
            raise CannotTypesetError

    def match(self, pattern: re.Pattern[str]) -> str:
        """Consume and return the text that `pattern` matches here, if there is any."""
        start = self._at
        if match := pattern.match(self._source, start):
            self._at = match.end()
        return self._source[start : self._at]

    def skip_space(self) -> None:
        self.match(_SPACE)

    def literal(self) -> str:
        """Consume the braces that come next, and return the source between them."""
        self.skip_space()
        self.expect("{")
        start, depth = self._at, 1
        for brace in _BRACE.finditer(self._source, start):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                self._at = brace.end()
                return self._source[start : brace.start()]
        raise CannotTypesetError


class _FormulaParser:
    """A recursive descent parser, which refuses whatever it cannot show faithfully."""

    def __init__(self, source: str, depth: int = 0) -> None:
        self._scanner, self._depth = _Scanner(source), depth

    def parse(self) -> Nodes:
        nodes = self._group()
        if self._scanner.peek():
            raise CannotTypesetError
        return nodes

    @contextmanager
    def _nested(self, levels: int = 1) -> Iterator[None]:
        self._depth += levels
        if self._depth > MAX_DEPTH:
            raise CannotTypesetError
        yield
        self._depth -= levels

    def _group(self) -> Nodes:
        """Parse what is between two braces: usually one row, but `&` and `\\\\` work anywhere."""
        grid = self._grid("aligned")
        return grid.rows[0][0] if [len(row) for row in grid.rows] == [1] else (grid,)

    def _grid(self, kind: Literal["matrix", "cases", "aligned"], columns: str = "") -> Grid:
        scanner = self._scanner
        rows: list[tuple[Nodes, ...]] = []
        ruled_rows = set()
        while True:
            if scanner.match(_RULE):
                ruled_rows.add(len(rows))
            cells = [self._row()]
            while scanner.peek() == "&":
                scanner.advance()
                cells.append(self._row())
            rows.append(tuple(cells))
            if scanner.peek() != "\\\\":
                break
            scanner.advance()
            scanner.match(_ROW_SPACING)
        if len(rows) > 1 and rows[-1] == ((),):
            rows.pop()
        if len(rows) * max(map(len, rows)) > MAX_CELLS:
            raise CannotTypesetError
        return Grid(kind, tuple(rows), columns, frozenset(ruled_rows))

    def _row(self, closer: str = "") -> Nodes:
        row, scanner = RowBuilder(), self._scanner
        while (token := scanner.peek()) not in _ROW_ENDS and (token != closer or row.depth):
            with self._nested(row.depth):
                if token in ("^", "_"):
                    scanner.advance()
                    row.add_script(self._script(), above=token == "^")
                elif token in ("\\over", "\\choose"):
                    scanner.advance()
                    with self._nested():
                        kind = Fraction if token == "\\over" else Binomial
                        return (kind(row.nodes(), self._row(closer)),)
                else:
                    row.add(self._item(), braced=token == "{")
        return row.nodes()

    def _script(self) -> Nodes:
        scanner = self._scanner
        scanner.skip_space()
        if number := scanner.match(_SCRIPT_NUMBER):
            return (Atom(number),)
        if scanner.peek() == "(":
            return self._enclosed(")")
        return self._argument()

    def _enclosed(self, closer: str) -> Nodes:
        self._scanner.advance()
        with self._nested():
            nodes = self._row(closer)
        self._scanner.expect(closer)
        return nodes

    def _optional_argument(self) -> Nodes:
        return self._enclosed("]") if self._scanner.peek() == "[" else ()

    def _argument(self) -> Nodes:
        self._scanner.skip_space()
        digit = self._scanner.match(_DIGIT)
        return (Atom(digit),) if digit else self._item()

    def _item(self) -> Nodes:
        token = self._scanner.advance()
        if token in SYMBOLS:
            return (SYMBOLS[token],)
        if token.isspace():
            return (TYPED_SPACE,)
        if token in _ROW_ENDS or token in ("^", "_"):
            raise CannotTypesetError
        if _IGNORED.fullmatch(token):
            return ()
        with self._nested():
            if token == "{":
                nodes = self._group()
                self._scanner.expect("}")
                return nodes
            if token.startswith("\\"):
                return self._layout_command(token[1:]) or self._text_command(token[1:])
        return (Atom(token.replace("{,}", ",")),)

    def _layout_command(self, name: str) -> Nodes:
        """Parse a command that arranges its arguments. Return nothing if `name` is not one."""
        node: Node
        match name:
            case "frac" | "dfrac" | "tfrac" | "cfrac":
                node = Fraction(self._argument(), self._argument())
            case "binom" | "dbinom" | "tbinom":
                node = Binomial(self._argument(), self._argument())
            case "sqrt":
                node = Root(self._optional_argument(), self._argument())
            case "left":
                left, body = self._delimiter(), self._group()
                self._scanner.expect("\\right")
                node = Bracketed(left, body, self._delimiter())
            case "begin":
                node = self._environment()
            case "overset" | "stackrel" | "underset":
                label, base = self._argument(), _merge_atoms(self._argument())
                node = Scripts(base, label) if name == "underset" else Scripts(base, (), label)
            case "xrightarrow" | "xleftarrow":
                arrow = replace(SYMBOLS[f"\\{name[1:]}"], limits=True)
                node = Scripts(arrow, self._optional_argument(), self._argument())
            case "pmod":
                modulus = (Atom("mod"), SYMBOLS["~"], *self._argument())
                return SYMBOLS["~"], Bracketed("(", modulus, ")")
            case _ if name in _DECORATIONS:
                node = Decorated(name, self._argument())
            case _:
                return ()
        return (node,)

    def _text_command(self, name: str) -> Nodes:
        """Parse a command that gives text, or that says how its argument is written."""
        scanner = self._scanner
        if _TEXT.fullmatch(name):
            return self._text(scanner.literal())
        if _UPRIGHT.fullmatch(name) or name in ALPHABETS:
            return _apply_font(self._argument(), ALPHABETS.get(name, ""))
        match name:
            case "operatorname":
                limits = bool(scanner.match(_STAR))
                words = [node for node in self._text(scanner.literal()) if isinstance(node, Atom)]
                return (Atom("".join(word.text for word in words), "operator", limits),)
            case "not":
                symbol = _merge_atoms(self._argument())
                return (Atom(unicodedata.normalize("NFC", f"{symbol.text}\u0338"), symbol.kind),)
            case "tag":
                return SYMBOLS["\\qquad"], Bracketed("(", self._text(scanner.literal()), ")")
            case "substack":
                return self._argument()
            case "color" | "textcolor" | "label" | "hspace" | "phantom":
                scanner.literal()
                return (TYPED_SPACE,)
        raise CannotTypesetError

    def _text(self, source: str) -> Nodes:
        nodes: list[Node] = []
        for index, part in enumerate(re.split(r"(?<!\\)\$", source)):
            if index % 2:
                nodes += _FormulaParser(part, self._depth).parse()
                continue
            text = _TEXT_ESCAPE.sub(lambda escape: escape[1] or " ", part)
            if "\\" in text:
                raise CannotTypesetError
            nodes += [SYMBOLS["~"]] * text.startswith(" ")
            if text.strip():
                nodes += [Atom(text.strip()), *[SYMBOLS["~"]] * text.endswith(" ")]
        return tuple(nodes)

    def _delimiter(self) -> str:
        self._scanner.skip_space()
        token = self._scanner.advance()
        bracket = SYMBOLS[token].text if token in SYMBOLS else token
        if len(bracket) != 1 or bracket not in "()[]{}|‖⟨⟩⌊⌋⌈⌉<>.":
            raise CannotTypesetError
        return {".": "", "<": "⟨", ">": "⟩"}.get(bracket, bracket)

    def _environment(self) -> Node:
        scanner = self._scanner
        written = scanner.literal()
        name = written.removesuffix("*")
        node: Node
        if name in ("matrix", "smallmatrix"):
            node = self._grid("matrix")
        elif name[1:] == "matrix" and name[0] in _MATRICES:
            brackets = _MATRICES[name[0]]
            node = Bracketed(brackets[0], (self._grid("matrix"),), brackets[1])
        elif name == "array":
            node = self._grid("matrix", re.sub(r"@\{[^}]*\}|[^lcr|]", "", scanner.literal()))
        elif name in ("cases", "dcases"):
            node = Bracketed("{", (self._grid("cases"),), "")
        elif _ALIGNED.fullmatch(name):
            if name.endswith("at"):
                scanner.literal()
            node = self._grid("aligned")
        else:
            raise CannotTypesetError
        scanner.expect("\\end")
        if scanner.literal() != written:
            raise CannotTypesetError
        return node


def _merge_atoms(nodes: Nodes) -> Atom:
    """Merge plain symbols into one, which takes its scripts above and below."""
    atoms = [node for node in nodes if isinstance(node, Atom)]
    if len(atoms) != len(nodes) or (len(atoms) > 1 and {"binary"} & set(map(kind_of, atoms))):
        raise CannotTypesetError
    first = atoms[0] if atoms else NOTHING
    return Atom("".join(atom.text for atom in atoms), first.kind, limits=True)


def _apply_font(nodes: Nodes, alphabet: str) -> Nodes:
    """Join letters into a word, or put them in another alphabet.

    Digits, and words of over three letters, keep their characters so that a search finds them.
    """
    letters = [node.text for node in nodes if isinstance(node, Atom) and node.text.isalpha()]
    if not alphabet or len(letters) > 3:
        return (Atom("".join(letters)),) if len(letters) == len(nodes) else nodes
    return tuple(
        Atom(in_alphabet(node.text, alphabet))
        if isinstance(node, Atom) and len(node.text) == 1 and node.text in letters
        else node
        for node in nodes
    )
