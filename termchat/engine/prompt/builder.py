"""Builds the units that a model is given for a prompt."""

import functools
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, takewhile
from typing import NamedTuple

from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.core.message import Attachment, ImagePart, Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import PromptSize
from termchat.core.sampling import Sampling
from termchat.core.thinking_dialects import TAGS, ThinkingDialect, dialect_of, thinks
from termchat.engine.calls.dialects import PROMPTED
from termchat.engine.native.projector import Projector
from termchat.engine.native.vocabulary import Vocabulary, count_tokens
from termchat.engine.prompt import window
from termchat.engine.prompt.shield import ControlTokenShield
from termchat.engine.prompt.template import (
    NoTemplate,
    Template,
    TemplateInput,
    TemplateMessage,
    Variables,
)
from termchat.engine.prompt.tool_offer import CallSupport, ToolOffer, probe_support
from termchat.engine.units import Tile, Unit, cells
from termchat.media.layout import lay_out

_IMAGE = f"\ufdd2{secrets.token_hex(8)}:{{}}\ufdd2"
_IMAGES = re.compile(_IMAGE.format(r"(\d+)"))
_USUAL_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True)
class TokenizedPrompt:
    units: list[Unit]
    dropped: int = 0
    thinking: bool = False
    """Whether the reply starts inside a thinking block."""
    answering: bool = False
    """Whether the reply carries on from text that is already there."""
    gap: str = ""
    """What a bound reply must write between its thinking and the rest."""
    direct: str = ""
    """What a bound reply must write before an answer in words."""
    offer: ToolOffer | None = field(default=None, repr=False)
    dialect: ThinkingDialect = field(default=TAGS, repr=False)


class _Rendered(NamedTuple):
    text: str
    images: list[ImagePart]
    offer: ToolOffer | None


class PromptBuilder:
    """Applies the template, and tokenizes. A `check` argument raises to stop long work."""

    def __init__(
        self, vocabulary: Vocabulary, template: Template, projector: Projector | None, context: int
    ) -> None:
        self._vocabulary = vocabulary
        self._template = template
        self._projector = projector
        self._context = context
        self._shield = ControlTokenShield(vocabulary, template.source + PROMPTED.markup)
        self._dialect = dialect_of(template.source)
        self._thinks = thinks(template.source)

    def build(
        self, prompt: Prompt, sampling: Sampling, check: Callable[[], None]
    ) -> TokenizedPrompt:
        """Build the prompt from the newest messages that fit, with room for the reply."""
        if not prompt.messages:
            raise TermchatError("setting", "The prompt is empty. Type a message, or attach a file.")
        build = functools.cache(lambda start: self.build_from(prompt, start, sampling))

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

    def build_from(self, prompt: Prompt, start: int, sampling: Sampling) -> TokenizedPrompt:
        """Build the prompt from the message at `start` on, whether it fits or not.

        A bound reply thinks only if that is asked for, and then begins inside the thinking block.
        """
        begun, dialect, bound = prompt.begun, self._dialect, prompt.bound(sampling)
        think = bool(prompt.think) if bound else prompt.think
        variables = dialect.variables(think, sampling.reasoning_effort)
        text, images, offer = self._render_with_fallback(prompt, start, variables)
        plain = prompt.raw or isinstance(self._template, NoTemplate)
        thinking = not begun.text and (bool(begun.thinking) or dialect.is_open(text))
        if begun.text or begun.thinking:
            thought, answer = map(self._shield.protect, (begun.thinking, begun.text))
            text += answer if plain else dialect.resume(text, thought, answer)
        elif bound and think and self._thinks and not (plain or thinking):
            text, thinking = text + dialect.opener + dialect.padding[0], True
        elif thinking and think is False and not plain:  # some templates have no switch
            text, thinking = text + dialect.close + dialect.gap, False
        thinking, answering = thinking and not plain, plain or bool(begun.text)
        gap, direct = dialect.gap * (bound and thinking), dialect.direct * (not answering)
        units = self._units(text, images)
        return TokenizedPrompt(units, start, thinking, answering, gap, direct, offer, dialect)

    def cost(self, file: Attachment, check: Callable[[], None]) -> int:
        """Count the tokens that a file adds to a message."""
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
        """Count the tokens of text that cannot fit, without rendering it. Otherwise return 0."""
        parts = (part for message in prompt.seen_from(start) for part in self._lay_out(message))
        texts = [prompt.system, prompt.begun.thinking, *(p for p in parts if isinstance(p, str))]
        texts += [tool.description for tool in prompt.tools]
        if sum(map(len, texts)) <= self._context * _USUAL_MOST_CHARACTERS_PER_TOKEN:
            return 0
        size = self._count("".join(texts), check, raw=prompt.raw)
        return size if size > self._context else 0

    def _count(self, text: str, check: Callable[[], None], *, raw: bool = False) -> int:
        def tokenize(piece: str) -> list[int]:
            check()
            return self._shield.tokenize(piece if raw else self._shield.protect(piece))

        return count_tokens(text, tokenize)

    @functools.cached_property
    def _support(self) -> CallSupport:
        return probe_support(self._template, self._shield.covers)

    def _render_with_fallback(self, prompt: Prompt, start: int, variables: Variables) -> _Rendered:
        messages = prompt.seen_from(start)
        earlier = messages[:-1] if prompt.begun is messages[-1] else messages
        if not prompt.raw and (prompt.tools or any(message.tool_calls for message in earlier)):
            # Templates trip over schemas and orders of messages that their authors did not expect.
            with suppress(TermchatError):
                return self._render(prompt, earlier, variables, self._support)
        return self._render(prompt, earlier, variables, CallSupport())

    def _render(
        self,
        prompt: Prompt,
        messages: Sequence[Message],
        variables: Variables,
        support: CallSupport,
    ) -> _Rendered:
        images: list[ImagePart] = []

        def content(message: Message) -> str:
            text = ""
            for part in self._lay_out(message):
                if isinstance(part, ImagePart):
                    text += _IMAGE.format(len(images))
                    images.append(part)
                else:
                    text += part if prompt.raw else self._shield.protect(part)
            return text

        offer = ToolOffer(prompt.tools, support, self._shield, self._dialect)
        rules = (self._shield.protect(prompt.system), offer.instructions)
        system = "\n\n".join(filter(None, rules))
        entries = [TemplateMessage("system", system)] if system else []
        entries += _merge_same_role(offer.messages(messages, content))
        template = NoTemplate() if prompt.raw else self._template
        date = (prompt.date or datetime.now()).astimezone()
        text = template.render(TemplateInput(entries, offer.definitions, variables, date))
        return _Rendered(text, images, offer if prompt.tools else None)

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


def _merge_same_role(messages: Iterable[TemplateMessage]) -> Iterator[TemplateMessage]:
    """Merge neighbours of one role, as many templates demand. Tool results stay apart."""
    for _, run in groupby(messages, key=lambda message: (message.role, message.answers)):
        *earlier, last = run
        yield last._replace(content="\n\n".join(each.content for each in (*earlier, last)))
