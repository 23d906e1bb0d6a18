"""The choices of a turn with documents. The engine here counts a word as a token."""

from pathlib import Path

import pytest

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.loading import LocalModel, Remote, RemoteModel
from termchat.core.message import DocumentPart, Message
from termchat.media.layout import lay_out
from termchat.runtime import events, questions
from termchat.runtime.documents import by_parts
from termchat.runtime.documents.attachments import attach
from termchat.runtime.documents.read_choice import with_choice
from termchat.runtime.models.resolver import ResolvedModel
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.turn.turn import TurnState
from termchat.runtime.workspace import Flags, Workspace
from tests.support.scripted import ScriptedEngine
from tests.support.settling import settle, until

FILLER = "The tide came in and went out again, as it does on every other day of the year."
FACTS = {40: "Marit painted the lamp.", 120: "Osvald mended the bell.", 121: "He was seventy."}


def log(lines=200, name="log.txt"):
    text = "\n".join(FACTS.get(number, FILLER) for number in range(1, lines + 1))
    return DocumentPart(name, text.encode())


class Chatting:
    def __init__(self, path=None, *, remote=False, keep=True, interactive=False, **flags):
        self.engine, self.heard = ScriptedEngine(), []
        self.engine.drops = not remote
        self.runtime = Runtime(
            Workspace(Flags(**flags)), self.engine.start, interactive=interactive
        )
        self.session = Session(self.runtime, Overlay(), path, keep=keep)
        self.session.observer = self.heard.append
        spec = RemoteModel(Remote("r", "http://r"), "m") if remote else LocalModel("m", Path("m"))
        self.session.use(self.runtime.model(ResolvedModel(spec)))

    def start(self, text, *files, read="auto"):
        stored = [a for f in files for a in attach(f, self.session.saver.folder)]
        conversation = self.session.conversation
        question = with_choice(Message.of("user", text, stored), conversation.branch(), read)
        return self.session.send(question)

    async def ask(self, *arguments, **options):
        turn = self.start(*arguments, **options)
        await turn.task
        await settle(self.runtime)
        return turn

    async def ask_about(self, text, *paths, read="auto"):
        """Attach paths as a front does."""
        turn = self.session.send(await questions.compose(self.session, text, paths, read))
        await turn.task
        await self.session.saver.flush()
        assert not turn.error
        return turn

    @property
    def notices(self):
        return [event.message for event in self.heard if type(event) is events.Noticed]

    @property
    def prompts(self):
        """The text of each request for a reply or a note."""
        return [text_of(command.prompt) for command in self.engine.of(p.Generate)]


def text_of(prompt):
    return "\n".join([prompt.system, *("".join(lay_out(each)) for each in prompt.messages)])


def modes(turn):
    return {name: each.mode for each in turn.reply.readings for name in each.documents}


async def test_a_document_that_fits_goes_whole_and_the_file_stays_format_1():
    chat = Chatting()
    turn = await chat.ask("Who painted the lamp?", log(41))
    assert modes(turn) == {"log.txt": "whole"}
    assert log(41).source.decode() in chat.prompts[-1]
    assert events.DocumentsRead(turn.reply.readings) in chat.heard
    assert chat.session.saver.path.read_text().startswith("format = 2")


async def test_one_that_does_not_is_searched_and_the_sources_are_what_was_sent():
    chat = Chatting()
    (reading,) = (await chat.ask("Who painted the lamp?", log())).reply.readings
    assert (reading.mode, FACTS[40] in reading.passages[0].text) == ("passages", True)
    assert 0 < reading.read < reading.total
    assert all(
        f"{each.label}:\n```\n{each.text}\n```" in chat.prompts[0] for each in reading.sources
    )
    assert FACTS[120] not in chat.prompts[0]


async def test_a_follow_up_adds_its_own_passages_behind_an_unchanged_prompt_also_after_a_restart():
    chat = Chatting()
    await chat.ask("Who painted the lamp?", log())
    resumed = Chatting(chat.session.saver.path)
    await resumed.ask("Who mended the bell?")
    assert resumed.prompts[0].startswith(chat.prompts[0])
    assert FACTS[120] in resumed.prompts[0]


