"""Prepares a JSON schema for llguidance."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from termchat.core.errors import TermchatError
from termchat.core.text import one_line, valid_unicode

Schema = dict[str, Any]
SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
"""Fixed spacing forces all between two values, and keeps a reply from running on in white space."""

_SCHEMA_KEYS = {
    "items",
    "additionalItems",
    "additionalProperties",
    "contains",
    "not",
    "propertyNames",
}
_SCHEMA_KEYS |= {"if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
_SCHEMA_LIST_KEYS = {"allOf", "anyOf", "oneOf", "prefixItems", "items"}
_SCHEMA_MAP_KEYS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_COMBINING = ("properties", "$ref", "allOf", "anyOf", "oneOf")
_CHOOSING = {"allOf", "anyOf", "oneOf"}
_OUTLINE = ("type", "properties", "required", "items", "enum")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_ENFORCED_FORMATS = (*_FORMATS, "uri")
_DEEPEST = 60
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


def read_schema(text: str, what: str = "The JSON schema") -> Schema:
    try:
        schema = json.loads(text, parse_constant=int)  # `int` refuses NaN
        schema = json.loads(valid_unicode(json.dumps(schema, ensure_ascii=False, allow_nan=False)))
    except (ValueError, RecursionError) as error:
        problem = f"{what} is not valid JSON: {one_line(str(error))}."
        raise TermchatError("setting", problem) from error
    if not isinstance(schema, dict):
        raise TermchatError("setting", f'{what} must be an object, such as {{"type": "object"}}.')
    level: list[Any] = [schema]
    for _ in range(_DEEPEST * 2):
        level = [inner for outer in level for inner in _members(outer)]
    if level:
        raise TermchatError("setting", f"{what} is nested more than {_DEEPEST} deep. Flatten it.")
    return schema


def rewritten(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Apply `change` to each schema within a schema, innermost first, and to no other value."""
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMA_LIST_KEYS and isinstance(value, list):
            result[key] = [rewritten(each, change) for each in value]
        elif key in _SCHEMA_MAP_KEYS and isinstance(value, dict):
            result[key] = {name: rewritten(each, change) for name, each in value.items()}
        elif key in _SCHEMA_KEYS:
            result[key] = rewritten(value, change)
    return change(result)


def subschemas(schema: Schema) -> list[Schema]:
    found: list[Schema] = []

    def note(each: Schema) -> Schema:
        found.append(each)
        return each

    rewritten(schema, note)
    return found


def json_rule(schema: Schema, **options: bool) -> str:
    """Return the body of a Lark rule for the JSON that `schema` describes."""
    plain = rewritten(schema, _without_annotations) | {"x-guidance": SPACING | options}
    return "%json " + json.dumps(plain, ensure_ascii=False)


def closed(schema: Schema) -> Schema:
    """Forbid other properties in each object that lists its own, unless it mentions them.

    A schema that combines others is left open, since closing one would shut out the properties of
    the rest.
    """
    for each in subschemas(schema):
        combined = each.get("allOf")
        several = isinstance(combined, list) and len(combined) > 1
        if several or sum(key in each for key in _COMBINING) > 1:
            return schema
    result: Schema = rewritten(schema, _closed_object)
    return result


def outline(schema: Schema) -> Schema:
    """Reduce a schema to its names and types."""
    result: Schema = rewritten(schema, lambda each: {k: each[k] for k in _OUTLINE if k in each})
    return result


def check_counts(schema: Schema) -> None:
    """Refuse a `minProperties` that llguidance would let a reply meet by repeating one name."""
    for each in subschemas(schema):
        least, required = each.get("minProperties"), each.get("required")
        named = len(set(map(str, required))) if isinstance(required, list) else 0
        if isinstance(least, int | float) and least > named + 1:
            raise schema_error(
                "minProperties cannot be enforced beyond the required ones and one more"
            )


def schema_error(problem: str) -> TermchatError:
    return TermchatError(
        "setting", f"The JSON schema cannot be used: {problem.rstrip('.')}. Change or remove that."
    )


def explain_error(error: str) -> str:
    """Reword llguidance's error about a schema, to name the keyword at fault."""
    error = re.sub(r"^at \d+\(\d+\): failed to compile JSON schema: ", "", error)
    error = re.split(r"\n +\d+ \| ", error)[0]
    if keys := re.match(r"Unimplemented keys: \[(.*)\]", error):
        return f"{one_line(keys[1].replace(chr(34), ''))} cannot be enforced"
    if "oneOf" in error:
        return "oneOf cannot be enforced where its choices may overlap, though anyOf can"
    if "not present in a registry" in error:
        return "a $ref points outside the schema, and nothing is ever fetched"
    if "(?s:.{" in error:
        return "minLength or maxLength is too large"
    if cause := re.search(r"regex parse error:.*\nerror: ([^\n]*)", error, re.DOTALL):
        return f"a pattern cannot be enforced ({one_line(cause[1])})"
    return one_line(error)


