"""Replies that are held to a JSON schema or to a grammar."""

import json
import re
from decimal import Decimal

import jsonschema
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.engine.sampling.sampler import Sampler
from tests.support.driver import chat
from tests.support.tiny import TEMPLATE, THINKING_TEMPLATE

STARS = {
    "type": "object",
    "properties": {"stars": {"type": "integer", "minimum": 1, "maximum": 5}},
    "required": ["stars"],
}
SMALL = st.integers(0, 3)
KEYS = st.sampled_from(["a", "b", 'q"', "é", "type"])
LEAVES = st.one_of(
    st.sampled_from([{}, {"type": "boolean"}, {"type": ["string", "null"]}, {"const": "a\n\\"}]),
    st.sampled_from([{"enum": [1, "x", None, [2]]}, {"type": "integer", "multipleOf": 7}]),
    st.sampled_from([r"^\d{4}$", "^[a-c]+-x$", "b"]).map(
        lambda x: {"type": "string", "pattern": x}
    ),
    st.builds(lambda n, m: {"type": "string", "minLength": n, "maxLength": n + m}, SMALL, SMALL),
    st.builds(
        lambda kind, n, m: {"type": kind, "exclusiveMinimum": n, "maximum": n + m},
        st.sampled_from(["integer", "number"]),
        st.integers(-200, 200),
        st.integers(1, 99),
    ),
)


def containers(inner):
    objects = st.builds(
        lambda own, count, others: (
            {"type": "object", "properties": own, "required": list(own)[:count]} | others
        ),
        st.dictionaries(KEYS, inner, max_size=3),
        SMALL,
        st.fixed_dictionaries({}, optional={"additionalProperties": st.booleans() | inner}),
    )
    arrays = st.builds(
        lambda items, n, m: {"type": "array", "items": items, "minItems": n, "maxItems": n + m},
        *(inner, SMALL, SMALL),
    )
    return objects | arrays | st.lists(inner, min_size=1, max_size=3).map(lambda x: {"anyOf": x})


class Tree(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=4)
    children: list["Tree"] = pydantic.Field(max_length=1)


@pytest.fixture
def babbler(tiny, monkeypatch):
    """Writes any byte at all, but leans towards those that end a value."""
    driver, sample = tiny(says=None), Sampler.sample

    def leaning(self, logits, constraint):
        logits[:] = 0
        logits[[*b'"]},\n\\', self._vocabulary.eos]] = 3.5
        return sample(self, logits, constraint)

    monkeypatch.setattr(Sampler, "sample", leaning)
    free = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 600}
    return lambda seed=0, **held: driver.generate("go", seed=seed, **free | held)


