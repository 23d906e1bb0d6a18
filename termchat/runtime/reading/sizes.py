"""Counts how much of the context a question and its documents take."""

from collections.abc import Sequence
from dataclasses import replace

from termchat.core.message import DocumentPart, Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.engine.prompt.window import prompt_budget
from termchat.media.sections import Section, sections_of
from termchat.runtime.model_task import ModelTask

_UNKNOWN_CONTEXT = 2**17
"""Assumed of a remote that does not say, until it refuses a prompt."""
_LEAST_REPLY, _USUAL_REPLY = 32, 1024
_MOST_CHARACTERS_PER_TOKEN = 8
_SAMPLES, _SAMPLE = 32, 500
_PER_SECTION = 8


class DocumentSizer:
    """Measures through the model's own tokenizer. Its methods wait, so only a task calls them."""

    def __init__(
        self, task: ModelTask, prompt: Prompt, sampling: Sampling, context: int = 0
    ) -> None:
        """`context` replaces the model's own, where that has proved too large."""
        self._task, self._sampling = task, sampling
        self.context = context or task.info.context or _UNKNOWN_CONTEXT
        self._counted: dict[DocumentPart, int] = {}
        question = prompt.messages[-1]
        pinned = prompt.seen_from(len(prompt.messages) - 1)[:-1]
        alone = (*pinned, question.revised(attachments=question.images))
        sizes = task.measure([replace(prompt, messages=alone, whole=True), _asking("")], sampling)
        self.question, self._template = (size.tokens for size in sizes)
        """The tokens of what is never left out, documents aside."""

    @property
    def room(self) -> int:
        """For passages or notes. More would push out all earlier messages, or crowd the reply."""
        return prompt_budget(self.context, self._sampling.max_tokens) - self.question

    @property
    def room_for_whole(self) -> int:
        """For whole documents, which are worth a tighter fit."""
        reply, wanted = min(self.context // 8, _USUAL_REPLY), self._sampling.max_tokens
        reply = max(_LEAST_REPLY, reply if wanted < 0 else min(wanted, reply))
        return self.context - reply - self.question

    def dropped(self, prompt: Prompt) -> int:
        return self._task.measure([prompt], self._sampling)[0].dropped_messages

    def texts(self, texts: Sequence[str]) -> list[int]:
        sizes = self._task.measure([_asking(text) for text in texts], self._sampling)
        return [max(1, size.tokens - self._template) for size in sizes]

    def whole(self, document: DocumentPart) -> int:
        """Exact where it might fit, and otherwise from samples."""
        if document not in self._counted:
            sections = sections_of(document)
            length = sum(len(section.text) for section in sections)
            if length <= max(self.context * _MOST_CHARACTERS_PER_TOKEN, _SAMPLES * _SAMPLE):
                alone = Prompt((Message(parts=(document,)),), whole=True)
                tokens = self._task.measure([alone], self._sampling)[0].tokens - self._template
            else:
                samples = _samples(sections, length)
                tokens = sum(self.texts(samples)) * length // sum(map(len, samples))
                tokens += _PER_SECTION * len(sections)
            self._counted[document] = max(1, tokens)
        return self._counted[document]

    def bytes_per_token(self, document: DocumentPart) -> float:
        size = sum(len(section.text.encode(errors="replace")) for section in sections_of(document))
        return max(1.0, size / self.whole(document))


def _asking(text: str) -> Prompt:
    return Prompt((Message.of("user", text),), whole=True)


def _samples(sections: Sequence[Section], length: int) -> list[str]:
    """Evenly spread over all the text."""
    samples, step, offset = [], length // _SAMPLES, 0
    for section in sections:
        while offset < len(section.text):
            samples.append(section.text[offset : offset + _SAMPLE])
            offset += step
        offset -= len(section.text)
    return samples
