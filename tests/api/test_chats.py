"""What a chat can do besides sending: retry, compact, messages, attachments and schemas."""

import json
import sqlite3
import threading
import weakref
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, TypedDict

import pydantic
import pytest

import termchat
from termchat.store.sessions.file import SessionFile
from tests.remote.driving import calling, chunk, saying
from tests.support.serving import STALL, Answer
from tests.support.tiny import tiny_model

EARLIER = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "I am Marit."},
    {"role": "assistant", "content": "Hello."},
]


@dataclass
class AsDataclass:
    mood: Literal["good"]


class AsTypedDict(TypedDict):
    mood: Literal["good"]


class AsPydantic(pydantic.BaseModel):
    mood: Literal["good"]


AS_DICT = {"type": "object", "properties": {"mood": {"enum": ["good"]}}, "required": ["mood"]}


def asked(remote):
    return remote.requests[-1].body


def test_a_retry_takes_the_place_of_the_reply_which_stays_as_a_branch(remote, served, tmp_path):
    remote.replies(saying("Red"), saying("Blue"), saying("Yes"))
    chat = served.chat(session=tmp_path / "kept.toml", temperature=0)
    with pytest.raises(termchat.TermchatError, match="nothing to retry"):
        chat.retry()
    chat.send("A colour?")
    assert chat.retry(temperature=1).answer().text == "Blue" and asked(remote)["temperature"] == 1
    chat.send("Sure?").answer()
    assert [each["content"] for each in chat.messages] == ["A colour?", "Blue", "Sure?", "Yes"]
    assert asked(remote)["temperature"] == 0
    assert "Red" in [m.text for m in SessionFile(tmp_path / "kept.toml").read().messages.values()]


def test_a_chat_starts_from_messages_and_gives_them_back(remote, served):
    remote.replies(saying("Marit."))
    chat = served.chat(messages=EARLIER)
    assert chat.messages == EARLIER
    chat.send("Who am I?").answer()
    assert asked(remote)["messages"] == [*EARLIER, {"role": "user", "content": "Who am I?"}]
    assert served.chat(messages=chat.messages).messages == chat.messages
    assert served.chat(messages=EARLIER[:2]).retry().answer().text == "Marit."


@pytest.mark.parametrize("bad", ["Hi", {"role": "tool", "content": "7"}, EARLIER[0]])
def test_a_bad_message_is_refused_by_its_number(served, bad):
    with pytest.raises(termchat.TermchatError, match="Message 4"):
        served.chat(messages=[*EARLIER, bad])


def test_after_compact_the_model_reads_the_summary(remote, served):
    remote.replies(saying("Fine."), saying("She is Marit."), saying("Yes."))
    chat = served.chat(messages=EARLIER)
    with pytest.raises(termchat.TermchatError, match="no older turns"):
        chat.compact()
    chat.send("How are you?")
    assert "".join(reply := chat.compact()) == reply.answer().text == "She is Marit."
    chat.send("Well?").answer()
    seen = json.dumps(asked(remote)["messages"])
    assert "She is Marit." in seen and "I am Marit." not in seen and len(chat.messages) == 7


def test_a_chats_files_are_attached_once_and_stay(remote, served, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("The rent is 900.")
    remote.replies(saying("Yes"))
    chat = served.chat(attach=[notes])
    for question in ("Rent?", "Deposit?"):
        chat.send(question).answer()
        assert json.dumps(asked(remote)["messages"]).count("The rent is 900.") == 1
    with pytest.raises(termchat.TermchatError, match="absent"):
        chat.send("And this?", attach=tmp_path / "absent.txt")


@pytest.mark.parametrize("schema", [AS_DICT, AsDataclass, AsTypedDict, AsPydantic])
def test_a_schema_is_a_dict_or_a_class(schema, tmp_path, remote, served):
    path = str(tiny_model(tmp_path / "any.gguf", says=None))
    answer = termchat.ask("Mood?", model=path, schema=schema, threads=1, ctx=1024, seed=1)
    assert json.loads(answer.text) == {"mood": "good"}
    remote.replies(saying("{}"))
    served.chat(schema=schema).send("Mood?").answer()
    sent = asked(remote)["response_format"]["json_schema"]["schema"]
    assert (sent["type"], list(sent["properties"])) == ("object", ["mood"])


def test_a_remotes_reply_that_is_no_whole_json_is_a_failure(remote, served):
    remote.replies(saying('{"mood": "go'))
    with pytest.raises(termchat.TermchatError, match="does not complete its schema"):
        served.chat(schema=AS_DICT).send("Mood?").answer()


def test_a_value_that_is_no_schema_is_refused(served):
    with pytest.raises(termchat.TermchatError, match="schema cannot be used"):
        served.chat(schema=object())


def test_ask_takes_load_options(tiny, remote):
    with pytest.raises(termchat.TermchatError, match="context holds 256"):
        termchat.ask("word " * 100, model=str(tiny), ctx=256, threads=1)
    remote.replies(saying("Yes"))
    assert termchat.ask("Well?", remote=remote.url).text == "Yes"


def test_functions_run_on_the_thread_that_waits(remote, served):
    with closing(sqlite3.connect(":memory:")) as database:  # which refuses any other thread

        def plain() -> int:
            return database.execute("SELECT 7").fetchone()[0]

        async def awaited() -> int:
            return plain() + 1

        remote.replies(calling("plain", "awaited"), saying("Done"))
        answer = served.chat(tools=[plain, awaited]).send("Go").answer()
    assert [call.result for call in answer.tool_calls] == ["7", "8"]


def test_closing_ends_a_reply_that_another_thread_waits_for(model):
    reply = model.chat().send("Go", ignore_eos=True)
    next(pieces := iter(reply))
    (closer := threading.Thread(target=model.close)).start()
    assert len(reply.answer().text) == 1 + len(list(pieces))
    closer.join()


def test_a_loop_that_is_collected_on_the_runtimes_thread_stops_its_reply(remote, served):
    remote.replies(Answer([chunk("So far"), STALL]))
    reply = served.chat().send("Go")
    next(pieces := iter(reply))
    served._thread.call(pieces.close)
    assert reply.answer().finish_reason == "cancelled"


def test_a_model_that_is_dropped_is_freed_at_once(tiny):
    model = termchat.load(tiny, threads=1, ctx=256)
    model.chat(max_tokens=1).send("Hi").answer()
    alive = weakref.ref(model)
    del model
    assert alive() is None
    assert all(thread.name != "inference" for thread in threading.enumerate())
