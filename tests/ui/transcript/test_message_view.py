import threading
from dataclasses import replace

import pytest
from PIL import Image
from rich.text import Text

from termchat.core.message import DocumentPart, ImagePart, Message, Timings, Usage
from termchat.ui.transcript import canvas
from termchat.ui.transcript.labels import footer, short_model

QUESTION = Message.of("user", "Is **this** bold?", id=1, parent=0)
REPLY = Message.of("assistant", "**No.**", id=2, parent=1, model="org/Smol:Q8_0", finish="stop")
COUNTED = replace(REPLY, usage=Usage(200, 148, 6), timings=Timings(tokens_per_s=81.4))


@pytest.mark.parametrize(
    "model", ["Smol", "org/Smol", "/models/Smol.gguf", "C:\\models\\Smol.GGUF", "models/Smol/"]
)
def test_a_model_is_named_briefly(model):
    assert short_model(model) == "Smol"


@pytest.mark.parametrize("finish", ["length", "context", "cancelled", "interrupted", "error"])
def test_only_an_unusual_ending_is_mentioned(finish):
    assert footer(REPLY) == []
    [ending] = footer(replace(REPLY, finish=finish))
    assert ending.style in ("warning", "error")


async def test_a_reply_is_markdown_with_its_figures_and_a_question_is_as_typed(stage):
    async with stage([QUESTION, COUNTED], {2: (2, 3)}, size=(40, 13)) as app:
        assert app.lines()[:6] == [
            "You",
            "Is **this** bold?",
            "",
            "Smol:Q8_0                    ‹ 2/3 ›",
            "No.",
            "6 tokens · 81 tok/s",
        ]


async def test_a_reply_in_progress_thinks_aloud_then_folds_then_gets_its_footer(stage):
    reply = COUNTED.revised(text="")
    async with stage([reply]) as app:
        app.transcript.set_streaming(2)
        assert app.lines()[1:3] == ["…", ""]
        reply = reply.revised(thinking="one\ntwo\nthree\nfour")
        app.transcript.stream(reply)
        assert app.lines()[1:5] == ["▸ Thinking…", "│ two", "│ three", "│ four"]
        app.transcript.stream(reply.revised(text="Yes"))
        assert app.lines()[1:4] == ["▸ Thought for 4 words", "Yes", ""]
        app.transcript.set_streaming(None)
        assert app.lines()[3].startswith("6 tokens")


async def test_a_rule_marks_where_the_context_starts(stage):
    async with stage([QUESTION, REPLY]) as app:
        app.transcript.set_context_start(2)
        assert app.at("You")[1] < app.at("The model sees")[1] < app.at("Smol")[1]
        app.transcript.set_context_start(None)
        assert "The model sees" not in app.text()


async def test_the_placeholder_is_centred_until_there_is_a_message(stage):
    async with stage([]) as app:
        app.transcript.set_placeholder(Text("Hi", "bold"))
        assert app.at("Hi") == (24, 5)
        app.transcript.show([QUESTION], {})
        assert "Hi" not in app.text()


async def test_foreign_text_is_never_markup_or_an_escape_sequence(stage):
    text = "[/mnt/data] [bold]\x1b]8;;x\x07\x9b2J"
    files = (ImagePart(text, path="none"), DocumentPart(text, path="none"))
    messages = [
        QUESTION.revised(text=text, attachments=files),
        REPLY.revised(text=f"{text}\n```{text}\n{text}\n```\n<https://a.example>", thinking=text),
        replace(REPLY, id=3, model="[bold]\x1b[0m", finish="error", error=text),
    ]
    async with stage(messages, size=(60, 40)) as app:
        app.transcript.toggle_thinking(2)
        assert all(strip.text.isprintable() for strip in app.strips())
        assert app.text().count("[/mnt/data] [bold]␛]8") == 7
        assert app.styled(lambda style: style.link) == []


async def test_a_thumbnail_fills_rows_that_were_reserved_for_it(stage, tmp_path, monkeypatch):
    Image.new("RGB", (400, 100), "red").save(tmp_path / "a.png")
    may_decode = threading.Event()
    load = canvas.load_thumbnail
    monkeypatch.setattr(canvas, "load_thumbnail", lambda file: may_decode.wait(60) and load(file))
    question = QUESTION.revised(attachments=(ImagePart("sign.png", path="a.png"),))
    async with stage([question]) as app:
        caption = app.at("[img-0] sign.png")
        assert "▀" not in app.text()
        may_decode.set()
        await app.workers.wait_for_complete()
        assert app.at("[img-0] sign.png") == caption
        assert len(app.styled(lambda style: style.color.name == "#ff0000")) == 24 * 3
        await app.pilot.click(offset=app.at("▀"))
        assert [target.file.source for target in app.reported] == [tmp_path / "a.png"]


async def test_missing_and_unreadable_attachments_say_so(stage, tmp_path):
    (tmp_path / "text").write_text("not an image")
    files = (
        DocumentPart("notes.txt", path="text"),
        ImagePart("gone.png", path="gone"),
        ImagePart("bad.png", path="text"),
        DocumentPart("gone.pdf", path="gone"),
    )
    async with stage([QUESTION.revised(attachments=files)], size=(60, 20)) as app:
        await app.workers.wait_for_complete()
        assert app.lines()[3].split() == ["missing", "cannot", "be", "read"]
        assert app.lines()[7].split() == ["[img-0]", "gone.png", "[img-1]", "bad.png"]
        assert app.lines()[8:10] == [" ≡ notes.txt", " ≡ gone.pdf  missing"]


async def test_a_document_that_was_not_unicode_names_its_code_page(stage, tmp_path):
    (tmp_path / "text").write_bytes("みかん".encode("cp932"))
    files = (DocumentPart("fruit.csv", path="text", encoding="cp932"),)
    async with stage([QUESTION.revised(attachments=files)], size=(60, 20)) as app:
        assert " ≡ fruit.csv  read as cp932" in app.lines()


async def test_code_colours_follow_the_theme(stage):
    async with stage([REPLY.revised(text="```python\nreturn x\n```")]) as app:
        light = app.themes["light"]
        app.transcript.set_palette(light)
        assert app.styled(lambda style: style.color.name == light.code_keyword).count("return") == 1
