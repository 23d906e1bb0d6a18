"""The tree of a formula, with the rules for spacing a row of it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Kind = Literal[
    "operand", "operator", "binary", "sign", "relation", "open", "close", "punctuation", "space"
]
"""An `operator` is the like of sin or ∑, and a `sign` is a binary with nothing to its left."""


class CannotTypesetError(Exception):
    """The formula is malformed or too large, or uses a command that is not known."""


@dataclass(frozen=True)
class Atom:
    """A symbol, a number or a word."""

    text: str
    kind: Kind = "operand"
    limits: bool = False
    """Whether a displayed formula has its scripts above and below it."""


@dataclass(frozen=True)
class Fraction:
    top: "Nodes"
    bottom: "Nodes"


@dataclass(frozen=True)
class Binomial:
    top: "Nodes"
    bottom: "Nodes"


@dataclass(frozen=True)
class Root:
    index: "Nodes"
    body: "Nodes"


@dataclass(frozen=True)
class Scripts:
    """A node with a subscript, a superscript or both."""

    base: "Node"
    below: "Nodes" = ()
    above: "Nodes" = ()


@dataclass(frozen=True)
class Bracketed:
    left: str
    body: "Nodes"
    right: str


@dataclass(frozen=True)
class Decorated:
    """Nodes with an accent, a line, a brace or a box. `name` is the LaTeX command's."""

    name: str
    body: "Nodes"


@dataclass(frozen=True)
class Grid:
    """The cells of a matrix, of a list of cases, or of aligned lines."""

    kind: Literal["matrix", "cases", "aligned"]
    rows: tuple[tuple["Nodes", ...], ...]
    columns: str = ""
    """An array's column format: `l`, `c` or `r` for each column, and `|` for a line between two."""
    ruled_rows: frozenset[int] = frozenset()
    """The rows that have a line above them."""

    @property
    def ruled_columns(self) -> set[int]:
        """The columns that have a line to their left."""
        parts = self.columns.strip("|").split("|")
        return {len("".join(parts[:end])) for end in range(1, len(parts))}


Node: TypeAlias = Atom | Fraction | Binomial | Root | Scripts | Bracketed | Decorated | Grid
Nodes: TypeAlias = tuple[Node, ...]

TYPED_SPACE = Atom("", "space")
"""A space in the source. TeX ignores it, but without italics `x dx` needs it."""
NOTHING = Atom("")


class Term(NamedTuple):
    """A node with its role in its row, where a `binary` may have become a `sign`."""

    gap: str
    """The space before the node."""
    node: Node
    kind: Kind


def kind_of(node: Node) -> Kind:
    if isinstance(node, Scripts):
        return kind_of(node.base)
    return node.kind if isinstance(node, Atom) else "operand"


def is_function(term: Term) -> bool:
    """Tell whether a term is the like of sin or log₂, which a bracket follows without a space."""
    node = term.node
    if isinstance(node, Scripts) and isinstance(node.base, Atom) and not node.base.limits:
        node = node.base
    return term.kind == "operator" and isinstance(node, Atom) and node.text.isalpha()


def terms(nodes: Nodes, *, tight: bool = False) -> list[Term]:
    """Space a row much as TeX does. A `tight` row (a script) has no spaces around its signs."""
    row: list[Term] = []
    explicit, typed = "", False
    for node in nodes:
        kind = kind_of(node)
        if isinstance(node, Atom) and kind == "space":
            explicit, typed = explicit + node.text, True
            continue
        if kind == "binary" and (not row or row[-1].kind not in ("operand", "close")):
            kind = "sign"
        gap = ""
        if row and row[-1].node != NOTHING:
            gap = explicit or " " * _needs_space(
                row[-1], Term("", node, kind), typed=typed, tight=tight
            )
        row.append(Term(gap, node, kind))
        explicit, typed = "", False
    return row


def _needs_space(left: Term, right: Term, *, typed: bool, tight: bool) -> bool:
    kinds = {left.kind, right.kind}
    if left.kind in ("open", "sign") or right.kind in ("close", "punctuation"):
        return False
    if kinds == {"relation"}:
        return typed
    if kinds & {"binary", "relation"}:
        return not tight
    if left.kind == "operator":
        return not (is_function(left) and isinstance(right.node, Bracketed))
    if isinstance(left.node, Atom) and isinstance(right.node, Atom) and kinds == {"operand"}:
        words = min(len(left.node.text), len(right.node.text)) > 1
        if (left.node.text[-1:] + right.node.text[:1]).isdigit() or (words and typed):
            return True
    return right.kind == "operator" or (typed and not tight)
