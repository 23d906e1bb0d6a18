import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.thinking import DIALECTS, GEMMA, HARMONY, TAGS, ThinkingSplitter, dialect_of

HARMONY_TOKENS = (
    "<|channel|> analysis <|message|> Hm . <|end|> <|start|> assistant <|channel|> final"
)
STREAMS = {
    "tags": (["<think>", "\n", "Hm", ".", "\n", "</think>", "\n\n", "Yes"], False),
    "tags spelt in pieces": (["<", "think", ">Hm.</", "think", ">", "Yes"], False),
    "opened by the template": (["Hm", ".", "\n", "</think>", "\n\n", "Yes"], True),
    "gemma 4": (["<|channel>", "thought", "\n", "Hm", ".", "<channel|>", "Yes"], False),
    "gpt-oss": ([*HARMONY_TOKENS.split(), "<|message|>", "Yes"], False),
}


def split(pieces, **state):
    splitter = ThinkingSplitter(**state)
    parts = [*map(splitter.feed, pieces), splitter.flush()]
    return tuple("".join(side) for side in zip(*parts, strict=True))


@pytest.mark.parametrize(("tokens", "opened"), STREAMS.values(), ids=STREAMS)
def test_thinking_is_told_from_the_answer(tokens, opened):
    assert split(tokens, thinking=opened) == ("Hm.", "Yes")


def test_an_answer_may_talk_about_the_tags_or_begin_like_one():
    assert split([" Use ", "<think>", " tags"]) == ("", "Use <think> tags")
    assert split(["<", "th", "ead>"]) == ("", "<thead>")
    assert split(["<thi"]) == ("", "<thi")


def test_thinking_streams_before_it_ends():
    assert ThinkingSplitter().feed("<think>So far </") == ("So far", "")


words = st.sampled_from(
    ["<think>", "</think>", "<|end|>", HARMONY.direct, GEMMA.opener, " ", "a", "<"]
)


@given(st.lists(words).map("".join), st.booleans(), st.integers(1, 9))
def test_the_result_does_not_depend_on_how_the_text_is_split(text, opened, size):
    pieces = [text[i : i + size] for i in range(0, len(text), size)]
    assert split(pieces, thinking=opened) == split([text], thinking=opened)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("thinking", "answer"), [("Hm.", "Yes"), ("Hm.", ""), ("", "Yes")])
def test_a_resumed_reply_reads_back_as_it_was(dialect, thinking, answer):
    assert split([dialect.resume("prompt\n", thinking, answer)]) == (thinking, answer)


def test_the_dialect_is_told_from_the_template():
    sources = ["<|start|>assistant<|channel|>final", "'<|channel>thought'", "<|im_start|>"]
    assert list(map(dialect_of, sources)) == [HARMONY, GEMMA, TAGS]
