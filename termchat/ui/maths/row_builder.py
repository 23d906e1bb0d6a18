"""Collects the nodes of one row, pairing its brackets and attaching its scripts."""

from dataclasses import replace

from termchat.ui.maths.nodes import (
    NOTHING,
    TYPED_SPACE,
    Atom,
    Bracketed,
    CannotTypesetError,
    Node,
    Nodes,
    Scripts,
    kind_of,
)

_BARS = ("|", "‖")


class RowBuilder:
    """Builds a row. It pairs brackets without `\\left` too, so they grow and are one factor."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._unclosed: list[tuple[int, str]] = []
        """The index and the text of each bracket that is not closed yet."""
        self._group: Nodes = ()
        """The nodes in the last braces, as long as nothing has followed them."""

    @property
    def depth(self) -> int:
        return len(self._unclosed)

    def nodes(self) -> Nodes:
        return _strip_spaces(self._nodes)

    def add(self, nodes: Nodes, *, braced: bool) -> None:
        if not braced and len(nodes) == 1 and isinstance(nodes[0], Atom):
            self._add_atom(nodes[0])
        else:
            self._nodes += nodes or [NOTHING] * braced
        self._group = nodes if braced else ()

    def add_script(self, script: Nodes, *, above: bool) -> None:
        nodes, group = self._nodes, self._group
        self._group = ()
        if len(group) > 1 and any(kind_of(node) in ("binary", "relation") for node in group):
            nodes[-len(group) :] = [Bracketed("(", group, ")")]
        while nodes and nodes[-1] == TYPED_SPACE:
            nodes.pop()
        base = nodes.pop() if nodes and kind_of(nodes[-1]) not in ("open", "space") else NOTHING
        if self._unclosed and self._unclosed[-1][0] >= len(nodes):
            self._unclosed.pop()
        if isinstance(base, Scripts) and (base.above if above else base.below):
            if not group:
                raise CannotTypesetError
            base = Bracketed("(", (base,), ")")
        scripts = base if isinstance(base, Scripts) else Scripts(base)
        nodes.append(replace(scripts, above=script) if above else replace(scripts, below=script))

    def _add_atom(self, atom: Atom) -> None:
        if atom.kind == "close" and atom.text not in _BARS:
            while self._unclosed and self._unclosed[-1][1] in _BARS:
                self._unclosed.pop()
        bar = atom.text in _BARS and atom.kind == "operand"
        closes_bar = bar and self._unclosed and self._unclosed[-1][1] == atom.text
        if self._unclosed and (atom.kind == "close" or closes_bar):
            start, left = self._unclosed.pop()
            body = _strip_spaces(self._nodes[start + 1 :])
            self._nodes[start:] = [Bracketed(left, body, atom.text)]
            return
        if atom.kind == "open" or (bar and self._may_open_bar()):
            self._unclosed.append((len(self._nodes), atom.text))
        if atom.text == ":" and self._nodes[-1:] == [TYPED_SPACE]:
            atom = Atom(":", "relation")
        self._nodes.append(atom)

    def _may_open_bar(self) -> bool:
        """Tell whether a bar opens a pair. In brackets, one after an operand divides: P(A|B)."""
        last = next((node for node in reversed(self._nodes) if kind_of(node) != "space"), None)
        return not (self._unclosed and last and kind_of(last) == "operand")


def _strip_spaces(nodes: list[Node]) -> Nodes:
    kept = [index for index, node in enumerate(nodes) if node != TYPED_SPACE]
    return tuple(nodes[kept[0] : kept[-1] + 1]) if kept else ()
