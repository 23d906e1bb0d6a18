import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, ImagePart, Message
from termchat.store.export.file import write_export
from termchat.store.export.page import to_html
from termchat.store.sessions.attachments import store_attachment
from tests.support.samples import disc, encoded

RED, BLUE = (encoded(disc(colour, (16, 16))) for colour in ("red", "blue"))
HOSTILE = '</title></style><script>alert(1)</script>" onload="x'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    @property
    def addresses(self):
        return [value for name, value in self.attributes if name in ("src", "href")]


def page_of(reply):
    chat = Conversation("T")
    chat.add(0, Message.of("assistant", reply))
    return Page(to_html(chat, Path()).partition("</header>")[2])


@pytest.fixture
def chat(folders):
    def stored(*files):
        return [store_attachment(folders.sessions, file) for file in files]

    chat = Conversation("Pictures")
    chat.add(0, Message.of("user", "Other branch", stored(DocumentPart("secret.txt", b"hush"))))
    files = stored(ImagePart("a (1).png", RED), ImagePart("../../A (1).png", BLUE))
    files += [*stored(DocumentPart("page.html", b"<script>")), ImagePart("gone.png", path="../x")]
    chat.add(0, Message.of("user", "Look", files))
    return chat


def test_markdown_links_lead_to_copies_of_its_own_branchs_files(chat, folders, tmp_path):
    before = chat.copy()
    report = write_export(chat, folders.sessions, tmp_path / "my chat.md")
    text = (tmp_path / "my chat.md").read_text()
    linked = [tmp_path / unquote(link) for link in re.findall(r"\]\((.*)\)", text)]
    assert [path.read_bytes() for path in linked] == [RED, BLUE, b"<script>"]
    assert set(linked) == set((tmp_path / "my chat_files").iterdir()) and chat == before
    assert "3 attachments" in report and "Missing: gone.png" in report and "(missing)" in text


def test_json_takes_every_branchs_files_and_nothing_is_overwritten(chat, folders, tmp_path):
    write_export(chat, folders.sessions, tmp_path / "out.md")
    write_export(chat, folders.sessions, tmp_path / "out.JSON")
    first = json.loads((tmp_path / "out.JSON").read_text())["messages"][0]["attachments"][0]
    assert first["path"] == "out_files-2/secret.txt" and (tmp_path / first["path"]).exists()
    with pytest.raises(TermchatError, match="exists already"):
        write_export(chat, folders.sessions, tmp_path / "out.md")


def test_a_page_is_one_file_that_holds_its_attachments(chat, folders, tmp_path):
    tiff = store_attachment(folders.sessions, ImagePart("scan.tif", encoded(disc("red"), "TIFF")))
    chat.add(chat.head, Message.of("user", "", [tiff]))
    write_export(chat, folders.sessions, tmp_path / "out.html")
    [path] = tmp_path.iterdir()
    kinds, data = zip(*(a.split(";base64,") for a in Page(path.read_text()).addresses), strict=True)
    assert list(map(base64.b64decode, data[:3])) == [RED, BLUE, b"<script>"]
    assert kinds[2:] == ("data:application/octet-stream", "data:image/jpeg")


def test_no_text_becomes_markup_wherever_it_is(folders):
    chat = Conversation(HOSTILE, system=HOSTILE, tags=(HOSTILE,))
    chat.add(
        0,
        Message.of("user", HOSTILE, [store_attachment(folders.sessions, ImagePart(HOSTILE, RED))]),
    )
    reply = f'{HOSTILE}\n\n```"><script>\n{HOSTILE}\n```\n[a](javascript:x) ![b](http://h/"x)'
    details = {"model": '<script x="">', "finish": "error", "error": HOSTILE}
    chat.add(1, Message.of("assistant", reply, (), HOSTILE, **details))
    page = Page(to_html(chat, folders.sessions))
    assert "script" not in page.tags and "onload" not in dict(page.attributes)
    assert page.text.count(HOSTILE) == 10 and "[a](javascript:x)" in page.text
    assert [value[:10] for name, value in page.attributes if name == "src"] == ["data:image"]


@pytest.mark.parametrize(
    "text",
    [
        "6*7*8 = 336 and 2**3 + 4**2",
        "pkg/__init__.py, src/*.py or lib/*.md",
        r"C:\Users\_me\*.txt &amp; \(x_1 + y_1\)",
        "[1]: https://example.org/source",
        "| a |\n|---|\n| b | 42 |",
        ">" * 200 + " deep",
    ],
)
def test_what_markdown_would_swallow_shows_as_written(text):
    assert text in page_of(text).text


def test_real_markdown_is_formatted():
    page = page_of("# H\n**Bold**, *so*.\n\n3. `x`\n\n| a |\n|-|\n| b |\n\n```py\ndef f(): 1\n```")
    assert {"h1", "strong", "em", "ol", "code", "table", "pre", "span"} <= page.tags


PIECES = [*'*_`[]()<>&\\|#-!:"\n ', "```", "http://h/", "data:", "script", "img", "onload=", "1."]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_reply_gives_only_harmless_tags_and_web_links(reply):
    page = page_of(reply)
    assert not page.tags & {"script", "img", "style", "iframe"}
    assert {name for name, _ in page.attributes} <= {
        "class",
        "dir",
        "href",
        "title",
        "start",
        "style",
    }
    assert all(address.startswith("http://") for address in page.addresses)
