"""Makes a tool of a typed Python function."""

import dataclasses
import inspect
import json
import logging
import re
import typing
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.tools import ToolSpec
from termchat.tools.tool import (
    Arguments,
    CallContext,
    Review,
    StopSignal,
    Tool,
    ToolError,
    ToolOutput,
)

Caller = Callable[[Callable[[], object], StopSignal], object]
"""Has a function called on another thread, and waits for its value."""
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
log = logging.getLogger(__name__)


class TypedFunction:
    """A function whose annotations give a JSON schema, and check and convert a call's arguments.

    A parameter of the type `CallContext` is hidden from the model, and gets the call's context.
    """

    def __init__(self, function: Callable[..., object], name: str) -> None:
        self._function, self._name = function, name
        signature = inspect.signature(function, eval_str=True)
        # A partial's bound keywords are the program's choice, and may be secrets.
        bound = getattr(function, "keywords", {})
        self._hidden: list[str] = []
        self._defaults: dict[str, object] = {}
        fields: list[Any] = []
        for key, parameter in signature.parameters.items():
            kind = Any if parameter.annotation is parameter.empty else parameter.annotation
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise TypeError(f"its parameter {key} cannot be passed by name")
            if kind is CallContext:
                self._hidden.append(key)
            elif parameter.kind in _BY_NAME and key not in bound:
                optional = parameter.default is not parameter.empty
                self._defaults |= {key: parameter.default} if optional else {}
                fields.append((key, kind, msgspec.NODEFAULT if not optional else msgspec.UNSET))
        self._fields = {key: kind for key, kind, _ in fields}
        self._shape = msgspec.defstruct(
            "_Arguments", fields, kw_only=True, forbid_unknown_fields=True
        )

    def spec(self) -> ToolSpec:
        """Describe the tool from the function's docstring, in Google, NumPy or Sphinx style."""
        import docstring_parser

        doc = docstring_parser.parse(inspect.getdoc(_unwrapped(self._function)) or "")
        notes = {param.arg_name: param.description for param in doc.params}
        _, definitions = msgspec.json.schema_components([self._shape])
        schema = definitions.pop("_Arguments")
        schema.pop("title")
        for key, field in schema["properties"].items():
            if note := notes.get(key) or _annotated_note(self._fields[key]):
                field.setdefault("description", " ".join(note.split()))
            if isinstance(default := self._defaults.get(key), str | int | float):
                field["default"] = default
        schema |= {"$defs": definitions} if definitions else {}
        description = (doc.description or "").strip()
        return ToolSpec(self._name, description, json.dumps(schema, ensure_ascii=False))

    def converted(self, arguments: Arguments) -> dict[str, Any]:
        """Convert the arguments that were given to the types that the function takes."""
        try:
            given = msgspec.structs.asdict(msgspec.convert(arguments, self._shape, strict=False))
        except msgspec.ValidationError as error:
            raise ToolError(f"The arguments do not suit {self._name}: {error}.") from None
        return {key: value for key, value in given.items() if value is not msgspec.UNSET}

    def run(self, arguments: Arguments, stop: StopSignal, call: Caller | None = None) -> ToolOutput:
        given = self.converted(arguments) | dict.fromkeys(self._hidden, stop)
        try:
            bound = partial(self._function, **given)
            value = call(bound, stop) if call else bound()
            if inspect.iscoroutine(value):
                import asyncio

                value = asyncio.run(value)
            return _output(value)
        except ToolError:
            raise
        except TermchatError as error:
            raise ToolError(error.message) from error
        except Exception as error:
            log.info("%s failed", self._name, exc_info=True)
            raise ToolError(f"{type(error).__name__}: {error}") from error


def builtin_tool(
    name: str,
    function: Callable[..., object],
    review: Callable[..., Review],
    *,
    only_reads: bool = False,
) -> Tool:
    """Make a built-in tool. `review` takes the call's context, and its arguments by name."""
    typed = TypedFunction(function, name)

    def reviewed(arguments: Arguments, context: CallContext) -> Review:
        return review(context=context, **typed.converted(arguments))

    return Tool(typed.spec(), typed.run, reviewed, only_reads)


def program_tool(function: Callable[..., object], call: Caller | None = None) -> Tool:
    """Make a tool of a function that was given to the Python API. It runs unasked."""
    name = getattr(_unwrapped(function), "__name__", type(function).__name__)
    try:
        if not re.fullmatch(r"\w+", name):
            raise TypeError("it has no name. Define it with def")
        typed = TypedFunction(function, name)
        spec = typed.spec()
    except (TypeError, NameError, ValueError) as error:
        problem = str(error).partition(" - ")[0]  # msgspec goes on with advice for its own users
        raise TermchatError("setting", f"{name} cannot be a tool: {problem}.") from error
    return Tool(spec, partial(typed.run, call=call), trusted=True)


def _unwrapped(function: Callable[..., object]) -> object:
    """Return the function inside a `functools.partial`, or else the function itself."""
    return getattr(function, "func", function)


def _annotated_note(kind: object) -> str:
    """Return the text in an annotation such as `Annotated[int, "How many"]`."""
    notes = typing.get_args(kind)[1:] if typing.get_origin(kind) is typing.Annotated else ()
    return next((note for note in notes if isinstance(note, str)), "")


def _output(value: object) -> ToolOutput:
    if isinstance(value, ToolOutput):
        return value
    if isinstance(value, str):
        return ToolOutput(value)
    return ToolOutput(
        "" if value is None else json.dumps(value, ensure_ascii=False, default=_plain)
    )


def _plain(value: Any) -> object:
    if dataclasses.is_dataclass(value):  # msgspec would leave out some fields' defaults
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return msgspec.to_builtins(value, enc_hook=str)