def test_a_reply_that_ends_in_stop_always_validates(babbler):
    reasons = []

    @settings(max_examples=25)
    @given(st.recursive(LEAVES, containers, max_leaves=5))
    def check(schema):
        for seed in range(3):
            reply = babbler(seed, schema=json.dumps(schema), stop=('"', "1"))
            reasons.append(reply.end.reason)
            if reply.end.reason == "stop":
                jsonschema.validate(json.loads(reply.text, parse_float=Decimal), schema)

    check()
    assert reasons.count("stop") > 0.8 * len(reasons)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": {"any": {"description": "No type."}}, "required": ["any"]},
        {"type": "array", "items": {}},
        {"type": "array", "items": {"type": "null"}, "maxItems": 5000},
        {"type": "string", "maxLength": 20_000, "format": "of my own"},
        {"type": "string", "pattern": r"^\[[a-z]+]$"},
        {"oneOf": [{"type": "null"}, {"type": "boolean"}]},
        Tree.model_json_schema(),
    ],
    ids=["untyped", "any items", "many items", "long", "bracket", "oneOf", "recursive"],
)
def test_ordinary_schemas_are_taken(babbler, schema):
    reply = babbler(schema=json.dumps(schema))
    jsonschema.validate(json.loads(reply.text), schema)


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"not": {"type": "string"}}, "not cannot"),
        ({"if": {"type": "string"}, "then": {"minLength": 1}}, "if"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf"),
        ({"type": "object", "minProperties": 3}, "minProperties"),
        ({"type": "string", "pattern": "(?<=a)b"}, "pattern"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "minimum"),
        ({"$ref": "other.json"}, "$ref"),
        (json.loads('{"items":' * 200 + "{}" + "}" * 200), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_enforced_is_refused_by_its_keyword(babbler, schema, named):
    with pytest.raises(TermchatError, match=re.escape(named)):
        babbler(schema=json.dumps(schema))


@pytest.mark.parametrize(
    "held",
    [
        {"schema": '{"$ref": "#"}'},
        {"schema": '{"type": "array", "minItems": 100000000}'},
        {"schema": '{"type": "string", "pattern": "^((a{999}){999}){999}$"}'},
        {"grammar": 'root ::= "a" root'},
        {"grammar": 'root ::= e root "a" | "a"\ne ::= ""'},
        {"grammar": 'root ::= (("a"{999}){999}){999}'},
        {"grammar": 'root ::= "a"{5,2}'},
        {"grammar": "root ::= " + "(" * 10**5},
        {"grammar": "".join(f"r{n} ::= r{n + 1}\n" for n in range(50_000)) + "root ::= r0"},
    ],
    ids=range(9),
)
def test_a_hard_constraint_is_followed_or_refused_and_the_engine_goes_on(babbler, held):
    try:
        assert babbler(**held, max_tokens=20).end.reason in ("stop", "length")
    except TermchatError as error:
        assert error.kind == "setting"
    assert babbler(grammar='root ::= "ok"').text == "ok"


@pytest.mark.parametrize(
    ("grammar", "text"),
    [
        ('root ::= [a-z]+ "s"', "cats"),  # a greedy lexer would never reach the s
        ('root ::= "a" | "ab" | "abc" "d"?', "abc"),
        ('# a list\nroot ::= item+\nitem ::= "- " [^\\n]+ "\\n" # one line', "- é\n- 😀\n"),
        ('root ::= (\n  "x"{2,3} |\n  "y"{2,}\n) "\\x21\\u00e9" .', "yyyy!é?"),
        ('root ::= my-rule [-+\\]]\nmy-rule ::= | "z"', "]"),
        ('root ::= "a" </think> !</think>', "a</think>b"),
    ],
)
def test_gbnf_means_what_it_does_in_llama_cpp(tiny, wants, grammar, text):
    wants(text)
    reply = tiny(says=None).generate("go", grammar=grammar, max_tokens=30)
    assert (reply.text, reply.end.reason) == (text, "stop")


def test_forced_tokens_are_decoded_together(tiny, batches):
    driver = tiny(options={"speculate": False})
    reply = driver.generate("go", grammar='root ::= [ab] "onlythisway" [ab] "andthenthis"')
    assert re.fullmatch("[ab]onlythisway[ab]andthenthis", reply.text)
    assert [len(runs[0].tokens) for runs in batches[1:]] == [12]


def test_probabilities_are_given_for_forced_tokens_too(tiny):
    reply = tiny().generate("go", grammar='root ::= "forced"', n_probs=1)
    assert [each.token for each in reply.probabilities] == list("forced")


def test_forced_tokens_keep_to_the_limits_of_a_reply(tiny):
    driver, endless = tiny(options={"ctx": 256, "batch": 16}), 'root ::= "a" root'
    assert driver.generate("go", grammar=endless, max_tokens=7).text == "a" * 7
    assert driver.generate("go", grammar=endless).end.reason == "context"
    watch = driver.after(5, p.TokenGenerated, p.Cancel)
    assert driver.generate("go", grammar=endless, watch=watch).text == "a" * 5


@pytest.mark.parametrize("template", [THINKING_TEMPLATE, "{# <think> #}" + TEMPLATE])
def test_a_model_thinks_before_a_schema_only_when_asked_to(tiny, wants, template):
    driver, schema = tiny(says=None, template=template), json.dumps(STARS)
    wants('Many.\n</think>\n\n{"stars": 87}')
    asked = driver.generate(chat("Rate.", think=True), schema=schema)
    unasked = driver.generate("Rate.", schema=schema)
    assert (asked.thinking, unasked.thinking) == ("Many.", "")
    for reply in (asked, unasked):
        jsonschema.validate(json.loads(reply.text), STARS)


def test_a_bound_reply_cannot_end_within_its_thinking(tiny, wants):
    wants("Hm.")
    driver = tiny(says=["H", "m", ".", "<|stop|>"], template=THINKING_TEMPLATE)
    reply = driver.generate(chat("Rate.", think=True), schema=json.dumps(STARS), max_tokens=9)
    assert reply.end.reason == "length"


def test_a_reply_that_was_cut_short_is_continued_under_its_schema(tiny):
    prompt = chat("Rate.", Message.of("assistant", '{"sta'))
    rest = tiny(says=None).generate(prompt, schema=json.dumps(STARS)).text
    jsonschema.validate(json.loads('{"sta' + rest), STARS)
