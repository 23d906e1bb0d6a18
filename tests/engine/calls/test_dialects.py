"""The grammar, the parser and the writer of each dialect agree with one another."""

import json
import random

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llguidance import LLMatcher, LLTokenizer

from termchat.core.thinking import ThinkingSplitter
from termchat.core.tools import Strings
from termchat.engine.calls.dialects import DIALECTS
from termchat.engine.calls.grammar import add_calls
from termchat.engine.calls.parser import CallParser
from termchat.engine.calls.reader import WrittenCall
from termchat.engine.calls.writer import write_calls
from termchat.engine.grammars.lark import LarkRules
from termchat.engine.grammars.schemas import with_all_properties

BYTES = LLTokenizer("byte")
PLACE = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "floor": {"type": ["integer", "null"]}},
    "required": ["city"],
}
TOOLS = {
    "book": {
        "type": "object",
        "properties": {
            "note": {"type": "string"},
            "nights": {"type": "integer", "minimum": 1, "maximum": 9},
            "code": {"type": "string", "pattern": "^[A-Z]{2}[0-9]$"},
            "quiet": {"type": "boolean"},
            "room": {"enum": ["single", "double", 3]},
            "guests": {"type": "array", "items": {"type": "string"}, "maxItems": 2},
            "place": {"$ref": "#/$defs/Place"},
        },
        "required": ["note", "nights"],
        "$defs": {"Place": PLACE},
    },
    "book-now": {"type": "object", "properties": {}},
}
TEXT = st.text(st.sampled_from(list("aé😀 \n\t\"'\\<>{}[],:=1")), max_size=8)
TEXT |= st.sampled_from(["</tool_call>", "12", "true", "null", '{"a": 1}', " padded "])
ARGUMENTS = st.fixed_dictionaries(
    {"note": TEXT, "nights": st.integers(1, 9)},
    optional={
        "code": st.just("AB1"),
        "quiet": st.booleans(),
        "room": st.sampled_from(["single", 3]),
        "guests": st.lists(TEXT, max_size=2),
        "place": st.fixed_dictionaries({"city": TEXT}, optional={"floor": st.none() | st.just(2)}),
    },
)
each_dialect = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)


def matcher_for(dialect):
    rules = LarkRules()
    start = add_calls(rules, dialect, TOOLS, several=True)[0]
    matcher = LLMatcher(BYTES, rules.grammar(start), log_level=0)
    assert not matcher.get_error()
    return matcher


def accepts(matcher, text):
    matcher = matcher.deep_copy()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


def in_order(value):
    """With the required keys first."""
    if not isinstance(value, dict):
        return value
    first = [key for key in ("note", "nights", "city") if key in value]
    return {key: in_order(value[key]) for key in (*first, *value)}


def parsed(dialect, pieces, **splitter):
    parser = CallParser(ThinkingSplitter(**splitter), dialect, TOOLS)
    parts = [*map(parser.feed, pieces), parser.flush()]
    thinking, text = ("".join(getattr(p, name) for p in parts) for name in ("thinking", "text"))
    return thinking, text, [call for part in parts for call in part.calls]


@each_dialect
def test_what_is_written_is_allowed_and_read_back(dialect):
    matcher = matcher_for(dialect)

    @settings(max_examples=8)
    @given(ARGUMENTS)
    def check(arguments):
        arguments = in_order(arguments)
        calls = [WrittenCall("book", arguments), WrittenCall("book-now", {})][: 1 + dialect.several]
        text = write_calls(dialect, calls)
        assert accepts(matcher, text)
        assert parsed(dialect, text) == parsed(dialect, [text]) == ("", "", calls)

    check()


@each_dialect
def test_all_that_the_grammar_allows_is_read_as_valid_calls(dialect):
    start, chance = matcher_for(dialect), random.Random(0)
    ends = (dialect.forms[0].value_end or '<|"|>').encode()
    for _ in range(6):
        matcher, text = start.deep_copy(), b""
        while not matcher.is_accepting():
            allowed = [byte for byte, on in enumerate(matcher.compute_logit_bias()[:256]) if on]
            closing = [each for each in (ends, b'"', b"'") if len(allowed) > 100]
            piece = chance.choice([bytes([chance.choice(allowed)]), *closing])
            if matcher.validate_tokens(list(piece)) == len(piece):
                matcher.consume_tokens(list(piece))
                text += piece
        _, shown, calls = parsed(dialect, text.decode())
        assert calls and not shown, text
        for name, arguments in calls:
            jsonschema.validate(arguments, TOOLS[name])


@each_dialect
@pytest.mark.parametrize(
    "call",
    [
        WrittenCall("cancel", {}),
        WrittenCall("book", {"note": "x"}),
        WrittenCall("book", {"note": "x", "nights": 10}),
        WrittenCall("book", {"note": "x", "nights": 1, "room": "suite"}),
        WrittenCall("book-now", {"unknown": 1}),
    ],
    ids=["name", "missing", "range", "enum", "unknown"],
)
def test_a_wrong_call_is_not_allowed(dialect, call):
    assert not accepts(matcher_for(dialect), write_calls(dialect, [call]))


