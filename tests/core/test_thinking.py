import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.thinking import ThinkingSplitter
from termchat.core.thinking_dialects import DIALECTS, GEMMA, HARMONY, MARKERS, TAGS, dialect_of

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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<|channel|>final <|constrain|>json<|message|>{}", ("", "{}")),
        ("<|channel|>analysis to=python code<|message|>1+1<|end|>", ("1+1", "")),
        ("<|channel|>commentary<|message|>Hm.<|end|><|start|>assistant<|channel|>fi", ("Hm.", "")),
        (
            "<|channel|>final<|message|>Yes.<|end|><|start|>assistant<|channel|>analysis<|message|>"
            "Hm.<|end|><|start|>assistant<|channel|>final<|message|>No.<|end|>",
            ("Hm.", "Yes.No."),
        ),
        ("<|channel|>" + "word " * 50, ("", "word " * 50)),
    ],
)
def test_no_header_of_gpt_oss_is_shown(text, expected):
    assert split(text, dialect=HARMONY) == split([text]) == expected


def test_only_the_closer_of_the_open_block_ends_it():
    assert split(["<think>Is <|end|> a token?</think>Yes"]) == ("Is <|end|> a token?", "Yes")


def test_a_marker_of_the_models_own_is_not_taken_for_anothers_that_starts_alike():
    text = "<|start|>assistant to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>Yes"
    assert split(text, dialect=DIALECTS["muse"]) == ("Hm.", "Yes")


def test_an_ending_is_dropped_only_at_the_end():
    text = "<think>Hm.</think><response>Write </response> last.</response>"
    assert split(text, dialect=DIALECTS["granite"]) == ("Hm.", "Write </response> last.")
    assert split(["<response>a</response>"]) == ("", "<response>a</response>")


words = st.sampled_from([*MARKERS, "<|channel|>", "<|message|>", " ", "\n", "a", "<", "x" * 99])


@given(
    st.lists(words).map("".join),
    st.sampled_from([None, *DIALECTS.values()]),
    st.booleans(),
    st.integers(1, 9),
)
def test_the_result_does_not_depend_on_how_the_text_is_split(text, dialect, opened, size):
    pieces = [text[i : i + size] for i in range(0, len(text), size)]
    state = {"dialect": dialect, "thinking": opened}
    assert split(pieces, **state) == split([text], **state)


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
@pytest.mark.parametrize(("thinking", "answer"), [("Hm.", "Yes"), ("Hm.", ""), ("", "Yes")])
def test_a_resumed_reply_reads_back_as_it_was(dialect, thinking, answer):
    text = dialect.resume("prompt\n", thinking, answer)
    assert split([text], dialect=dialect) == (thinking, answer)
    assert dialect.common_words or split([text]) == (thinking, answer)


def test_the_dialect_is_told_from_the_template():
    sources = ["<|start|>assistant<|channel|>final", "'<|channel>thought'", "<|im_start|>"]
    assert list(map(dialect_of, sources)) == [HARMONY, GEMMA, TAGS]
