"""OpenAI's older route, on which a model carries on a text with no template around it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import ReplyFinished, TokenGenerated
from termchat.server import fields
from termchat.server.errors import RefusalError, unsupported
from termchat.server.openai.answer_parts import closing_chunks, head_fields, usage_fields
from termchat.server.openai.requests import MOST_CHOICES, OpenAiBody
from termchat.server.openai.token_routes import MAX_LENGTH
from termchat.server.replies import ReplyStream, finish_reason
from termchat.server.requests import GenerationRequest, parse_inputs
from termchat.server.service import CompletionService
from termchat.server.transport import Responder

_USUAL_LENGTH = 16


class _TextBody(OpenAiBody):
    prompt: Any = None
    echo: bool | None = None
    best_of: int | None = None


class _ChoiceWriter:
    """Gives one choice its tokens in the route's form, all at once or a few at a time."""

    def __init__(self, reply: ReplyStream, prompt: str, echo: bool) -> None:
        self._reply, self._echo, self._offset = reply, prompt if echo else "", len(prompt)

    def write(
        self, tokens: Sequence[TokenGenerated], result: ReplyFinished | None
    ) -> dict[str, Any]:
        text, self._echo = self._echo + "".join(token.text for token in tokens), ""
        return {
            "index": self._reply.index,
            "text": text,
            "logprobs": self._logprobs(tokens),
            "finish_reason": result and finish_reason(result),
        }

    def _logprobs(self, tokens: Sequence[TokenGenerated]) -> dict[str, Any] | None:
        if (entries := self._reply.logprobs(tokens)) is None:
            return None
        lengths = (len(entry["token"]) for entry in entries)
        *offsets, self._offset = accumulate(lengths, initial=self._offset)
        return {
            "tokens": [entry["token"] for entry in entries],
            "token_logprobs": [entry["logprob"] for entry in entries],
            "top_logprobs": [
                {each["token"]: each["logprob"] for each in (*entry["top_logprobs"], entry)}
                for entry in entries
            ],
            "text_offset": offsets,
        }


async def complete_text(
    service: CompletionService, body: fields.Body, responder: Responder
) -> None:
    fields.refuse_unsupported(body, "suffix", "lora")
    count = body.get("logprobs")  # here a number, and on the chat route a switch
    if count is not None and not isinstance(count, bool):
        count = fields.parse_parameter("n_probs", count, "logprobs")
        body = body | {"logprobs": True, "top_logprobs": count}
    asked = fields.validate(body, _TextBody)
    texts = [
        given if isinstance(given, str) else (await service.tokenize(asked.model, given)).text
        for given in _prompts(asked)
    ]
    async with service.replies(body, lambda _: _request(body, asked, texts), responder) as replies:
        request = replies[0].request
        head = head_fields("cmpl", "text_completion", replies[0].model)
        writers = {
            reply: _ChoiceWriter(reply, texts[reply.index // request.choices], bool(asked.echo))
            for reply in replies
        }
        await (_stream if request.stream else _whole)(writers, head, responder)


def _prompts(asked: _TextBody) -> tuple[str | tuple[int, ...], ...]:
    prompts = parse_inputs(asked.prompt, "prompt", MOST_CHOICES)
    if not (prompts and all(prompts)):
        raise RefusalError(400, "prompt is empty, or has an empty item. Give some text.")
    if sum(len(prompt) for prompt in prompts if isinstance(prompt, tuple)) > MAX_LENGTH:
        raise RefusalError(400, f"prompt has more than {MAX_LENGTH:,} tokens. Send fewer.")
    return prompts


def _request(body: fields.Body, asked: _TextBody, texts: list[str]) -> GenerationRequest:
    first, *others = (Prompt((Message.of("user", text),), raw=True) for text in texts)
    sampling = {"max_tokens": _USUAL_LENGTH} | fields.parse_sampling(body)
    request = replace(asked.request_for(body, first, sampling), other_prompts=tuple(others))
    if request.choices * len(texts) > MOST_CHOICES:
        raise RefusalError(400, f"A request may ask for {MOST_CHOICES} choices in all.")
    if asked.best_of not in (None, 1, request.choices):
        raise unsupported("best_of")
    if asked.echo and request.alternatives is not None:
        raise unsupported("echo together with logprobs")
    return request


async def _whole(
    writers: dict[ReplyStream, _ChoiceWriter], head: dict[str, Any], responder: Responder
) -> None:
    choices = [
        writer.write(await reply.remaining_tokens(), await reply.finished())
        for reply, writer in writers.items()
    ]
    await responder.whole(head | {"choices": choices} | await usage_fields(list(writers)))


async def _stream(
    writers: dict[ReplyStream, _ChoiceWriter], head: dict[str, Any], responder: Responder
) -> None:
    replies, unfinished = list(writers), len(writers)
    responder.ping = lambda: head | {"choices": [writers[replies[0]].write([], None)]}
    async for reply, batch in ReplyStream.merged(replies):
        choice = writers[reply].write(batch, None if batch else await reply.finished())
        chunk = head | {"choices": [choice]}
        unfinished -= not batch
        if unfinished:
            await responder.stream(chunk)
    await responder.stream(*await closing_chunks(replies, head, chunk), last=True)
