"""The contenders that use llama-cpp-python directly: the bare loop, and its own classes."""

import base64
import time
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import llama_cpp as llama
import numpy as np
import psutil

from benchmarks.material import CONTEXT
from benchmarks.relay import Pace
from termchat.core.sampling import Sampling
from termchat.engine.native import library
from termchat.engine.sampling.chain import stages
from termchat.engine.scheduling.batching import LONGEST_DRAFT
from termchat.engine.scheduling.speculation import Speculator
from termchat.models.memory.fit import CPU_BATCH
from termchat.system.cpus import default_threads


class BareLoop:
    """The limit: `llama_decode` and an argmax, with the settings that are fastest on a CPU."""

    def __init__(
        self, path: Path, batch: int = 512, sequences: int = 1, *, as_ollama: bool = False
    ) -> None:
        """Ollama reads the file unmapped, with flash attention and a cache for each sequence."""
        library.start()
        loading = llama.llama_model_default_params()
        if as_ollama:
            loading.load_mode = llama.LLAMA_LOAD_MODE_NONE
        model = llama.llama_model_load_from_file(bytes(path), loading)
        params = llama.llama_context_default_params()
        params.n_ctx, params.n_batch, params.n_ubatch = CONTEXT, CONTEXT, batch
        params.n_threads = params.n_threads_batch = default_threads()
        params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        if as_ollama:
            params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
        params.n_seq_max, params.kv_unified = sequences, not as_ollama
        self._context = llama.llama_init_from_model(model, params)
        self._size: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def filler(self, count: int) -> list[int]:
        return [(1000 + index % 5000) % self._size for index in range(count)]

    def step(self, tokens: list[int]) -> int:
        array = (llama.llama_token * len(tokens))(*tokens)
        assert llama.llama_decode(self._context, llama.llama_batch_get_one(array, len(tokens))) == 0
        return self._likeliest(-1)

    def share(self, sequences: int) -> None:
        """Give every sequence what the first has read."""
        for sequence in range(1, sequences):
            llama.llama_memory_seq_cp(llama.llama_get_memory(self._context), 0, sequence, -1, -1)

    def step_all(
        self, position: int, runs: list[list[int]], *, every_token: bool = False
    ) -> list[int]:
        """One batch, with a run of tokens for each sequence. The runs are equally long."""
        length = len(runs[0])
        batch = llama.llama_batch_init(length * len(runs), 0, 1)
        batch.n_tokens = length * len(runs)
        for index in range(batch.n_tokens):
            sequence, offset = divmod(index, length)
            batch.token[index], batch.pos[index] = runs[sequence][offset], position + offset
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, sequence
            batch.logits[index] = every_token or offset == length - 1
        assert llama.llama_decode(self._context, batch) == 0
        llama.llama_batch_free(batch)
        return [self._likeliest((sequence + 1) * length - 1) for sequence in range(len(runs))]

    def step_and_sample(self, tokens: list[int], chain: Any) -> int:
        """Also do what a chat needs for each token: draw it, and give its probability."""
        best, logits = self.step(tokens), self._logits(-1)
        np.exp(logits - logits[best]).sum()
        return int(llama.llama_sampler_sample(chain, self._context, -1))

    def _likeliest(self, row: int) -> int:
        return int(self._logits(row).argmax())

    def _logits(self, row: int) -> Any:
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(self._context, row), (self._size,))


def bare_decode(path: Path, prompt_tokens: int, count: int, pace: Pace) -> float:
    loop = BareLoop(path)
    tokens = loop.filler(prompt_tokens)
    for _ in range(count):
        tokens = [loop.step(tokens)]
        pace.token()
    return pace.tokens_per_s


def bare_sampled(path: Path, prompt_tokens: int, count: int, pace: Pace) -> float:
    """The limit of a chat: llama.cpp's own samplers, at termchat's default settings."""
    loop = BareLoop(path)
    chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
    for name, arguments in stages(Sampling(), 1, 0, CONTEXT):
        sampler = getattr(llama, f"llama_sampler_init_{name}")(*arguments)
        llama.llama_sampler_chain_add(chain, sampler)
    tokens = loop.filler(prompt_tokens)
    for _ in range(count):
        tokens = [loop.step_and_sample(tokens, chain)]
        pace.token()
    return pace.tokens_per_s


