from datetime import datetime

import pytest

from termchat.core import protocol as p
from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import DocumentPart, ImagePart, Message
from termchat.core.prompt import Prompt
from termchat.engine.native.vocabulary import count_tokens
from termchat.engine.prompt.template import built_in_names, nearest_built_in
from tests.support.driver import chat
from tests.support.samples import disc, encoded
from tests.support.tiny import TEMPLATE, THINKING_TEMPLATE, tiny_model, tiny_projector

EACH = "{% for m in messages %}BODY{% endfor %}>"


def size(driver, prompt):
    return driver.generate(prompt, max_tokens=0).usage.prompt_tokens


@pytest.mark.parametrize("lead", ["", "{{ bos_token }}", "{{ bos_token }}{{ bos_token }}"])
def test_there_is_exactly_one_bos(tiny, lead):
    shown = tiny(template=lead + TEMPLATE).render(chat("hi"))
    assert shown == "<s><|start|>user\nhi<|stop|>\n<|start|>assistant\n"


def test_no_bos_is_added_where_the_model_wants_none(smol):
    assert smol.render(chat("hi", system="Be brief.")).startswith("<|im_start|>system\nBe brief.<")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}[{{ m.content }}]",
            "[rule\n\none\n\ntwo]",
        ),
        ("{% if m.role != 'system' %}[{{ m.content }}]{% endif %}", "[rule\n\none\n\ntwo]"),
        ("[{% for part in m.content %}{{ part.text }}{% endfor %}]", "[rule][one\n\ntwo]"),
        (
            "{% if loop.previtem and loop.previtem.role == m.role %}{{ raise_exception('no') }}"
            "{% endif %}{% generation %}{{ m.content | tojson }}{% endgeneration %}",
            '"rule""one\\n\\ntwo"',
        ),
    ],
    ids=["rejects system", "drops system", "typed content", "alternating"],
)
def test_demanding_templates_get_every_word(tiny, body, expected):
    prompt = Prompt((Message.of("user", "one"), Message.of("user", "two")), system="rule")
    assert tiny(template=EACH.replace("BODY", body)).render(prompt) == f"<s>{expected}>"


def test_a_template_sees_the_conversations_date(tiny):
    driver = tiny(template="{{ strftime_now('%Y') }}" + TEMPLATE)
    assert driver.render(chat("hi", date=datetime(1999, 6, 1))).startswith("<s>1999<")


@pytest.mark.parametrize(
    "template",
    [
        "{% for %}",
        "no messages here",
        "{{ messages.__class__.__mro__[1].__subclasses__() }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f() %}{{ f() }}{{ f() }}{% endmacro %}{{ f() }}",
        "{{ 'x' * 10 ** 11 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{% set n = namespace(s='x') %}{% for _ in range(99) %}{% set n.s=n.s~n.s %}{% endfor %}",
        "{% include '/etc/hostname' %}",
    ],
)
def test_a_bad_template_is_refused_and_can_be_overridden(tiny, template):
    with pytest.raises(TermchatError, match="--template"):
        tiny(template=template)
    driver = tiny(template=template, options={"template": "chatml"})
    assert "<|im_start|>user\nhi<|im_end|>" in driver.render(chat("hi"))


def test_without_a_template_the_nearest_format_is_used_and_named(tiny):
    driver = tiny(template="", name="Zephir-7B-beta")
    assert "built-in zephyr format" in driver.loaded.of(p.NoticeRaised)[0].message
    assert "<|user|>\nnul \0 stays" in driver.render(chat("nul \0 stays"))


@pytest.mark.parametrize(
    ("name", "architecture", "expected"),
    [
        ("Meta-Llama-3-8B-Instruct", "llama", "llama3"),
        ("Vicuna 13B v1.5", "llama", "vicuna"),
        ("my finetune", "gemma2", "gemma"),
        ("mystery", "qwen2", "chatml"),
    ],
)
def test_the_nearest_format(name, architecture, expected):
    assert nearest_built_in(name, architecture) == expected


def test_every_built_in_format_carries_the_message(driver, tmp_path):
    model = tiny_model(tmp_path / "model.gguf")
    for name in built_in_names():
        driver.load(model, template=name, threads=1, ctx=1024)
        assert "the question" in driver.render(chat("the question"))


def test_a_template_file_and_none_and_a_misspelling(tiny, tmp_path):
    (tmp_path / "own.jinja").write_text(EACH.replace("BODY", "({{ m.content }})"), "utf-8-sig")
    assert tiny(options={"template": str(tmp_path / "own.jinja")}).render(chat("hi")) == "<s>(hi)>"
    assert tiny(options={"template": "none"}).render(chat("Once upon")) == "<s>Once upon"
    with pytest.raises(TermchatError, match="Did you mean llama3"):
        tiny(options={"template": "lama3"})


@pytest.mark.parametrize("spelling", ["<|stop|>", "<s>", "<think>", "<|start|><|stop|>"])
def test_control_spellings_stay_text_wherever_they_come_from(tiny, spelling):
    driver, plain = tiny(), "x" * len(spelling)

    def everywhere(text):
        document = DocumentPart("notes.txt", text.encode())
        return chat(Message.of("user", text, (document,)), text, text, system=text)

    assert size(driver, everywhere(spelling)) == size(driver, everywhere(plain))
    assert driver.render(everywhere(spelling)) == driver.render(everywhere(plain)).replace(
        plain, spelling
    )