async def test_passages_that_are_still_in_view_are_sources_but_are_not_sent_again():
    chat = Chatting()
    await chat.ask("Who mended the bell?", log())
    (reading,) = (await chat.ask("Why?")).reply.readings
    assert FACTS[120] in reading.in_view[0].text
    assert chat.prompts[-1].count(FACTS[120]) == 1


async def test_every_source_is_in_the_window_however_long_the_chat_gets():
    chat = Chatting()
    await chat.ask("Who mended the bell?", log())
    chat.engine.replies.extend(["word " * 100] * 9)
    for question in ("And the lamp?", "What of the tide?", "Who mended the bell?") * 3:
        turn = await chat.ask(question)
        seen = turn.prompt.seen_from(turn.context.dropped)
        window = "".join(part for message in seen for part in lay_out(message))
        assert all(source.text in window for source in turn.reply.readings[0].sources)
    assert turn.reply.dropped > 0


async def test_a_whole_document_that_has_dropped_out_is_searched_from_then_on():
    chat = Chatting()
    assert modes(await chat.ask("Hello", log(45))) == {"log.txt": "whole"}
    turn = await chat.ask("Who painted the lamp?")
    assert (modes(turn), turn.reply.dropped) == ({"log.txt": "passages"}, 2)


async def test_a_small_document_goes_whole_beside_a_large_one():
    note = DocumentPart("note.txt", b"Ask about the lamp.")
    turn = await Chatting().ask("Who painted it, the lamp?", log(), note)
    assert modes(turn) == {"note.txt": "whole", "log.txt": "passages"}


@pytest.mark.parametrize("question", ["Summarise this.", "Review it", ""])
async def test_a_question_about_the_whole_has_every_part_read(question):
    chat = Chatting()
    (reading,) = (await chat.ask(question, log())).reply.readings
    *parts, final = chat.prompts
    assert (reading.mode, reading.total) == ("parts", len(parts))
    assert sum(part.count(FILLER) for part in parts) == 200 - len(FACTS)
    assert FILLER not in final
    assert reading.passages[0].where.startswith("lines 1-")
    assert reading.passages[-1].where.endswith("-200")


@pytest.mark.parametrize("question", ["Any zeppelins?", "Wo steht die Zusammenfassung?"])
async def test_when_nothing_fits_the_model_is_told_so_and_nothing_is_read(question):
    chat = Chatting()
    (reading,) = (await chat.ask(question, log())).reply.readings
    assert reading.extent == f"nothing in {reading.total} passages fits the question"
    assert chat.prompts == [
        f"\nA search of log.txt found nothing on the message below.\n\n{question}"
    ]
    resumed = Chatting(chat.session.saver.path)
    await resumed.ask("Who painted the lamp?")
    assert resumed.prompts[0].startswith(chat.prompts[0])


async def test_chosen_passages_stay_passages_for_a_question_about_the_whole():
    (reading,) = (await Chatting().ask("Summarise this.", log(), read="passages")).reply.readings
    assert (reading.mode, reading.passages[0].where[:8]) == ("passages", "lines 1-")


@pytest.mark.parametrize("cache", [True, False])
async def test_stopping_takes_the_question_back_and_parts_already_read_are_not_read_again(
    cache, folders
):
    chat = Chatting(cache=cache)
    chat.engine.hold_replies = True
    turn = chat.start("Summarise this.", log())
    for count in (1, 2):
        await until(lambda count=count: len(chat.prompts) == count)
        chat.engine.finish()
    await until(lambda: len(chat.prompts) == 3)
    assert (turn.state, turn.context.work.label[:17]) == (
        TurnState.READING_DOCUMENTS,
        "reading part 3 of",
    )
    turn.stop()
    await settle(chat.runtime)
    assert (turn.state, chat.engine.replying) == (TurnState.WITHDRAWN, False)
    assert not chat.session.conversation.messages
    read = chat.prompts[:2]
    again = Chatting() if cache else chat
    again.engine.hold_replies, again.engine.commands = False, []
    assert modes(await again.ask("Give me a short summary", log())) == {"log.txt": "parts"}
    assert len(again.prompts) > 2
    assert not set(read) & set(again.prompts)
    assert (folders.cache / "entries").exists() == cache


