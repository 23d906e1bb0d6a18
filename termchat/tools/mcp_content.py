"""Turns what an MCP server sends into termchat's own types."""

import base64
import json
from typing import Any

from mcp import types

from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart
from termchat.core.text import one_line, valid_unicode
from termchat.core.tools import ToolSpec
from termchat.media.attachments import load_attachment
from termchat.media.signatures import is_image
from termchat.tools.tool import ToolOutput

MAX_IMAGES = 8


def spec_of(tool: types.Tool) -> ToolSpec:
    schema = {"type": "object", "properties": {}} | _without_titles(tool.input_schema)
    parameters = valid_unicode(json.dumps(schema, ensure_ascii=False))
    return ToolSpec(tool.name, valid_unicode(tool.description or "").strip(), parameters)


def _without_titles(schema: dict[str, Any]) -> dict[str, Any]:
    """Generated schemas repeat each name as a title, which costs tokens and tells nothing."""
    kept = {key: value for key, value in schema.items() if key not in ("title", "$schema")}
    for table in ("properties", "$defs"):
        if isinstance(members := kept.get(table), dict):
            kept[table] = {
                name: _without_titles(member) if isinstance(member, dict) else member
                for name, member in members.items()
            }
    return kept


def output_of(result: types.CallToolResult, tool: str) -> ToolOutput:
    """Text and images. Any other content is named, so that the model knows that it is missing."""
    texts: list[str] = []
    images: list[ImagePart] = []
    for block in result.content:
        content = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(content, types.TextContent | types.TextResourceContents):
            texts.append(content.text)
        elif isinstance(content, types.ResourceLink):
            texts.append(f"[{content.name}: {content.uri}]")
        elif len(images) < MAX_IMAGES and (image := _image(content, f"{tool}-{len(images) + 1}")):
            images.append(image)
        else:
            texts.append(f"[Left out: content of the type {one_line(content.mime_type or '?')}]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ToolOutput("\n".join(texts), images, result.is_error)


def _image(
    content: types.ImageContent | types.AudioContent | types.BlobResourceContents, stem: str
) -> ImagePart | None:
    encoded = content.blob if isinstance(content, types.BlobResourceContents) else content.data
    name = f"{stem}.{one_line((content.mime_type or 'png').rpartition('/')[2], 8)}"
    try:
        data = base64.b64decode(encoded)
        return ImagePart(name, data) if is_image(data) and load_attachment(data, name) else None
    except (ValueError, TermchatError):
        return None
