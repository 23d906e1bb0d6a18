"""Builds the grammar that restricts a block of calls to the tools on offer."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from llguidance import regex_to_lark

from termchat.core.tools import Strings
from termchat.engine.calls.dialects import (
    FREE_SLOTS,
    GEMMA_QUOTE,
    CallDialect,
    CallForm,
    expand_slots,
)
from termchat.engine.calls.writer import member_key, notation, tagged_key
from termchat.engine.grammars.lark import ANY_TEXT, LarkRules, escaped, literal
from termchat.engine.grammars.schemas import (
    Schema,
    closed,
    json_rule,
    properties_of,
    rewritten,
    variants,
)

MOST_CALLS = 32
"""The limit for one reply. A small model may otherwise repeat a call until its context is full."""
_MOST_FLAGS = 64
_EVERY_TYPE = ("string", "number", "boolean", "null", "array", "object")
_ANY_KEY = r"[A-Za-z_][-A-Za-z0-9_]{0,63}"
_SINGLE_QUOTED = r"""/'([^'\\\x00-\x1f]|\\[nrt\\'"])*'/"""
_REST_OF_PATH = r'[^"<\\\x00-\x1f]*'
_OTHER_KEYS = {"additionalProperties", "patternProperties"}
_WHOLE_OBJECT = {"allOf", "anyOf", "oneOf", "minProperties", "maxProperties"}
_ANCHORED = re.compile(r"\^((?:[^$^|\\\[(]|\\.|\[(?:[^\]\\]|\\.)*\]|\([^$^()]*\))*)\$")


def add_calls(
    rules: LarkRules,
    dialect: CallDialect,
    tools: Mapping[str, Schema],
    cases: Mapping[str, Sequence[Mapping[str, Strings]]] | None = None,
    *,
    several: bool,
) -> list[str]:
    """Add the rules for a reply's calls, and return a body for each form they may begin in.

    A tool that has `cases` can be called only with arguments that fit one of them.
    """
    first = dialect.forms[0]
    arguments = {
        name: _any_case(rules, first, schema, (cases or {}).get(name, ()))
        for name, schema in tools.items()
    }

    def call(form: CallForm, before: str = "") -> str:
        """Add a call's rule. `before` joins the head's lexeme, so as not to pass for the closer."""
        heads = (f"{_marker(before + form.head, name=n)} {rule}" for n, rule in arguments.items())
        return rules.add(f"{rules.either(heads)} {literal(form.tail)}")

    blocks = []
    for form in dialect.forms:
        calls = call(form)
        if several and form.between is not None:
            calls += f" {call(form, form.between)}{{0,{MOST_CALLS - 1}}}"
        blocks.append(f"{_marker(form.opener + form.lead)} {calls} {literal(form.closer)}")
    if several and dialect.repeats:
        another = rules.add(f'"\\n"? {blocks[0]}')
        return [f"{block} {another}{{0,{MOST_CALLS - 1}}}" for block in blocks]
    return blocks


def _any_case(
    rules: LarkRules, form: CallForm, schema: Schema, cases: Sequence[Mapping[str, Strings]]
) -> str:
    """Cases differ in their first argument. Gemma sorts its arguments, so it cannot pick one."""
    if not cases or (form.shape == "gemma" and len(cases) > 1):
        cases = [{}]
    return rules.either(_ArgumentRules(rules, form, schema, case).arguments() for case in cases)


def _marker(text: str, **slots: str) -> str:
    slots = {name: escaped(value) for name, value in slots.items()}
    pattern = expand_slots(text, escaped, lambda slot: FREE_SLOTS[slot][0], **slots)
    return f"/{pattern}/" if pattern else ""


class _ArgumentRules:
    """The rules for one tool's arguments.

    Required ones come first, and then the others in any order: a model that had to keep to the
    schema's order would lose each argument that it thought of too late. Keywords that cannot be
    enforced are passed over, since the tool checks its own arguments.
    """

    def __init__(
        self, rules: LarkRules, form: CallForm, schema: Schema, case: Mapping[str, Strings]
    ) -> None:
        self._rules, self._form, self._shape, self._case = rules, form, form.shape, case
        self._root = closed(schema)
        self._comma = {"gemma": ",", "tagged": ""}.get(form.shape, ", ")
        self._known: dict[str, str] = {}

    def arguments(self) -> str:
        forms = variants(self._root, self._root)
        open_ended = any(form.get(key) for form in forms for key in _OTHER_KEYS)
        whole = open_ended or len(forms) > 1 or _WHOLE_OBJECT & self._root.keys()
        if whole and self._shape in ("object", "json"):
            return self._json(self._root | {"type": "object"})
        return self._rules.either(map(self._arguments, forms))

    def _arguments(self, schema: Schema) -> str:
        if self._case:
            schema = schema | {"properties": properties_of(schema) | dict(self._case)}
        if self._shape == "tagged":
            return self._members(schema, self._tagged)
        if self._shape == "gemma":
            return self._members(schema, self._member)
        if self._shape == "python":
            return self._members(schema, lambda key, own: self._keyed(key, "{}=", self._value(own)))
        return self._rules.add(f'"{{" {self._members(schema, self._json_member)} "}}"')

    def _members(self, schema: Schema, member: Callable[[str | None, Any], str]) -> str:
        """Add an object's members. `member` makes a rule from a key (None: any) and a schema."""
        listed, needed = properties_of(schema), schema.get("required")
        needed = list(dict.fromkeys(map(str, needed))) if isinstance(needed, list) else []
        keys = [*(key for key, own in listed.items() if own is not False), *needed]
        keys = sorted(set(keys)) if self._shape == "gemma" else list(dict.fromkeys(keys))
        required = [member(key, listed.get(key)) for key in keys if key in needed]
        optional = [member(key, listed[key]) for key in keys if key not in needed]
        free = []
        if any(map(schema.get, _OTHER_KEYS)) or not ({"properties", *_OTHER_KEYS} & schema.keys()):
            free = [member(None, schema.get("additionalProperties"))]
        if self._shape == "gemma":  # its template sorts the keys, so any may come first
            flagged = [member(key, listed.get(key)) for key in keys]
            if len(flagged) <= _MOST_FLAGS:
                wanted = [index for index, key in enumerate(keys) if key in needed]
                return self._in_any_order([], flagged, free, wanted)
        return self._in_any_order(required, optional[:_MOST_FLAGS], optional[_MOST_FLAGS:] + free)

    def _in_any_order(
        self, first: list[str], once: list[str], often: list[str], wanted: Sequence[int] = ()
    ) -> str:
        """Add a rule for `first`, then in any order `once` at most once and `often` freely.

        The rule's parameter has a bit for each of `once` that has been written. Those at the
        indices in `wanted` must be.
        """
        comma, rest = literal(self._comma), self._rules.name()
        ending = '""'
        for index in wanted:
            name = f"{self._rules.name()}::_"
            self._rules.define(name, f"{ending} %if bit_set({index})")
            ending = name
        choices = [ending, *(f"{comma} {each} {rest}::_" for each in often)]
        choices += [
            f"{comma} {each} {rest}::set_bit({bit}) %if bit_clear({bit})"
            for bit, each in enumerate(once)
        ]
        if not once:
            rest = f"{self._rules.add(f'{comma} {self._rules.either(often)}')}*" if often else ""
            starts = [f"{each} {rest}" for each in often]
        else:
            self._rules.define(f"{rest}::_", " | ".join(choices))
            starts = [f"{each} {rest}::{1 << bit:#x}" for bit, each in enumerate(once)]
            rest += "::0x0"
            starts += [f"{each} {rest}" for each in often]
        if first:
            return self._rules.add(f"{f' {comma} '.join(first)} {rest}")
        return self._rules.either(starts if wanted else ["", *starts])

    def _keyed(self, key: str | None, pattern: str, value: str) -> str:
        before, after = pattern.split("{}")
        name = _ANY_KEY if key is None else escaped(key)
        return self._rules.add(f"/{escaped(before)}{name}{escaped(after)}/ {value}")

    def _json_member(self, key: str | None, schema: Any) -> str:
        inside = key and json.dumps(key, ensure_ascii=False)[1:-1]
        return self._keyed(inside, '"{}": ', self._json(schema))

    def _member(self, key: str | None, schema: Any) -> str:
        if key is None:
            return self._keyed(None, member_key(self._shape, "{}"), self._value(schema))
        return self._rules.add(f"{literal(member_key(self._shape, key))} {self._value(schema)}")

    def _tagged(self, key: str | None, schema: Any) -> str:
        form, choices = self._form, []
        if isinstance(schema, Strings):
            value = self._strings(schema, "", form.value_end)
            return self._keyed(key, tagged_key(form, "{}", "string"), value)
        kinds = self._typed(schema)
        texts = [each for each in kinds if each["type"] == "string" and "enum" not in each]
        says_type = tagged_key(form, "", "string") != tagged_key(form, "", "null")
        for each in texts[:1] if texts and not says_type else kinds:
            kind, end = each["type"], literal(form.value_end)
            if each in texts:
                value = self._text(each if len(kinds) == 1 else {}, form.value_end)
            elif kind == "string":
                value = self._rules.either(literal(v + form.value_end) for v in each["enum"])
            else:  # some templates write these two as Python does, and so their models do
                python = [self._simple(each, "python")] if kind in ("boolean", "null") else []
                value = f"{self._rules.either([self._json(each), *python])} {end}"
            choices.append(self._keyed(key, tagged_key(form, "{}", kind), value))
        return self._rules.either(choices)

    def _value(self, schema: Any) -> str:
        """Add the rule for a value in Gemma's notation or in Python's."""
        if isinstance(schema, Strings):
            quote = GEMMA_QUOTE if self._shape == "gemma" else '"'
            return self._strings(schema, quote, quote)
        text = json.dumps(schema)
        if text not in self._known:
            self._known[text] = name = self._rules.name()
            choices = [self._simple(each, self._shape) for each in self._typed(schema)]
            self._rules.define(name, " | ".join(choices))
        return self._known[text]

    def _simple(self, schema: Schema, shape: str) -> str:
        kind, rules = schema["type"], self._rules
        values: Any = schema.get("enum") or {"boolean": [True, False], "null": [None]}.get(kind)
        if values:
            quoted = [repr(v) for v in values if shape == "python" and isinstance(v, str)]
            spellings = [notation(shape, value) for value in values]
            return rules.either(map(literal, [*spellings, *filter(_is_plain, quoted)]))
        if kind == "string" and shape == "gemma":
            return f"{literal(GEMMA_QUOTE)} {self._text(schema, GEMMA_QUOTE)}"
        if kind == "string" and not {"pattern", "format", "minLength", "maxLength"} & schema.keys():
            return f"{self._json(schema)} | {_SINGLE_QUOTED}"
        if kind == "object":
            return f'"{{" {self._members(schema, self._member)} "}}"'
        return self._array(schema) if kind == "array" else self._json(schema)

    def _array(self, schema: Schema) -> str:
        item = self._value(None if "prefixItems" in schema else schema.get("items"))
        least, most = _count(schema, "minItems") or 0, _count(schema, "maxItems")
        more = self._rules.add(f"{literal(self._comma)} {item}")
        count = f"{{{max(least - 1, 0)},{'' if most is None else most - 1}}}"
        items = self._rules.add(item if most == 1 else f"{item} {more}{count}") if most != 0 else ""
        return f'"[" {items}{"?" if items and not least else ""} "]"'

    def _text(self, schema: Schema, end: str) -> str:
        """Add the rule for a bare string and `end`, which ends where `value_pattern` ends it."""
        mark = escaped(end.strip("\n"))
        limits = []
        least, most = _count(schema, "minLength"), _count(schema, "maxLength")
        if least or most is not None:
            limits.append(f"/(?s:.{{{least or 0},{'' if most is None else most}}})/")
        if anchored := _ANCHORED.fullmatch(str(schema.get("pattern"))):
            limits.append(f"/{regex_to_lark(anchored[1], 'dw')}/")
        if limits:
            text = " & ".join([*limits, f"~/{ANY_TEXT}{mark}{ANY_TEXT}/"])
            return self._rules.terminal(f"({text}) {literal(end)}")
        if end.startswith("\n"):
            return self._rules.add(rf"/([^\n]*|{ANY_TEXT}\n){mark}\n/", "[lazy]")
        text = self._rules.add(f"/{ANY_TEXT}{mark}/", "[lazy]")
        return f"{text} {literal(end[len(end.rstrip()) :])}"

    def _strings(self, allowed: Strings, start: str, end: str) -> str:
        """Add the lexeme for one of some strings. Between plain quotes, it is written as JSON."""

        def spelt(text: str) -> str:
            return json.dumps(text, ensure_ascii=False)[1:-1] if end == '"' else text

        choices = [escaped(spelt(each)) for each in allowed.exactly]
        choices += [escaped(spelt(each)) + _REST_OF_PATH for each in allowed.starting]
        bodies = [f"/{'|'.join(choices)}/"] if choices else []
        # Narrowing this with `&`, as to rule out "", exhausts the lexer on a few kilobytes of code.
        text = allowed.within if end == '"' else allowed.within.replace(end.strip(), "")
        if words := [spelt(each) for each in re.findall(r"\w+|\W", text)]:
            bodies.append(self._rules.terminal(f"%regex {json.dumps({'substring_chunks': words})}"))
        return self._rules.terminal(f"{literal(start)} ({' | '.join(bodies)}) {literal(end)}")

    def _typed(self, schema: Any) -> list[Schema]:
        found = variants(schema, self._root)
        if all(each.get("type") in (*_EVERY_TYPE, "integer") for each in found):
            return found
        return [{"type": kind} for kind in _EVERY_TYPE]

    def _json(self, schema: Any) -> str:
        """Add the rule for a part of the tool's schema, with all that the part may refer to."""
        if isinstance(schema, Strings):
            return self._strings(schema, '"', '"')
        part = rewritten(schema, _relocated) if isinstance(schema, dict) else {}
        if '"$ref"' in json.dumps(part):
            part["$defs"] = {"tool": rewritten(self._root, _relocated)}
        return self._rules.add(json_rule(part, lenient=True, coerce_one_of=True))


def _relocated(schema: Schema) -> Schema:
    moved = {key: value for key, value in schema.items() if key not in ("$id", "$schema")}
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        moved["$ref"] = f"#/$defs/tool{reference[1:]}"
    return moved


def _is_plain(quoted: str) -> bool:
    return "\\" not in quoted


def _count(schema: Schema, key: str) -> int | None:
    value = schema.get(key)
    return value if type(value) is int and 0 <= value < 2**31 else None
