"""Builds the units that a model reads from a prompt."""

import functools
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.thinking import dialect_of
from termchat.engine import window
from termchat.engine.projector import Projector
from termchat.engine.shield import ControlTokenShield
from termchat.engine.template import NoTemplate, Template, TemplateMessage
from termchat.engine.units import Tile, Unit, cells
from termchat.engine.vocabulary import Vocabulary
from termchat.media.layout import lay_out

_IMAGE = f"\ufdd2{secrets.token_hex(8)}:{{}}\ufdd2"
_IMAGES = re.compile(_IMAGE.format(r"(\d+)"))
_MOST_CHARACTERS_PER_TOKEN = 64


@dataclass(frozen=True)
class TokenizedPrompt:
    units: list[Unit]
    dropped: int = 0
    thinking: bool = False
    """The reply starts inside a thinking block."""
    answering: bool = False
    """The reply carries on from text that is already there."""
    unseen: int = 0
    """Images of earlier turns that a text-only model gets by name alone."""


class PromptBuilder:
    def __init__(
        self, vocabulary: Vocabulary, template: Template, projector: Projector | None, context: int
    ) -> None:
        self._vocabulary = vocabulary
        self._template = template
        self._projector = projector
        self._context = context
        self._shield = ControlTokenShield(vocabulary, template.source)
        self._dialect = dialect_of(template.source)

    def build(self, prompt: Prompt, sampling: Sampling) -> TokenizedPrompt:
        """The newest turns that fit, with room for the reply."""
        if not prompt.messages:
            raise TermchatError("setting", "The prompt is empty. Type a message, or attach a file.")
        build = functools.cache(lambda start: self.build_from(prompt, start, sampling.constrained))
        start = window.first_turn(
            prompt.messages[:1] if prompt.whole else prompt.messages,
            self._context,
            sampling.max_tokens,
            lambda i: cells(build(i).units),
        )
        return build(start)

    def build_from(self, prompt: Prompt, start: int, constrained: bool = False) -> TokenizedPrompt:
        turns = prompt.messages[start:]
        images: list[Attachment] = []
        begun = turns[-1] if turns[-1].role == "assistant" else Message.of("assistant", "")
        said = self._messages(prompt, turns[:-1] if begun is turns[-1] else turns, images)
        template = NoTemplate() if prompt.raw else self._template
        # A grammar binds every token, so it leaves no room for thinking.
        think = False if constrained else prompt.think
        text = template.render(said, think, (prompt.date or datetime.now()).astimezone())
        plain = isinstance(template, NoTemplate)
        thinking = not begun.text and (bool(begun.thinking) or self._dialect.is_open(text))
        if begun.text or begun.thinking:
            thought, answer = map(self._shield.protect, (begun.thinking, begun.text))
            text += answer if plain else self._dialect.resume(text, thought, answer)
        elif constrained:
            text += self._dialect.close() if thinking else self._dialect.direct
            thinking = False
        unseen = 0 if self._projector else len(images)
        answering = plain or bool(begun.text)
        return TokenizedPrompt(
            self._units(text, images), start, thinking and not plain, answering, unseen
        )

    def cost(self, file: Attachment) -> int:
        """The tokens that a file adds to a message."""
        parts = lay_out(Message.of("user", "", (file,)))
        return sum(
            cells(self._image_units(part))
            if isinstance(part, Attachment)
            else len(self._tokenize(self._shield.protect(part)))
            for part in parts
        )

    def show(self, units: Sequence[Unit]) -> str:
        return b"".join(
            f"[image: {unit.cells} tokens]".encode()
            if isinstance(unit, Tile)
            else self._vocabulary.piece(unit)
            for unit in units
        ).decode(errors="replace")

    def _messages(
        self, prompt: Prompt, turns: Sequence[Message], images: list[Attachment]
    ) -> list[TemplateMessage]:
        def content(turn: Message) -> str:
            text = ""
            for part in lay_out(turn):
                if isinstance(part, Attachment):
                    text += _IMAGE.format(len(images))
                    images.append(part)
                else:
                    text += part if prompt.raw else self._shield.protect(part)
            return text

        said = (
            [TemplateMessage("system", self._shield.protect(prompt.system))]
            if prompt.system
            else []
        )
        # Many templates demand alternating roles, and none minds them.
        for role, run in groupby(turns, key=lambda turn: turn.role):
            said.append(TemplateMessage(role, "\n\n".join(map(content, run))))
        return said

    def _units(self, text: str, images: list[Attachment]) -> list[Unit]:
        units: list[Unit] = []
        for index, part in enumerate(_IMAGES.split(text)):
            units += self._image_units(images[int(part)]) if index % 2 else self._tokenize(part)
        bos = self._vocabulary.bos
        while units[:2] == [bos, bos]:
            del units[0]
        if self._vocabulary.wants_bos and units[:1] != [bos]:
            units.insert(0, bos)
        if not units or isinstance(units[-1], Tile):  # only a text token yields logits
            units += self._tokenize("\n")
        return units

    def _tokenize(self, text: str) -> list[int]:
        # Of a text that cannot possibly fit, only the size is wanted: estimate that from its start.
        limit = self._context * _MOST_CHARACTERS_PER_TOKEN
        tokens = self._shield.tokenize(text[:limit])
        return (
            tokens if len(text) <= limit else _stretched(tokens, len(text) / limit, self._context)
        )

    def _image_units(self, image: Attachment) -> Sequence[Unit]:
        if self._projector:
            return self._projector.layout(image)
        return self._tokenize(self._shield.protect(f"[image: {image.name}]\n"))


def _stretched(tokens: list[int], factor: float, context: int) -> list[int]:
    return tokens[:1] * max(round(len(tokens) * factor), context + 1)
