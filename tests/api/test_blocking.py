import json

import numpy as np
import pytest

import termchat
from termchat.store.sessions.file import SessionFile
from tests.remote.driving import DONE, chunk, saying
from tests.support.samples import circle
from tests.support.serving import Answer, scripted_remote, termchat_server
from tests.support.tiny import tiny_model


def test_a_reply_streams_and_the_next_reads_only_what_is_new(text_model):
    with termchat.load(text_model.path, ctx=1024) as model:
        chat = model.chat(system="Be brief.", temperature=0, max_tokens=12)
        reply = chat.send("What is the capital of France?")
        pieces, first = list(reply), reply.answer()
        second = chat.send("And of Italy?").answer()
    assert len(pieces) > 1 and "".join(pieces) == first.text
    assert "Paris" in first.text and "Rome" in second.text
    assert second.usage.cached_tokens >= first.usage.prompt_tokens
    assert first.timings.load_s > 0 == second.timings.load_s


def test_an_image_is_seen_and_remembered(vision_model, tmp_path):
    with termchat.load(vision_model.path, image_detail="fast") as model:
        chat = model.chat(temperature=0, max_tokens=10)
        asked = chat.send("What colour is the circle?", attach=circle(tmp_path / "a.png", "red"))
        assert "red" in asked.answer().text.lower()
        assert chat.send("What shape is it?").answer().usage.cached_tokens > 64


def test_leaving_the_loop_stops_the_reply_and_keeps_it(text_model, tmp_path):
    with termchat.load(text_model.path) as model:
        reply = model.chat(session=tmp_path / "kept.toml").send("Go on.", ignore_eos=True)
        for _ in reply:
            break
        answer = reply.answer()
    assert SessionFile(answer.session).read().branch()[-1].text == answer.text != ""
    assert answer.finish_reason == "cancelled"


def test_a_session_is_created_and_then_resumed(model, tmp_path):
    path = tmp_path / "new" / "chat.toml"
    (tmp_path / "notes.txt").write_text("notes")
    chat = model.chat(session=path, system="rule", max_tokens=3)
    first = chat.send("one", attach=[tmp_path / "notes.txt"]).answer()
    second = model.chat(session=str(path)).send("two", max_tokens=5).answer()
    saved = SessionFile(path).read()
    assert [m.text for m in saved.branch()] == ["one", first.text, "two", second.text]
    assert (len(first.text), len(second.text), saved.system) == (3, 5, "rule")
    assert (path.parent / saved.branch()[0].attachments[0].path).read_text() == "notes"


def test_a_send_waits_for_the_reply_before_it(model, folders):
    chat = model.chat(max_tokens=7)
    first, second = chat.send("one"), chat.send("two")
    assert second.answer().usage.prompt_tokens > first.answer().usage.prompt_tokens + 7
    assert not folders.sessions.exists()


def test_a_refusal_raises_and_leaves_the_chat_usable(model):
    chat = model.chat(max_tokens=2)
    with pytest.raises(termchat.TermchatError, match="context holds 512"):
        list(chat.send("word " * 200_000))
    assert chat.send("go").answer().usage.prompt_tokens < 30


