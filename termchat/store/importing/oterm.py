"""Reads oterm's `store.db`."""

import base64
import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial

from termchat.core.errors import TermchatError
from termchat.store.importing.database import Database, Row, json_in, text_in
from termchat.store.importing.foreign import ForeignChat, ForeignFile, ForeignMessage, Loss
from termchat.system.cache import digest

_IMAGE_TOKEN = re.compile(r"\[Image #([1-9][0-9]{0,3})\]")
_THINKING = re.compile(r"(?s)\s*<think>(.*?)</think>\s*")


def is_oterm(database: Database) -> bool:
    return {"chat_id", "author", "text"} <= database.columns("message")


def load_oterm(database: Database, modified: datetime) -> Iterator[ForeignChat]:
    """Yield the chats. oterm records no dates, so each gets that of the file."""
    messages = database.grouped("message", "chat_id", "author", "text")
    for row in database.rows("chat", "id", "name", "model", "system", "parameters"):
        chat = ForeignChat("oterm", "", text_in(row["name"]), created=modified)
        chat.system = text_in(row["system"]) or None
        chat.keep_options(json_in(row["parameters"], dict))
        for message in messages.pop(row["id"], ()):
            parent = chat.messages[-1].key if chat.messages else None
            chat.messages.append(_step(database, message, parent, text_in(row["model"])))
        # Every database counts its chats from 1, so the number alone would mistake one for another.
        chat.key = digest(row["id"], [step.key for step in chat.messages[:1]])
        chat.head = chat.messages[-1].key if chat.messages else None
        yield chat


def _step(database: Database, row: Row, parent: str | None, model: str) -> ForeignMessage:
    text = text_in(row["text"])
    # The key includes the text, since a regenerated reply takes over the row of the old one.
    step = ForeignMessage(digest(row["rowid"], text), parent, text=text)
    try:
        images = json_in(database.value("message", "images", row["rowid"]), list)
    except TermchatError as error:
        images = []
        step.losses.append(Loss("attachment", "an image", error.message))
    step.files = [
        ForeignFile(f"image-{number}", partial(_decoded, image))
        for number, image in enumerate(images, 1)
    ]
    if row["author"] in ("user", "me"):
        step.role = "user"
        if images:
            step.text = _IMAGE_TOKEN.sub(lambda token: f"[img-{int(token[1]) - 1}]", text)
    else:
        step.model = model
        if thought := _THINKING.match(text):
            step.thinking, step.text = thought[1].strip(), text[thought.end() :]
    return step


def _decoded(image: object) -> bytes:
    try:
        return base64.b64decode(text_in(image))
    except ValueError:
        raise TermchatError("attachment", "it is damaged") from None