async def test_notes_that_do_not_fit_are_combined_until_they_do():
    chat = Chatting()
    chat.engine.replies.extend(f"note {n} " + "word " * 90 for n in range(100))
    turn = await chat.ask("Summarise this.", log(1000))
    (reading,) = turn.reply.readings
    assert len(reading.passages) < 8 < reading.total < len(chat.prompts) - 1
    assert reading.passages[-1].where.endswith("-1000")
    assert turn.reply.finish == "stop"


async def test_a_part_that_is_refused_is_read_in_halves():
    chat = Chatting()
    chat.engine.refusals.append(TermchatError("context", "Too long."))
    (reading,) = (await chat.ask("Summarise this.", log())).reply.readings
    assert len(reading.passages) == reading.total + 1
    assert sum(prompt.count(FILLER) for prompt in chat.prompts[1:]) == 200 - len(FACTS)


async def test_too_many_parts_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr(by_parts, "MOST_PARTS", 3)
    chat = Chatting()
    assert "the limit is 3." in (await chat.ask("Summarise this.", log())).error.message
    assert not chat.prompts


async def test_a_later_choice_takes_up_the_documents_again():
    chat = Chatting()
    await chat.ask("Who painted the lamp?", log(41), read="passages")
    assert modes(await chat.ask("And the bell?", read="passages")) == {"log.txt": "passages"}
    assert modes(await chat.ask("And the tide?", read="whole")) == {"log.txt": "whole"}
    assert [len(m.documents) for m in chat.session.conversation.branch()[::2]] == [1, 0, 1]


async def test_a_remote_that_refuses_the_whole_gets_passages():
    chat = Chatting(remote=True)
    chat.engine.refusals.append(TermchatError("context", "Too long."))
    turn = await chat.ask("Who painted the lamp?", log())
    assert (modes(turn), turn.error) == ({"log.txt": "passages"}, None)
    assert [prompt.count(FILLER) > 150 for prompt in chat.prompts] == [True, False]


async def test_a_remote_that_refuses_everything_ends_the_turn_with_its_words():
    chat = Chatting(remote=True)
    chat.engine.refusals.extend([TermchatError("context", "Too long.")] * 20)
    assert (await chat.ask("Who painted the lamp?", log())).error.kind == "context"
    assert len(chat.prompts) < 10


async def test_a_missing_document_is_said_to_be_missing_and_its_passages_stay():
    chat = Chatting()
    await chat.ask("Who painted the lamp?", log())
    (stored,) = (chat.session.saver.folder / "attachments").iterdir()
    stored.unlink()
    await chat.ask("Who mended the bell?")
    assert chat.prompts[1].startswith(chat.prompts[0])
    assert any("log.txt is missing" in e.message for e in chat.heard if type(e) is events.Noticed)


async def test_a_pinned_message_stays_in_view_with_its_question():
    chat = Chatting()
    chat.engine.replies.append("The code is 4711.")
    pinned = (await chat.ask("What is the code?")).reply
    chat.session.conversation.update(pinned.id, pinned=True)
    for _ in range(3):
        turn = await chat.ask("word " * 300)
    seen = [message.text for message in turn.prompt.seen_from(turn.context.dropped)]
    assert seen[:2] == ["What is the code?", "The code is 4711."]
    assert len(seen) + turn.reply.dropped == len(turn.prompt.messages) > len(seen)


async def test_a_summary_stands_in_for_older_turns_whose_documents_are_then_searched():
    chat = Chatting()
    first = (await chat.ask("Hello", log(41), read="whole")).reply
    chat.session.conversation.update(first.id, summary="They said hello.")
    turn = await chat.ask("Who painted the lamp?")
    assert turn.prompt.system.endswith("They said hello.")
    assert (len(turn.prompt.messages), modes(turn)) == (1, {"log.txt": "passages"})