def test_read_chooses_how_a_document_reaches_the_model(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("The tide came in.\n\n" * 40 + "Osvald mended the bell.")
    with termchat.load(tiny_model(tmp_path / "tiny.gguf"), threads=1, ctx=2048) as model:
        chat = model.chat(max_tokens=2)
        assert chat.send("Who mended the bell?", attach=path).answer().sources == []
        source = (
            model.chat(max_tokens=2).send("Bell?", attach=path, read="passages").answer().sources[0]
        )
        assert source.name == "notes.txt" and source.text.endswith("mended the bell.")
        with pytest.raises(termchat.TermchatError, match="Did you mean passages"):
            chat.send("Who?", read="pasages")


def test_a_closed_model_says_so(model):
    chat = model.chat()
    model.close()
    with pytest.raises(termchat.TermchatError, match="closed"):
        chat.send("go").answer()


@pytest.mark.parametrize(
    ("arguments", "cause"), [({"model": "absent"}, "No model is named"), ({"ctxx": 1}, "mean ctx")]
)
def test_a_bad_load_raises(arguments, cause):
    with pytest.raises(termchat.TermchatError, match=cause):
        termchat.load(**arguments)


def test_a_remote_is_used_like_a_local_model(tmp_path):
    path = tiny_model(tmp_path / "tiny.gguf")
    with termchat_server(tmp_path, "-m", str(path)) as (url, _), termchat.load(remote=url) as model:
        answer = model.chat().send("go", max_tokens=4).answer()
    assert (len(answer.text), answer.model.partition("@")[0]) == (4, "tiny")


def test_a_batch_answers_in_order_and_reads_a_shared_system_prompt_once(text_model):
    asked = [f"What is the capital of {land}?" for land in ("France", "Italy", "Japan")]
    with termchat.load(text_model.path, ctx=1024, threads=1) as model:
        *answers, bad = model.batch(
            [*asked, {"prompt": "Hi", "top_k": "many"}],
            system="You know the capital of every country. " * 10,
            temperature=0,
            max_tokens=10,
        )
    for answer, city in zip(answers, ("Paris", "Rome", "Tokyo"), strict=True):
        assert city in answer.text
    assert all(answer.usage.cached_tokens > 80 for answer in answers[1:])
    assert bad.finish_reason == "error" and bad.error.message.startswith("Prompt 4: top_k")


def test_texts_are_embedded_and_the_wrong_kind_of_model_says_so(embedding_model, text_model):
    with termchat.load(embedding_model.path, threads=1) as embedder:
        cat, kitten, rates = np.array(embedder.embed(["A cat.", "A kitten.", "Rates rose."]))
        assert cat @ kitten > 0.6 > 0.3 > cat @ rates and cat.shape == (384,)
        assert len(embedder.embed(["word " * 5000], dimensions=8)[0]) == 8
        with pytest.raises(termchat.TermchatError, match="is an embedding model"):
            embedder.chat().send("Hi").answer()
    refused = pytest.raises(termchat.TermchatError, match="embedding model")
    with termchat.load(text_model.path, ctx=256, threads=1) as model, refused:
        model.embed(["A cat."])


def test_a_function_is_a_tool_and_a_named_tool_runs_only_if_allowed(tmp_path, monkeypatch):
    def weather(city: str) -> str:
        """The forecast."""
        return f"Snow in {city}"

    def call(index, name, **arguments):
        return {"index": index, "function": {"name": name, "arguments": json.dumps(arguments)}}

    monkeypatch.chdir(tmp_path)
    calls = [
        call(0, "weather", city="Oslo"),
        call(1, "files_list"),
        call(2, "shell_run", command=""),
    ]
    with scripted_remote() as remote, termchat.load(remote=remote.url) as model:
        remote.replies(Answer([chunk("Wait.", tool_calls=calls), DONE]), saying("It snows."))
        reply = model.chat(tools=[weather, "files", "shell"], allow=["files.*"]).send("Snow?")
        assert "".join(reply) == reply.answer().text == "Wait.\n\nIt snows."
    first, listing, shell = reply.answer().tool_calls
    assert (first.arguments, first.result) == ({"city": "Oslo"}, "Snow in Oslo")
    assert (listing.name, listing.error, shell.error) == ("files.list", None, "denied")


def test_what_precedes_a_remotes_lone_closing_tag_is_thinking():
    with scripted_remote() as remote, termchat.load(remote=remote.url) as model:
        remote.replies(saying("Hmm", "</think>", "Yes"))
        answer = model.chat().send("Well?").answer()
    assert (answer.thinking, answer.text) == ("Hmm", "Yes")