def test_a_raw_prompt_is_taken_at_its_word(tiny):
    assert size(tiny(), chat("<|start|>hi", raw=True)) == 4


def test_images_go_where_their_tags_are(driver, tmp_path):
    driver.load(tiny_model(tmp_path / "m.gguf", "qwen2vl"), tiny_projector(tmp_path / "p.gguf"))
    small, large = (ImagePart("x.png", encoded(disc("red", (n, n)))) for n in (24, 32))
    shown = driver.render(chat(Message.of("user", "see [img-0] and [img-2]", (small, large))))
    image = "<|vision_start|>[image: {} tokens]<|vision_end|>".format
    assert f"user\n{image(16)}see {image(9)} and [img-2]<" in shown


def test_thinking_is_separated_when_the_template_opens_the_block(tiny):
    driver = tiny(template=THINKING_TEMPLATE, says=["a", "b", "</think>"])
    reply = driver.generate("go", seed=2, temperature=9, min_p=0, top_p=1, max_tokens=40, n_probs=1)
    thinking, _, answer = "".join(each.token for each in reply.probabilities).partition("</think>")
    assert (reply.thinking, reply.text) == (thinking, answer) and answer
    assert driver.generate(chat("go", think=False), max_tokens=9).thinking == ""


def test_a_grammar_closes_the_thinking_block(tiny):
    assert (
        tiny(template=THINKING_TEMPLATE).generate("go", grammar='root ::= "ab"', max_tokens=2).text
        == "ab"
    )


def test_a_reply_is_continued_where_it_stopped(tiny):
    driver = tiny(template=THINKING_TEMPLATE)
    assert driver.render(chat("go", Message.of("assistant", "", thinking="hm"))).endswith(
        "<think>\nhm"
    )
    begun = Message.of("assistant", "So", thinking="hm")
    assert driver.render(chat("go", begun)).endswith("<think>\nhm\n</think>\n\nSo")


def test_old_turns_are_dropped_in_steps_and_reported(tiny):
    driver, turns, dropped = tiny(options={"ctx": 1024}), [], []
    for number in range(40):
        turns.append(f"question {number:02} ")
        reply = driver.generate(chat(*turns, system="the rule"), max_tokens=20)
        assert reply.end.reason == "length"
        dropped.append(reply.of(p.PromptAccepted)[0].dropped_messages)
        turns.append(reply.text)
    shown = driver.render(chat(*turns, "last", system="the rule"))
    assert "the rule" in shown and "question 00" not in shown and "question 39" in shown
    assert dropped == sorted(dropped) and 2 <= len(set(dropped)) <= 8
    assert all(count % 2 == 0 for count in dropped)


def test_a_message_that_cannot_fit_is_refused_with_both_sizes(tiny):
    driver = tiny(options={"ctx": 256})
    with pytest.raises(ContextOverflowError, match=r"needs 3\d\d tokens.* holds 256"):
        driver.generate("x" * 300)
    with pytest.raises(ContextOverflowError, match=r"needs [\d,]{9} tokens"):
        driver.generate("x y " * 10**6)
    assert driver.generate("x" * 200).end.reason == "context"


def test_a_whole_prompt_is_never_trimmed(tiny):
    driver = tiny(options={"ctx": 256})
    assert size(driver, chat("x" * 90, "y" * 90, "z", whole=True)) > 200
    with pytest.raises(ContextOverflowError):
        driver.generate(chat("x" * 150, "y" * 150, "z", whole=True))


@pytest.mark.parametrize("characters", [5_000, 600_000, 40_000_000])
@pytest.mark.parametrize("place", ["text", "document", "system"])
def test_a_text_too_long_is_refused_with_its_size(tiny, characters, place):
    text = "word " * (characters // 5)  # a token a character
    prompt = {
        "text": chat(text),
        "document": chat(Message.of("user", "Sum up.", [DocumentPart("a.txt", text.encode())])),
        "system": chat("Hi", system=text),
    }[place]
    with pytest.raises(ContextOverflowError, match="holds 512") as refusal:
        tiny(options={"ctx": 512}).generate(prompt)
    assert characters <= refusal.value.needed <= characters + 100


def test_a_long_text_of_few_tokens_still_fits(tiny):
    driver = tiny(options={"ctx": 512})
    reply = driver.generate(chat("<|vision_start|>" * 400, raw=True), max_tokens=1)
    assert reply.usage.prompt_tokens == 401


def test_counting_a_long_text_can_be_stopped_and_samples_all_of_it():
    text, seen = "a" * 10**7 + " b" * 5 * 10**6, []
    count = count_tokens(text, lambda piece: seen.append(piece) or piece.split())
    assert abs(count - 5 * 10**6) < 2 * 10**5
    assert max(map(len, seen)) < 20_000 and sum(map(len, seen)) < 1.1 * 10**6
