"""Runs an untrusted Jinja template with bounds on its time and size."""

import json
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

TIME_LIMIT_S = 2
SIZE_LIMIT = 32 * 2**20


class SandboxedTemplate:
    """A Jinja template with the tags, filters and functions that Transformers provides."""

    def __init__(self, source: str) -> None:
        self._sandbox = _Sandbox()
        tree = _GuardInserter().visit(self._sandbox.parse(source))
        self._template = self._sandbox.from_string(tree.set_environment(self._sandbox))

    def render(self, **variables: object) -> str:
        self._sandbox.deadline = time.thread_time() + TIME_LIMIT_S
        parts, size = [], 0
        for part in self._template.generate(**variables):
            size += len(part)
            _check_size(size)
            parts.append(part)
        return "".join(parts)


class _GenerationTag(Extension):
    """Ignores `{% generation %}`, which marks text for training."""

    tags = {"generation"}  # noqa: RUF012 - Jinja declares it per instance

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**"})
    deadline = float("inf")

    def __init__(self) -> None:
        super().__init__(
            trim_blocks=True,
            lstrip_blocks=True,
            optimized=False,
            extensions=[loopcontrols, _GenerationTag],
        )
        self.globals["raise_exception"] = _refuse
        self.filters.update(tojson=_to_json, _timed=self._timed, _sized=_sized)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Also allow the list methods that Kimi's templates use. No list outlives a rendering."""
        listed = isinstance(obj, list) and attr in ("append", "pop")
        return listed or super().is_safe_attribute(obj, attr, value)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._check_time()
        return _sized(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            _check_size(_bit_length(left) * int(abs(right)) ** 2)
        elif operator == "*" and isinstance(left, Sized) != isinstance(right, Sized):
            _check_size(len(left) * right if isinstance(left, Sized) else left * len(right))
        elif operator == "*":
            _check_size(_bit_length(left) * _bit_length(right))
        return _sized(super().call_binop(context, operator, left, right))

    def _timed(self, items: Iterable[object]) -> Iterator[object]:
        for item in items:
            self._check_time()
            yield item

    def _check_time(self) -> None:
        if time.thread_time() > self.deadline:
            _refuse(f"it was still running after {TIME_LIMIT_S} seconds")


class _GuardInserter(NodeTransformer):
    """Adds a time check to each loop, and a size check to each concatenation and filter."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _with_filter("_timed", node.iter)
        elif isinstance(node, nodes.Concat) or (isinstance(node, nodes.Filter) and node.node):
            return _with_filter("_sized", node)
        return node


def _with_filter(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _bit_length(number: object) -> int:
    return number.bit_length() if isinstance(number, int) else 1


def _sized(value: object) -> object:
    if isinstance(value, str | list | tuple):
        _check_size(len(value))
    return value


def _check_size(size: float) -> None:
    if size > SIZE_LIMIT:
        _refuse("it builds a value of unreasonable size")


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)
