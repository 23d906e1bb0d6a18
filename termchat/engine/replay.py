"""Remembers the replies to deterministic requests."""

import json
from dataclasses import astuple, dataclass

from termchat.core.message import FinishReason
from termchat.core.protocol import TokenGenerated, TokenProbability
from termchat.system.cache import Cache


@dataclass(frozen=True)
class Recording:
    tokens: list[TokenGenerated]
    reason: FinishReason
    count: int
    seed: int


def record(cache: Cache, key: str, owner: str, recording: Recording) -> None:
    tokens = [astuple(token)[1:] for token in recording.tokens]
    data = json.dumps([tokens, recording.reason, recording.count, recording.seed])
    cache.write(key, owner, [data.encode()])


def recall(cache: Cache, key: str, request: int) -> Recording | None:
    return cache.load(key, lambda data: _parse(data, request))


def _parse(data: memoryview, request: int) -> Recording:
    stored, reason, count, seed = json.loads(bytes(data))
    tokens = [
        TokenGenerated(
            request,
            text,
            thinking,
            chance and TokenProbability(chance[0], chance[1], tuple(map(tuple, chance[2]))),
        )
        for text, thinking, chance in stored
    ]
    return Recording(tokens, reason, count, seed)