def variants(schema: Any, root: Schema) -> list[Schema]:
    """List the simple schemas that a value may follow: each has one `type`, or none for any."""
    return list(_variants(schema, root, set())) or [{}]


def properties_of(schema: Schema) -> Schema:
    listed = schema.get("properties")
    return listed if isinstance(listed, dict) else {}


def with_all_properties(schema: Schema) -> Schema:
    """List the properties of a schema's choices at its root, where templates look for them."""
    found: dict[str, list[Any]] = {}
    for form in variants(schema, schema):
        for key, own in properties_of(form).items():
            found.setdefault(key, []).append(own)
    if found.keys() <= properties_of(schema).keys():
        return schema
    return schema | {"properties": {key: _any_of(each, schema) for key, each in found.items()}}


def _any_of(choices: list[Any], root: Schema) -> Any:
    """Describe a property that several choices have: by all its values, if each lists them."""
    simple = variants({"anyOf": choices}, root)
    if not all("enum" in each and each["type"] == simple[0]["type"] for each in simple):
        return choices[0]
    values = {json.dumps(value): value for each in simple for value in _members(each["enum"])}
    described = {key: value for key, value in choices[0].items() if key == "description"}
    return described | simple[0] | {"enum": list(values.values())}


def type_of(value: object) -> str:
    return "null" if value is None else _TYPES.get(type(value), "object")


def _variants(schema: Any, root: Schema, seen: set[int]) -> Iterator[Schema]:
    if not isinstance(schema, dict):
        yield {}
        return
    if id(schema) in seen or len(seen) > _DEEPEST * 4:
        return
    seen.add(id(schema))
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    has_members = "properties" in schema or isinstance(schema.get("required"), list)
    kinds = schema.get("type") or ("object" if has_members else None)
    if isinstance(values, list):
        for kind in dict.fromkeys(map(type_of, values)):
            yield {"type": kind, "enum": [value for value in values if type_of(value) == kind]}
    elif isinstance(schema.get("$ref"), str):
        yield from _variants(_referred(schema["$ref"], root), root, seen)
    elif _CHOOSING & schema.keys() and kinds in (None, "object"):
        own = {key: value for key, value in schema.items() if key not in _CHOOSING}
        forms = [own | {"type": kinds} if kinds else {}]
        for choices in _choices(schema)[:_DEEPEST]:
            found = [each for choice in choices for each in _variants(choice, root, seen)] or [{}]
            forms = [_merged(form, each) for form in forms for each in found][: _DEEPEST * 4]
        yield from forms
    else:
        for named in kinds if isinstance(kinds, list) else [kinds]:
            yield schema | {"type": named} if isinstance(named, str) else {}


def _choices(schema: Schema) -> list[list[Any]]:
    """List the groups of schemas of which a value has to follow one each."""
    groups = [[each] for each in _members(schema.get("allOf"))]
    return [*groups, *(_members(schema[key]) for key in ("anyOf", "oneOf") if key in schema)]


def _merged(first: Schema, second: Schema) -> Schema:
    """Combine two simple schemas that both hold. Where they differ, the second counts."""
    if first.get("type") != "object":
        return first | second
    outer, inner = properties_of(first), properties_of(second)
    listed = inner if second.get("additionalProperties") is False else outer | inner
    for key in outer.keys() & inner.keys():
        if isinstance(outer[key], dict) and isinstance(inner[key], dict):
            listed = listed | {key: outer[key] | inner[key]}
    required = [*_members(first.get("required")), *_members(second.get("required"))]
    return first | second | {"required": required} | ({"properties": listed} if listed else {})


def _referred(reference: str, root: Schema) -> Any:
    target: Any = root if reference.startswith("#") else None
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, dict) else None
    return target


def _members(value: object) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _without_annotations(schema: Schema) -> Schema:
    """Drop the keywords that constrain nothing here, but that llguidance would refuse."""
    ignored = {"format"} if schema.get("format") not in _ENFORCED_FORMATS else set()
    ignored |= set() if schema.get("uniqueItems") else {"uniqueItems"}
    return {key: value for key, value in schema.items() if key not in ignored}


def _closed_object(schema: Schema) -> Schema:
    listed, required = schema.get("properties"), schema.get("required", [])
    if not (listed and isinstance(listed, dict) and isinstance(required, list)):
        return schema
    open_by = {"additionalProperties", "patternProperties", "minProperties"} & schema.keys()
    if open_by or not all(str(name) in listed for name in required):
        return schema
    return schema | {"additionalProperties": False}
