"""Has a remote write one reply."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from msgspec import structs

from termchat.core.errors import TermchatError
from termchat.core.jobs import Job
from termchat.core.message import Message, Usage
from termchat.core.prompt import Prompt
from termchat.core.protocol import Generate, NoticeRaised, PromptAccepted, ReplyFinished, ToolCalled
from termchat.core.thinking_dialects import TAGS
from termchat.core.tools import ToolNames
from termchat.remote import ollama
from termchat.remote.chunks import CallCollector, ChunkReader
from termchat.remote.discovery import Endpoint
from termchat.remote.messages import messages_for, tool_fields
from termchat.remote.server_kinds import OLLAMA, OLLAMA_WITHOUT_THINKING, TERMCHAT
from termchat.remote.sizes import estimate_size, is_far_below

_REPLY_SHARE = 8
"""Old turns give way to keep 1/8 of the context for the reply, on a server that would cut."""


class RemoteGeneration:
    """Streams a chat completion, and posts it as the events of a `Generate`."""

    def __init__(self, endpoint: Endpoint, job: Job, command: Generate) -> None:
        self._endpoint, self._job, self._prompt = endpoint, job, command.prompt
        messages = command.prompt.messages
        if not any(message.role == "user" or message.text for message in messages):
            raise TermchatError("setting", "The prompt is empty. Type a message, or attach a file.")
        self._begun = command.prompt.begun
        empty = messages[-1] is self._begun and not (self._begun.text or self._begun.thinking)
        self._messages = messages[:-1] if empty else messages
        self._check()
        self._sampling = command.sampling
        if command.sampling.seed < 0 and endpoint.kind.takes_seed:
            # The seed is chosen here, since no server says which it took.
            self._sampling = replace(command.sampling, seed=secrets.randbelow(2**31))
        tag_is_text = command.sampling.constrained or TAGS.closer in messages[-1].text
        may_think = not tag_is_text and endpoint.kind is not TERMCHAT
        self._names = ToolNames(command.prompt.tools)
        self._reader = self._new_reader(may_think=may_think)
        self._accepted = False

    async def run(self) -> None:
        """Send the prompt, leaving out old turns until the server accepts its size."""
        *earlier, last = _starts(self._messages)
        context = self._endpoint.info.context if self._endpoint.cuts else 0
        fitting = estimate_size(self._seen_from(0), context - context // _REPLY_SHARE)
        for start in (each for each in earlier if each >= fitting.dropped_messages):
            try:
                return await self._stream(start)
            except TermchatError as error:
                if error.kind != "context" or self._accepted:
                    raise
        return await self._stream(last)

    def finished(self) -> ReplyFinished:
        seed = self._sampling.seed
        result = self._reader.finished(seed if seed >= 0 else None)
        return structs.replace(result, reason="cancelled") if self._job.cancelled else result

    async def _stream(self, start: int) -> None:
        job, prompt = self._job, self._seen_from(start)
        body = self._body(prompt)
        if self._endpoint.cuts and await self._would_be_cut(prompt, body):
            info = self._endpoint.info
            size = f" of {info.context:,} tokens" if info.context else ""
            problem = f"The prompt does not fit the context{size} that {info.name} has."
            raise TermchatError("context", f"{problem} Enlarge that on its server, or send less.")
        try:
            async with aclosing(self._endpoint.client.complete(body)) as chunks:
                async for chunk in chunks:
                    if not self._accepted:
                        self._accept(start)
                    for token in self._reader.read(chunk):
                        job.post(token)
                    if job.retuned:
                        job.retuned = None
                        self._notify("A remote takes new settings from the next reply.")
        finally:
            for token in self._reader.flush():
                job.post(token)
        if self._reader.failure:
            raise TermchatError("remote", f"{self._endpoint.info.name} {self._reader.failure}")
        if is_far_below(usage := self._reader.usage, prompt):
            self._endpoint.cuts = True
            raise TermchatError(
                "remote",
                f"{self._endpoint.info.name} cut the prompt: it read {usage.prompt_tokens:,} of "
                f"about {estimate_size(prompt).tokens:,} tokens, so do not rely on this reply. "
                "Enlarge the context on its server, or send less.",
            )
        calls = self._reader.collector.calls if self._prompt.tools else []
        if calls and self._reader.reason != "stop":
            self._notify("The reply ended before its tool calls were whole, so they were dropped.")
        else:
            for call in calls:
                job.post(ToolCalled(job.id, call))

    async def _would_be_cut(self, prompt: Prompt, body: dict[str, Any]) -> bool:
        """Try a long prompt out, if need be for one token. The server caches that work."""
        client, context = self._endpoint.client, self._endpoint.info.context
        if (tokens := estimate_size(prompt).tokens) <= context // 3:
            return False
        is_ollama = self._endpoint.kind in (OLLAMA, OLLAMA_WITHOUT_THINKING)
        if is_ollama and (fits := await ollama.keeps_every_message(client, body)) is not None:
            return not fits
        reader = self._new_reader(may_think=False)
        async for chunk in client.complete(body | {"max_tokens": 1}):
            list(reader.read(chunk))
        return is_far_below(reader.usage, prompt) or _is_at_a_cut(reader.usage, context, tokens)

    def _new_reader(self, *, may_think: bool) -> ChunkReader:
        calls = CallCollector(self._names, self._endpoint.info.name)
        return ChunkReader(self._job.id, self._begun, calls, may_think=may_think)

    def _seen_from(self, start: int) -> Prompt:
        prompt = replace(self._prompt, messages=self._messages)
        return replace(prompt, messages=prompt.seen_from(start))

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        kind, info, think = self._endpoint.kind, self._endpoint.info, prompt.think
        body = {
            "model": self._endpoint.model,
            "messages": messages_for(prompt, self._names, self._endpoint),
            "stream": True,
            "stream_options": {"include_usage": True},
            **kind.fields(self._sampling, info.context),
            **tool_fields(prompt, self._names, kind),
        }
        if think:  # an effort that the user has chosen stands
            body = {**kind.think.get(True, {}), **body}
        elif think is False:
            body.pop("reasoning_effort", None)
            body |= kind.think.get(False, {})
        if self._messages[-1] is self._begun:
            body |= kind.continuing or {}
        return body

    def _accept(self, start: int) -> None:
        self._accepted = True
        self._job.post(PromptAccepted(self._job.id, dropped_messages=start))

    def _notify(self, message: str) -> None:
        self._job.post(NoticeRaised(self._job.id, message))

    def _check(self) -> None:
        kind, info = self._endpoint.kind, self._endpoint.info
        if self._prompt.raw:
            raise TermchatError("remote", "A remote applies its own template. Use a local model.")
        can_continue = kind.continuing is not None if self._begun.text else kind is TERMCHAT
        if self._messages[-1] is self._begun and not can_continue:
            problem = f"{info.name} cannot carry on with a reply that has begun."
            raise TermchatError("remote", f"{problem} Retry it, or ask for the rest in a message.")


def _is_at_a_cut(usage: Usage, context: int, estimate: int) -> bool:
    """Whether the count is one that Ollama cuts to: the whole context or, in newer builds, half."""
    read = usage.prompt_tokens
    return context > 0 and (read >= context - 1 or estimate > read == context // 2 + 2)


def _starts(messages: Sequence[Message]) -> Iterator[int]:
    """Yield where a prompt may start. New turns move only the last, so a server's cache holds."""
    starts = [i for i, message in enumerate(messages) if i == 0 or message.role == "user"]
    skipped = 0
    while skipped < len(starts) - 1:
        yield starts[skipped]
        skipped += 1 + skipped // 4
    yield starts[-1]
