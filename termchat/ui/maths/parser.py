"""Parses LaTeX maths into a tree."""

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
from termchat.ui.maths.scanner import Scanner
from termchat.ui.maths.symbols import ACCENTS, ALPHABETS, SYMBOLS, in_alphabet

MAX_DEPTH = 24
MAX_CELLS = 1000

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
    return _FormulaParser(source).whole()


class _FormulaParser:
    """Recursive descent, which refuses whatever it cannot show faithfully."""

    def __init__(self, source: str, depth: int = 0) -> None:
        self._scanner, self._depth = Scanner(source), depth

    def whole(self) -> Nodes:
        nodes = self._lines()
        if self._scanner.peek():
            raise CannotTypesetError
        return nodes

    @contextmanager
    def _deeper(self, levels: int = 1) -> Iterator[None]:
        self._depth += levels
        if self._depth > MAX_DEPTH:
            raise CannotTypesetError
        yield
        self._depth -= levels

    def _lines(self) -> Nodes:
        """What is between two braces: usually one row, but `&` and `\\\\` work anywhere."""
        grid = self._grid("aligned")
        return grid.rows[0][0] if [len(row) for row in grid.rows] == [1] else (grid,)

    def _grid(self, kind: Literal["matrix", "cases", "aligned"], columns: str = "") -> Grid:
        scanner = self._scanner
        rows: list[tuple[Nodes, ...]] = []
        ruled = set()
        while True:
            if scanner.match(_RULE):
                ruled.add(len(rows))
            cells = [self._row()]
            while scanner.peek() == "&":
                scanner.take()
                cells.append(self._row())
            rows.append(tuple(cells))
            if scanner.peek() != "\\\\":
                break
            scanner.take()
            scanner.match(_ROW_SPACING)
        if len(rows) > 1 and rows[-1] == ((),):
            rows.pop()
        if len(rows) * max(map(len, rows)) > MAX_CELLS:
            raise CannotTypesetError
        return Grid(kind, tuple(rows), columns, frozenset(ruled))

    def _row(self, closer: str = "") -> Nodes:
        row, scanner = RowBuilder(), self._scanner
        while (token := scanner.peek()) not in _ROW_ENDS and (token != closer or row.depth):
            with self._deeper(row.depth):
                if token in ("^", "_"):
                    scanner.take()
                    row.add_script(self._script(), above=token == "^")
                elif token in ("\\over", "\\choose"):
                    scanner.take()
                    with self._deeper():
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
        self._scanner.take()
        with self._deeper():
            nodes = self._row(closer)
        self._scanner.expect(closer)
        return nodes

    def _option(self) -> Nodes:
        return self._enclosed("]") if self._scanner.peek() == "[" else ()

    def _argument(self) -> Nodes:
        self._scanner.skip_space()
        digit = self._scanner.match(_DIGIT)
        return (Atom(digit),) if digit else self._item()

    def _item(self) -> Nodes:
        token = self._scanner.take()
        if token in SYMBOLS:
            return (SYMBOLS[token],)
        if token.isspace():
            return (TYPED_SPACE,)
        if token in _ROW_ENDS or token in ("^", "_"):
            raise CannotTypesetError
        if _IGNORED.fullmatch(token):
            return ()
        with self._deeper():
            if token == "{":
                nodes = self._lines()
                self._scanner.expect("}")
                return nodes
            if token.startswith("\\"):
                return self._structure(token[1:]) or self._lettering(token[1:])
        return (Atom(token.replace("{,}", ",")),)

    def _structure(self, name: str) -> Nodes:
        """A command that arranges its arguments, or nothing if `name` is not one."""
        node: Node
        match name:
            case "frac" | "dfrac" | "tfrac" | "cfrac":
                node = Fraction(self._argument(), self._argument())
            case "binom" | "dbinom" | "tbinom":
                node = Binomial(self._argument(), self._argument())
            case "sqrt":
                node = Root(self._option(), self._argument())
            case "left":
                left, body = self._bracket(), self._lines()
                self._scanner.expect("\\right")
                node = Bracketed(left, body, self._bracket())
            case "begin":
                node = self._environment()
            case "overset" | "stackrel" | "underset":
                label, base = self._argument(), _with_limits(self._argument())
                node = Scripts(base, label) if name == "underset" else Scripts(base, (), label)
            case "xrightarrow" | "xleftarrow":
                arrow = replace(SYMBOLS[f"\\{name[1:]}"], limits=True)
                node = Scripts(arrow, self._option(), self._argument())
            case "pmod":
                modulus = (Atom("mod"), SYMBOLS["~"], *self._argument())
                return SYMBOLS["~"], Bracketed("(", modulus, ")")
            case _ if name in _DECORATIONS:
                node = Decorated(name, self._argument())
            case _:
                return ()
        return (node,)

    def _lettering(self, name: str) -> Nodes:
        """A command that gives text, or says how its argument is written."""
        scanner = self._scanner
        if _TEXT.fullmatch(name):
            return self._text(scanner.literal())
        if _UPRIGHT.fullmatch(name) or name in ALPHABETS:
            return _lettered(self._argument(), ALPHABETS.get(name, ""))
        match name:
            case "operatorname":
                limits = bool(scanner.match(_STAR))
                words = [node for node in self._text(scanner.literal()) if isinstance(node, Atom)]
                return (Atom("".join(word.text for word in words), "operator", limits),)
            case "not":
                symbol = _with_limits(self._argument())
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
                nodes += _FormulaParser(part, self._depth).whole()
                continue
            text = _TEXT_ESCAPE.sub(lambda escape: escape[1] or " ", part)
            if "\\" in text:
                raise CannotTypesetError
            nodes += [SYMBOLS["~"]] * text.startswith(" ")
            if text.strip():
                nodes += [Atom(text.strip()), *[SYMBOLS["~"]] * text.endswith(" ")]
        return tuple(nodes)

    def _bracket(self) -> str:
        self._scanner.skip_space()
        token = self._scanner.take()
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


def _with_limits(nodes: Nodes) -> Atom:
    """Plain symbols as one, which takes its scripts above and below."""
    atoms = [node for node in nodes if isinstance(node, Atom)]
    if len(atoms) != len(nodes) or (len(atoms) > 1 and {"binary"} & set(map(kind_of, atoms))):
        raise CannotTypesetError
    first = atoms[0] if atoms else NOTHING
    return Atom("".join(atom.text for atom in atoms), first.kind, limits=True)


def _lettered(nodes: Nodes, alphabet: str) -> Nodes:
    """Letters as one word, or in another alphabet. A bold word or number stays searchable."""
    letters = [node.text for node in nodes if isinstance(node, Atom) and node.text.isalpha()]
    if not alphabet or len(letters) > 3:
        return (Atom("".join(letters)),) if len(letters) == len(nodes) else nodes
    return tuple(
        Atom(in_alphabet(node.text, alphabet))
        if isinstance(node, Atom) and len(node.text) == 1 and node.text in letters
        else node
        for node in nodes
    )