@each_dialect
def test_a_call_that_is_cut_short_gives_neither_a_call_nor_its_markup(dialect):
    text = write_calls(dialect, [WrittenCall("book", {"note": "x", "nights": 1})])
    assert parsed(dialect, text[:-1]) == ("", "", [])


def test_optional_arguments_come_in_any_order_and_once():
    matcher, start = matcher_for(DIALECTS["prompted"]), '"note": "", "nights": 1'
    call = '<tool_call>[{{"name": "book", "arguments": {{{}}}}}]</tool_call>'.format
    assert accepts(matcher, call(f'{start}, "room": 3, "quiet": true'))
    assert not accepts(matcher, call(f'{start}, "quiet": true, "quiet": true'))


def test_within_thinking_a_call_counts_only_at_the_start_of_a_line():
    dialect, call = DIALECTS["hermes"], WrittenCall("book-now", {})
    text = write_calls(dialect, [call])
    assert parsed(dialect, f"Hm.\n{text}", thinking=True) == ("Hm.", "", [call])
    assert parsed(dialect, f"Write {text}", thinking=True) == (f"Write {text}", "", [])


def test_a_bare_call_counts_only_where_the_answer_begins():
    text = json.dumps({"name": "book-now", "parameters": {}})
    assert parsed(DIALECTS["llama-3"], text)[2] == [("book-now", {})]
    assert parsed(DIALECTS["llama-3"], f"Like {text}") == ("", f"Like {text}", [])


def choice(action, **properties):
    listed = {"action": {"const": action}, **properties}
    return {"type": "object", "properties": listed, "required": list(listed)}


CHOICES = [choice("find", zip={"type": "string"}), choice("move", floor={"type": "integer"})]
FIND, MOVE = {"action": "find", "zip": "12"}, {"action": "move", "floor": 12}
EITHER = [{"required": ["zip"]}, {"required": ["floor"]}]
FLAT = {"zip": {"type": "string"}, "floor": {"type": "integer"}}


@each_dialect
@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"oneOf": CHOICES}, [FIND, MOVE], [{}, {"action": "move", "zip": "12"}]),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"anyOf": CHOICES}}}, [FIND, MOVE], [{}]),
        ({"properties": FLAT, "anyOf": EITHER}, [{"zip": "12"}, {"floor": 12}], [{}]),
        ({"allOf": [{"properties": FLAT}, EITHER[0]]}, [{"zip": "12"}], [{"floor": 12}]),
        ({}, [{}, {"city": "Oslo", "floor": 12}], []),
    ],
    ids=["oneOf", "$ref", "anyOf", "allOf", "any"],
)
def test_a_schema_need_not_list_its_arguments_at_its_root(dialect, schema, right, wrong):
    tools, rules = {"go": {"type": "object"} | schema}, LarkRules()
    start = add_calls(rules, dialect, tools, several=False)[0]
    matcher = LLMatcher(BYTES, rules.grammar(start), log_level=0)
    for arguments in (*right, *wrong):
        text = write_calls(dialect, [WrittenCall("go", arguments)])
        assert accepts(matcher, text) == (arguments in right), text
        if arguments in right:
            calls = CallParser(ThinkingSplitter(), dialect, tools).feed(text).calls
            assert calls == [("go", arguments)]


def test_a_template_finds_the_arguments_of_every_choice():
    shown = with_all_properties({"type": "object", "oneOf": CHOICES})["properties"]
    assert shown == {"action": {"type": "string", "enum": ["find", "move"]}, **FLAT}
    assert with_all_properties(TOOLS["book"]) == TOOLS["book"]


KEYWORDS = st.sampled_from(["type", "properties", "required", "enum", "oneOf", "allOf", "$ref"])
MALFORMED = st.recursive(
    st.sampled_from([True, None, 1, "object", "string", "#", {"enum": 1, "type": "string"}]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60)
@given(MALFORMED, MALFORMED)
def test_a_malformed_choice_hides_no_argument_of_another(junk, own):
    schema = {"type": "object", "oneOf": [{"properties": {"a": own}}, junk, *CHOICES]}
    assert {"a", "zip", "floor"} <= with_all_properties(schema)["properties"].keys()


@each_dialect
def test_a_call_has_to_fit_one_of_its_tools_cases(dialect):
    text = {"type": "string"}
    tools = {"edit": {"properties": {"path": text, "old": text}, "required": ["path", "old"]}}
    ini = {"path": Strings(("é (1).ini",)), "old": Strings(within='[a]\n\tport = "8\\0"\nhost')}
    library = {"path": Strings(("b",), ("lib/",))}
    right = [("é (1).ini", ']\n\tport = "8\\0"'), ("é (1).ini", "host"), ("lib/x y", "any")]
    wrong = [("é (1).ini", old) for old in ("por", "port=")] + [("c", "host")]
    is_gemma = dialect.forms[0].shape == "gemma"
    for cases, fitting in (([ini], right[:2]), ([ini, library], right + wrong * is_gemma)):
        start = add_calls(rules := LarkRules(), dialect, tools, {"edit": cases}, several=False)[0]
        matcher = LLMatcher(BYTES, rules.grammar(start), log_level=0)
        for path, old in (*right, *wrong):
            call = write_calls(dialect, [WrittenCall("edit", {"path": path, "old": old})])
            assert accepts(matcher, call) == ((path, old) in fitting), call