def bare_batched(
    path: Path, sequences: int, shared: int, own: int, count: int, *, as_ollama: bool
) -> float:
    """Tokens a second in all. Each prompt is `shared` tokens, read beforehand, and `own` more."""
    loop = BareLoop(path, sequences=sequences, as_ollama=as_ollama)
    loop.step(loop.filler(shared))
    loop.share(sequences)
    started = time.perf_counter()
    tokens = loop.step_all(shared, [loop.filler(own + n)[n:] for n in range(sequences)])
    for position in range(shared + own, shared + own + count - 1):
        tokens = loop.step_all(position, [[token] for token in tokens])
    return sequences * count / (time.perf_counter() - started)


def bare_foresight(path: Path, prompt: str, reply: str) -> float:
    """The limit of speculation: each draft is cut where it would go wrong, so no work is lost."""
    tokenize = partial(_llama(path, vocab_only=True).tokenize, add_bos=False, special=True)
    read, (token, *rest) = tokenize(prompt.encode()), tokenize(reply.encode())
    loop, speculator, count = BareLoop(path), Speculator([*read, token]), len(rest)
    loop.step(read)
    started = time.perf_counter()
    while rest:
        pairs = zip(speculator.draft(LONGEST_DRAFT).tokens, rest[:-1], strict=False)
        right = [guess for guess, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
        loop.step_all(len(read), [[token, *right]], every_token=True)
        read += [token, *right]
        *_, token = taken = rest[: len(right) + 1]
        del rest[: len(taken)]
        for each in taken:
            speculator.add(each)
    return count / (time.perf_counter() - started)


def bare_prefill(path: Path, count: int) -> float:
    loop = BareLoop(path)
    started = time.perf_counter()
    loop.step(loop.filler(count))
    return count / (time.perf_counter() - started)


def bare_memory(path: Path, count: int) -> float:
    loop = BareLoop(path, CPU_BATCH)  # larger batches would swell it with their buffers
    loop.step(loop.filler(count))
    return psutil.Process().memory_info().rss / 1e6


def class_decode(path: Path, prompt: str, count: int, pace: Pace) -> float:
    model = _llama(path)
    messages, banned = [{"role": "user", "content": prompt}], {model.token_eos(): -1e9, 0: -1e9}
    stream = model.create_chat_completion(
        messages, max_tokens=count, stream=True, temperature=0.8, seed=1, logit_bias=banned
    )
    for chunk in stream:
        if "content" in chunk["choices"][0]["delta"]:
            pace.token()
    return pace.tokens_per_s


def handler_follow_up(path: Path, mmproj: Path, png: bytes, questions: tuple[str, str]) -> float:
    from llama_cpp.llama_chat_format import MTMDChatHandler

    model = _llama(path, chat_handler=MTMDChatHandler(str(mmproj), verbose=False))
    url = "data:image/png;base64," + base64.b64encode(png).decode()
    parts = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": questions[0]},
    ]
    messages = [{"role": "user", "content": parts}]
    first = model.create_chat_completion(messages, max_tokens=8, temperature=0)
    messages += [first["choices"][0]["message"], {"role": "user", "content": questions[1]}]
    started = time.perf_counter()
    model.create_chat_completion(messages, max_tokens=1, temperature=0)
    return time.perf_counter() - started


def token_count(path: Path, text: str) -> int:
    return len(_llama(path).tokenize(text.encode(), add_bos=False))


def _llama(path: Path, **options: Any) -> Any:
    """Upstream's own class, whose types do not tell a stream from a whole reply."""
    library.start()
    options |= dict.fromkeys(("n_threads", "n_threads_batch"), default_threads())
    return llama.Llama(str(path), n_ctx=CONTEXT, verbose=False, **options)
