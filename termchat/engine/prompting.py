"""Builds the units that a model reads from a prompt."""

import functools
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, takewhile

from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import Attachment, ImagePart, Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import PromptSize
from termchat.core.sampling import Sampling
from termchat.core.thinking import dialect_of
from termchat.engine import window
from termchat.engine.projector import Projector
from termchat.engine.shield import ControlTokenShield
from termchat.engine.template import NoTemplate, Template, TemplateMessage
from termchat.engine.token_count import count_tokens
from termchat.engine.units import Tile, Unit, cells
from termchat.engine.vocabulary import Vocabulary
from termchat.media.layout import lay_out

_IMAGE = f"\ufdd2{secrets.token_hex(8)}:{{}}\ufdd2"
_IMAGES = re.compile(_IMAGE.format(r"(\d+)"))
_USUAL_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True)
class TokenizedPrompt:
    units: list[Unit]
    dropped: int = 0
    thinking: bool = False
    """The reply starts inside a thinking block."""
    answering: bool = False
    """The reply carries on from text that is already there."""


class PromptBuilder:
    """Applies the template, and tokenizes. Its `check` arguments raise to stop long work."""

    def __init__(
        self, vocabulary: Vocabulary, template: Template, projector: Projector | None, context: int
    ) -> None:
        self._vocabulary = vocabulary
        self._template = template
        self._projector = projector
        self._context = context
        self._shield = ControlTokenShield(vocabulary, template.source)
        self._dialect = dialect_of(template.source)

    def build(
        self, prompt: Prompt, sampling: Sampling, check: Callable[[], None]
    ) -> TokenizedPrompt:
        """The newest messages that fit, with room for the reply."""
        if not prompt.messages:
            raise TermchatError("setting", "The prompt is empty. Type a message, or attach a file.")
        build = functools.cache(lambda start: self.build_from(prompt, start, sampling.constrained))

        def measure(start: int) -> int:
            check()
            return self._size_if_too_large(prompt, start, check) or cells(build(start).units)

        candidates = prompt.messages[:1] if prompt.whole else prompt.messages
        return build(window.first_message(candidates, self._context, sampling.max_tokens, measure))

    def size(self, prompt: Prompt, sampling: Sampling, check: Callable[[], None]) -> PromptSize:
        try:
            built = self.build(prompt, sampling, check)
        except ContextOverflowError as error:
            return PromptSize(error.needed, len(prompt.messages) - 1)
        return PromptSize(cells(built.units), built.dropped)

    def build_from(self, prompt: Prompt, start: int, constrained: bool = False) -> TokenizedPrompt:
        messages, begun = prompt.seen_from(start), prompt.begun
        images: list[ImagePart] = []
        earlier = messages[:-1] if begun is messages[-1] else messages
        entries = self._template_messages(prompt, earlier, images)
        template = NoTemplate() if prompt.raw else self._template
        # A grammar binds every token, so it leaves no room for thinking.
        think = False if constrained else prompt.think
        text = template.render(entries, think, (prompt.date or datetime.now()).astimezone())
        plain = isinstance(template, NoTemplate)
        thinking = not begun.text and (bool(begun.thinking) or self._dialect.is_open(text))
        if begun.text or begun.thinking:
            thought, answer = map(self._shield.protect, (begun.thinking, begun.text))
            text += answer if plain else self._dialect.resume(text, thought, answer)
        elif constrained:
            text += self._dialect.close() if thinking else self._dialect.direct
            thinking = False
        answering = plain or bool(begun.text)
        return TokenizedPrompt(self._units(text, images), start, thinking and not plain, answering)

    def cost(self, file: Attachment, check: Callable[[], None]) -> int:
        """The tokens that a file adds to a message."""
        return sum(
            self._count(part, check) if isinstance(part, str) else cells(self._image_units(part))
            for part in self._lay_out(Message(parts=(file,)))
        )

    def show(self, units: Sequence[Unit]) -> str:
        return b"".join(
            f"[image: {unit.cells} tokens]".encode()
            if isinstance(unit, Tile)
            else self._vocabulary.piece(unit)
            for unit in units
        ).decode(errors="replace")

    def _size_if_too_large(self, prompt: Prompt, start: int, check: Callable[[], None]) -> int:
        """The tokens in text that cannot fit, counted without the template's work. Otherwise 0."""
        parts = (part for message in prompt.seen_from(start) for part in self._lay_out(message))
        texts = [prompt.system, prompt.begun.thinking, *(p for p in parts if isinstance(p, str))]
        if sum(map(len, texts)) <= self._context * _USUAL_MOST_CHARACTERS_PER_TOKEN:
            return 0
        size = self._count("".join(texts), check, raw=prompt.raw)
        return size if size > self._context else 0

    def _count(self, text: str, check: Callable[[], None], *, raw: bool = False) -> int:
        def tokenize(piece: str) -> list[int]:
            check()
            return self._shield.tokenize(piece if raw else self._shield.protect(piece))

        return count_tokens(text, tokenize)

    def _template_messages(
        self, prompt: Prompt, messages: Sequence[Message], images: list[ImagePart]
    ) -> list[TemplateMessage]:
        def content(message: Message) -> str:
            text = ""
            for part in self._lay_out(message):
                if isinstance(part, ImagePart):
                    text += _IMAGE.format(len(images))
                    images.append(part)
                else:
                    text += part if prompt.raw else self._shield.protect(part)
            return text

        system = self._shield.protect(prompt.system)
        entries = [TemplateMessage("system", system)] if system else []
        # Many templates demand alternating roles, and none minds them.
        for role, run in groupby(messages, key=lambda message: message.role):
            entries.append(TemplateMessage(role, "\n\n".join(map(content, run))))
        return entries

    def _units(self, text: str, images: list[ImagePart]) -> list[Unit]:
        units: list[Unit] = []
        tokenize, bos = self._shield.tokenize, self._vocabulary.bos
        for index, part in enumerate(_IMAGES.split(text)):
            units += self._image_units(images[int(part)]) if index % 2 else tokenize(part)
        leading = len(list(takewhile(lambda unit: unit == bos, units)))
        units[:leading] = [bos] if leading or self._vocabulary.wants_bos else []
        if not units or isinstance(units[-1], Tile):  # only a text token yields logits
            units += tokenize("\n")
        return units

    def _lay_out(self, message: Message) -> list[str | ImagePart]:
        return lay_out(message, vision=self._projector is not None)

    def _image_units(self, image: ImagePart) -> Sequence[Unit]:
        assert self._projector, "without one, images are laid out by name"
        return self._projector.layout(image)
