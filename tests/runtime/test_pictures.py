"""Which of a document's pictures a model is shown."""

from pathlib import Path

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.loading import LocalModel
from termchat.core.message import DocumentPart
from termchat.media.layout import lay_out
from termchat.runtime import events
from termchat.runtime.documents.pictures import MOST_PICTURES
from termchat.runtime.models.resolver import ResolvedModel
from tests.runtime.test_reading import FILLER, Chatting
from tests.support import office, samples

THINGS = ("anchor", "bell", "crane", "dock", "engine", "ferry")


def report(filler):
    disc = samples.disc("red", (8, 8))
    items = (item for thing in THINGS for item in (f"Our {thing}:", disc, *[FILLER] * filler))
    return DocumentPart("report.docx", office.illustrated(*items))


def seeing(path=None):
    chat = Chatting(path)
    chat.session.use(chat.runtime.model(ResolvedModel(LocalModel("v", Path("v"), Path("p")))))
    return chat


def shown(chat):
    messages = chat.engine.of(p.Generate)[-1].prompt.messages
    return [[image.label for image in each.images] for each in messages if each.role == "user"]


async def test_pictures_near_the_passages_are_shown_once_and_stay_after_a_restart():
    chat = seeing()
    turn = await chat.ask("Which crane?", report(60))
    assert shown(chat) == [["picture 3"]] and "1 picture shown" in turn.reply.readings[0].extent
    before, _, after = lay_out(turn.prompt.messages[-1])
    assert before.endswith("Our crane:\n\n") and after.startswith("[picture 3]\n")
    assert "[picture 3, not shown]" in lay_out(turn.prompt.messages[-1], vision=False)[0]
    await chat.runtime.close()
    chat = seeing(chat.session.saver.path)
    await chat.ask("And the crane again?")
    assert shown(chat) == [["picture 3"], []]


async def test_a_whole_document_gives_a_limited_number_and_a_follow_up_gives_more():
    chat = seeing()
    chat.engine.context = 20_000
    await chat.ask("Which ferry?", report(60))
    [first] = shown(chat)
    assert (first[0], len(first)) == ("picture 6", MOST_PICTURES) and "picture 5" not in first
    await chat.ask("Which engine?")
    assert shown(chat) == [first, ["picture 5"]]


async def test_a_text_model_is_given_the_markers_alone():
    chat = Chatting()
    turn = await chat.ask("Which crane?", report(0))
    assert not turn.error and shown(chat) == [[]] and "[picture 3, not shown]" in chat.prompts[-1]


async def test_a_remote_that_refuses_pictures_is_asked_again_without_them():
    chat = Chatting(remote=True)
    chat.engine.refusals.append(TermchatError("remote", "No images."))
    turn = await chat.ask("Which crane?", report(0))
    assert not turn.error and shown(chat) == [[]]
    assert any("pictures" in e.message for e in chat.heard if isinstance(e, events.Noticed))
