"""Counts how much of the context a question and its documents take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import Section
from termchat.core.prompt import Prompt
from termchat.core.protocol import ModelInfo
from termchat.core.sampling import Sampling
from termchat.engine.prompt.window import prompt_budget
from termchat.media.sections import sections_of
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.tasks import in_thread

_UNKNOWN_CONTEXT = 2**17
"""The context of a remote that does not say, until it refuses a prompt."""
_LEAST_REPLY, _USUAL_REPLY = 32, 1024
_MOST_CHARACTERS_PER_TOKEN = 8
_SAMPLES, _SAMPLE = 32, 500
_PER_SECTION = 8
LONG_WAIT_S = 45
"""`auto` reads for longer than this only when a request is for the whole, and says so first."""
_ALWAYS_QUICK = 1500
"""Passages would save little on so few tokens, however slow the model is."""


@dataclass
class DocumentSizer:
    """Measures text and documents with the model's own tokenizer."""

    model: ModelHandle
    info: ModelInfo
    context: int
    question: int
    """The tokens of what is never left out, documents aside."""
    _sampling: Sampling
    _template: int
    _counted: dict[DocumentPart, int] = field(default_factory=dict)

    @classmethod
    async def of(
        cls, model: ModelHandle, prompt: Prompt, sampling: Sampling, context: int = 0
    ) -> Self:
        """`context` replaces the model's own, where that has proved too large."""
        info, question = await model.load(), prompt.messages[-1]
        pinned = prompt.seen_from(len(prompt.messages) - 1)[:-1]
        alone = replace(
            prompt, messages=(*pinned, question.revised(attachments=question.images)), whole=True
        )
        asked, empty = await model.measure([alone, _asking("")], sampling)
        context = context or info.context or _UNKNOWN_CONTEXT
        return cls(model, info, context, asked.tokens, sampling, empty.tokens)

    @property
    def room(self) -> int:
        """The tokens for passages or notes. More would crowd out earlier messages or the reply."""
        return prompt_budget(self.context, self._sampling.max_tokens) - self.question

    @property
    def room_for_whole(self) -> int:
        """The tokens for whole documents, which are worth a tighter fit."""
        reply, wanted = min(self.context // 8, _USUAL_REPLY), self._sampling.max_tokens
        reply = max(_LEAST_REPLY, reply if wanted < 0 else min(wanted, reply))
        return self.context - reply - self.question

    def seconds(self, tokens: int) -> float | None:
        return self.model.speed.seconds(self.info, tokens)

    def is_quick(self, tokens: int) -> bool:
        return tokens <= _ALWAYS_QUICK or (self.seconds(tokens) or 0) <= LONG_WAIT_S

    async def dropped(self, prompt: Prompt) -> int:
        return (await self.model.measure([prompt], self._sampling))[0].dropped_messages

    async def texts(self, texts: Sequence[str]) -> list[int]:
        sizes = await self.model.measure([_asking(text) for text in texts], self._sampling)
        return [max(1, size.tokens - self._template) for size in sizes]

    async def file(self, file: Attachment) -> int:
        alone = Prompt((Message(parts=(file,)),), whole=True)
        return (await self.model.measure([alone], self._sampling))[0].tokens - self._template

    async def total(self, documents: Iterable[DocumentPart]) -> int:
        return sum([await self.whole(document) for document in documents])

    async def whole(self, document: DocumentPart) -> int:
        """Count a document's tokens: exactly where it might fit, and otherwise from samples."""
        if document not in self._counted:
            sections = await in_thread(sections_of, document)
            length = sum(len(section.text) for section in sections)
            if length <= max(self.context * _MOST_CHARACTERS_PER_TOKEN, _SAMPLES * _SAMPLE):
                tokens = await self.file(document)
            else:
                samples = _samples(sections, length)
                tokens = sum(await self.texts(samples)) * length // sum(map(len, samples))
                tokens += _PER_SECTION * len(sections)
            self._counted[document] = max(1, tokens)
        return self._counted[document]


def _asking(text: str) -> Prompt:
    return Prompt((Message.of("user", text),), whole=True)


def _samples(sections: Sequence[Section], length: int) -> list[str]:
    """Take samples that are evenly spread over all the text."""
    samples, step, offset = [], length // _SAMPLES, 0
    for section in sections:
        while offset < len(section.text):
            samples.append(section.text[offset : offset + _SAMPLE])
            offset += step
        offset -= len(section.text)
    return samples
