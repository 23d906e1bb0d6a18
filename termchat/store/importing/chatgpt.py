"""Parses one conversation of ChatGPT's data export."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from termchat.store.importing.foreign import (
    ForeignChat,
    ForeignFile,
    ForeignMessage,
    Loss,
    code_block,
    foreign_date,
    parse_record,
)

FindFile = Callable[[str, str], ForeignFile]
"""A function that finds the export's file with an id, and gives it a name if one is known."""
# A citation or a widget lies between private-use characters; in older chats, between brackets.
_MARKER = re.compile(
    "\ue200[^\ue200\ue201]*\ue201|【[^【】†]{1,20}†[^【】]{0,200}】|[\ue203\ue204\ue206]"
)
_ENTITY_NAME = re.compile('\ue200(?:product_)?entity\ue202\\["[^"]*", ?"([^"]*)"')
_ABOUT_THE_USER = ("about_user_message", "about_model_message")
_NOT_SHOWN = ("reasoning_recap", "model_editable_context", "user_editable_context")


class _Upload(Struct):
    id: str | None = None
    name: str | None = None


class _ContentReference(Struct):
    matched_text: str | None = None
    alt: str | None = None


class _Metadata(Struct):
    model_slug: str | None = None
    is_visually_hidden_from_conversation: bool | None = None
    attachments: list[_Upload] | None = None
    content_references: list[_ContentReference] | None = None
    finish_details: dict[str, Any] | None = None
    user_context_message_data: dict[str, Any] | None = None


class _Thought(Struct):
    summary: str | None = None
    content: str | None = None


class _Content(Struct):
    content_type: str = "text"
    parts: list[Any] | None = None
    text: str | None = None
    thoughts: list[_Thought] | None = None


class _Author(Struct):
    role: str


class _ExportedMessage(Struct):
    author: _Author
    content: _Content | None = None
    create_time: Any = None
    recipient: str | None = None
    metadata: _Metadata | None = None


class _Node(Struct):
    parent: str | None = None
    message: Any = None


class _ExportedChat(Struct):
    mapping: dict[str, _Node]
    conversation_id: str | None = None
    id: str | None = None
    title: str | None = None
    create_time: Any = None
    current_node: str | None = None
    default_model_slug: str | None = None
    is_archived: bool | None = None
    is_starred: bool | None = None
    pinned_time: Any = None


def parse_chatgpt(raw: object, find_file: FindFile) -> ForeignChat:
    """Parse a conversation, or raise `msgspec.ValidationError` if it is none."""
    source = parse_record(raw, _ExportedChat)
    chat = ForeignChat(
        "ChatGPT",
        source.conversation_id or source.id or repr((source.title, source.create_time)),
        source.title or "",
        head=source.current_node,
        created=foreign_date(source.create_time),
        pinned=bool(source.is_starred or source.pinned_time),
        tags=("archived",) if source.is_archived else (),
    )
    for key, node in source.mapping.items():
        step = ForeignMessage(key, node.parent)
        chat.messages.append(step)
        try:
            if node.message is not None:
                message = parse_record(node.message, _ExportedMessage)
                _parse_step(message, step, chat, find_file)
        except msgspec.ValidationError as error:
            step.losses.append(Loss("other part", "a damaged message", str(error)))
        if step.role == "assistant":
            step.model = step.model or source.default_model_slug or "ChatGPT"
    return chat


def _parse_step(
    message: _ExportedMessage, step: ForeignMessage, chat: ForeignChat, find_file: FindFile
) -> None:
    content, metadata = message.content or _Content(), message.metadata or _Metadata()
    role, step.created = message.author.role.strip().lower(), foreign_date(message.create_time)
    if about := metadata.user_context_message_data:
        chat.system = "\n\n".join(str(about[k]) for k in _ABOUT_THE_USER if about.get(k)) or None
    hidden = metadata.is_visually_hidden_from_conversation
    if hidden or role == "system" or content.content_type in _NOT_SHOWN:
        return
    if role == "assistant" and message.recipient not in (None, "all"):
        _parse_call(message.recipient or "", content, step)
        return
    texts, pointers = _parts(content, step)
    if role not in ("user", "assistant", "tool"):
        step.losses.append(Loss("other part", f"a message by {role}"))
        return
    if role == "tool":  # of its results, only drawn images were shown
        drawn = (pointer for pointer, was_drawn in pointers.items() if was_drawn)
        step.files = [find_file(pointer, "") for pointer in drawn]
        return
    names = {upload.id or "": upload.name or "" for upload in metadata.attachments or ()}
    step.files = [find_file(key, names.get(key, "")) for key in dict.fromkeys([*pointers, *names])]
    step.text = "\n\n".join(filter(None, texts))
    if role == "user":
        step.role = "user"
    else:
        _parse_reply(content, metadata, step)
    if not step.has_content and content.content_type not in ("text", "multimodal_text", "thoughts"):
        step.losses.append(Loss("other part", content.content_type))


def _parts(content: _Content, step: ForeignMessage) -> tuple[list[str], dict[str, bool]]:
    """Return the texts, and each image's id with whether a model drew it."""
    texts, pointers = [content.text or ""], {}
    for part in content.parts or ():
        match part:
            case str(text) | {"text": str(text)}:  # the second is what was spoken
                texts.append(text)
            case {"content_type": "image_asset_pointer", "asset_pointer": str(pointer)}:
                about = part.get("metadata")
                drawn = isinstance(about, dict) and (about.get("dalle") or about.get("generation"))
                pointers[pointer.rpartition("://")[2].partition("?")[0]] = bool(drawn)
            case {"content_type": str(kind)} if "audio" in kind:
                step.losses.append(
                    Loss("attachment", "a voice recording", "only its words are kept")
                )
            case _ if part is not None:
                named = part.get("content_type") if isinstance(part, dict) else None
                step.losses.append(Loss("other part", str(named or "a part of no known kind")))
    return texts, pointers


def _parse_reply(content: _Content, metadata: _Metadata, step: ForeignMessage) -> None:
    links = {item.matched_text: item.alt for item in metadata.content_references or ()}

    def readable(marker: re.Match[str]) -> str:
        entity = _ENTITY_NAME.match(marker[0])
        return links.get(marker[0]) or (entity[1] if entity else "")

    step.text, step.model = _MARKER.sub(readable, step.text), metadata.model_slug or ""
    thoughts = (thought.content or thought.summary for thought in content.thoughts or ())
    step.thinking = "\n\n".join(filter(None, thoughts))
    match (metadata.finish_details or {}).get("type"):
        case "max_tokens":
            step.finish = "length"
        case "interrupted":
            step.finish = "cancelled"


def _parse_call(tool: str, content: _Content, step: ForeignMessage) -> None:
    """Keep what a call wrote on the canvas. Count any other call as lost."""
    try:
        text = content.text or "".join(map(str, content.parts or ()))
        arguments = json.loads(text) if tool.startswith("canmore.") else None
    except (ValueError, RecursionError):
        arguments = None
    match arguments:
        case {"content": str(document), **about}:
            language = str(about.get("type")).partition("code/")[2] or "markdown"
            step.text = code_block(str(about.get("name") or ""), language, document)
        case {"updates": list(updates)}:
            texts = (update.get("replacement") for update in updates if isinstance(update, dict))
            blocks = (code_block("Changed on the canvas", "", str(text)) for text in texts if text)
            step.text = "\n\n".join(blocks)
        case _:
            step.losses.append(Loss("tool call", tool))
