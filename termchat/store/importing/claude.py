"""Parses one conversation of Claude's data export."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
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

_NOT_SHOWN = ("tool_result", "token_budget", "injected_prompt_block", "flag")
# The export holds only the text that was extracted from these.
_CONVERTED = re.compile(r"(?i)\.(pdf|docx?|pptx?|xlsx?|od[tps]|rtf|epub)$")
_ARTIFACT = re.compile(r"(?s)<antArtifact\b([^<>]*)>((?:(?!<antArtifact).)*?)</antArtifact>")
_ATTRIBUTE = re.compile(r'\b(title|language)="([^"]*)"')


class _ContentBlock(Struct):
    type: str = "text"
    text: str | None = None
    thinking: str | None = None
    name: str | None = None
    input: Any = None


class _File(Struct):
    file_name: str | None = None
    extracted_content: str | None = None


class _ExportedTurn(Struct):
    sender: str
    text: str | None = None
    content: list[_ContentBlock] | None = None
    created_at: Any = None
    attachments: list[_File] | None = None
    files: list[_File] | None = None


class _ExportedThread(Struct):
    chat_messages: list[Any]
    uuid: str | None = None
    name: str | None = None
    model: str | None = None
    created_at: Any = None
    current_leaf_message_uuid: str | None = None
    is_starred: bool | None = None


def parse_claude(raw: object) -> ForeignChat:
    """Parse a conversation, or raise `msgspec.ValidationError` if it is none."""
    source = parse_record(raw, _ExportedThread)
    chat = ForeignChat(
        "Claude",
        source.uuid or repr((source.name, source.created_at)),
        source.name or "",
        head=source.current_leaf_message_uuid,
        created=foreign_date(source.created_at),
        pinned=bool(source.is_starred),
    )
    for number, item in enumerate(source.chat_messages):
        # Older exports name no parents, and are one branch in order.
        step = ForeignMessage(str(number), chat.messages[-1].key if number else None)
        chat.messages.append(step)
        if isinstance(item, dict):  # even a damaged message holds its branch together
            step.key = str(item.get("uuid") or number)
            step.parent = str(item.get("parent_message_uuid") or "") or step.parent
        try:
            _parse_step(parse_record(item, _ExportedTurn), step, source.model)
        except msgspec.ValidationError as error:
            step.losses.append(Loss("other part", "a damaged message", str(error)))
    return chat


def _parse_step(turn: _ExportedTurn, step: ForeignMessage, model: str | None) -> None:
    step.created, step.files = foreign_date(turn.created_at), list(_files(turn))
    # Beside blocks, `text` repeats the thinking and has a notice in place of each tool call.
    blocks = [block for block in turn.content or () if block.text or block.type != "text"]
    blocks = blocks or [_ContentBlock(text=turn.text)]
    step.text = "\n\n".join(filter(None, (_block_text(block, step) for block in blocks)))
    step.thinking = "\n\n".join(filter(None, (block.thinking for block in blocks)))
    if turn.sender.strip().lower() in ("human", "user"):
        step.role = "user"
    else:
        step.text, step.model = _ARTIFACT.sub(_tagged_artifact, step.text), model or "Claude"


def _block_text(block: _ContentBlock, step: ForeignMessage) -> str:
    if block.type == "tool_use":
        if not (written := _written(block.input)):
            step.losses.append(Loss("tool call", block.name or "a tool"))
        return written
    if block.type not in ("text", "thinking", *_NOT_SHOWN) and not block.text:
        step.losses.append(Loss("other part", block.type))
    return "" if block.type in _NOT_SHOWN else block.text or ""


def _written(arguments: object) -> str:
    """Return the artifact or the file that a call wrote or changed, if it did."""
    if not isinstance(arguments, dict):
        return ""
    path = PurePosixPath(str(arguments.get("path") or ""))
    title = str(arguments.get("title") or path.name or arguments.get("id") or "")
    match arguments:
        case {"old_str": str(old), "new_str": str(new)} if old:
            lines = [*(f"-{x}" for x in old.splitlines()), *(f"+{x}" for x in new.splitlines())]
            return code_block(title, "diff", "\n".join(lines))
        case {"file_text": str(text)} | {"command": "create" | "rewrite", "content": str(text)}:
            return code_block(title, str(arguments.get("language") or path.suffix), text)
    return ""


def _tagged_artifact(found: re.Match[str]) -> str:
    about = dict(_ATTRIBUTE.findall(found[1]))
    return code_block(about.get("title", ""), about.get("language", ""), found[2].lstrip("\n"))


def _files(turn: _ExportedTurn) -> Iterator[ForeignFile]:
    """Yield each file once. A document may be in both lists, with its text in the first."""
    attached = turn.attachments or []
    names = {file.file_name for file in attached}
    for file in [*attached, *(f for f in turn.files or () if f.file_name not in names)]:
        if text := file.extracted_content:
            name = _CONVERTED.sub(r"\g<0>.txt", file.file_name or "pasted.txt")
            yield ForeignFile(name, partial(text.encode, errors="replace"))
        else:
            yield ForeignFile(file.file_name or "a file", None)
