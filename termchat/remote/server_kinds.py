"""What each kind of OpenAI-compatible server can be asked for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.sampling import SAMPLING, Sampling

_UNIVERSAL = frozenset({"max_tokens", "seed", "stop", "n_probs", "schema"})
"""Every server takes these, in OpenAI's form."""
_STANDARD = {n: n for n in ("temperature", "top_p", "presence_penalty", "frequency_penalty")}
_WITH_EFFORT = _STANDARD | {"reasoning_effort": "reasoning_effort"}
_EVERYTHING = {n: row.http or n for n, row in SAMPLING.items() if n not in _UNIVERSAL}
_LARGE_CONTEXT = 2**17
"""The context assumed of a model that is yet to be loaded, as in llama-server's router mode."""
_THINK_BY_TEMPLATE = {on: {"chat_template_kwargs": {"enable_thinking": on}} for on in (True, False)}


@dataclass(frozen=True)
class ServerKind:
    """The request fields that one kind of server, such as Ollama or vLLM, understands."""

    names: Mapping[str, str]
    """The field for each further sampling parameter that it honours."""
    think: Mapping[bool, Mapping[str, object]] = field(default_factory=dict)
    """The fields that switch thinking on or off."""
    continuing: Mapping[str, object] | None = None
    """The fields that make it carry on with the last message; None if it cannot."""
    most_probs: int = 20
    thinking_fields: tuple[str, ...] = ()
    """Where it reads an earlier reply's thinking, if that is known beforehand."""
    takes_seed: bool = True
    """Whether it is known to honour a seed, so that one is worth choosing and recording."""

    @property
    def unsupported(self) -> frozenset[str]:
        names = frozenset(SAMPLING) - _UNIVERSAL - set(self.names)
        return names if self.think else names | {"think"}

    def fields(self, sampling: Sampling, context: int) -> dict[str, Any]:
        """Return the part of a request that says how to sample."""
        if sampling.grammar and "grammar" not in self.names:
            # Other parameters may be left out, but a caller relies on this one.
            raise TermchatError("setting", "This server takes no grammar. Use a JSON schema.")
        body: dict[str, Any] = {}
        for name, key in self.names.items():
            value = getattr(sampling, name)
            if value == -1 and SAMPLING[name].words.get(-1) == "all":
                value = context or _LARGE_CONTEXT  # newer builds of llama-server refuse -1
            if value not in ("", "auto") and (name, value) != ("think_budget", -1):
                body[key] = value
        if sampling.max_tokens >= 0:
            body["max_tokens"] = sampling.max_tokens
        if sampling.seed >= 0:
            body["seed"] = sampling.seed
        if sampling.stop:
            body["stop"] = sampling.stop
        if sampling.n_probs:
            body |= {"logprobs": True, "top_logprobs": min(sampling.n_probs, self.most_probs)}
        if sampling.schema:
            schema = {"name": "reply", "schema": _parsed(sampling.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body


GENERIC = ServerKind(_WITH_EFFORT, takes_seed=False)
DEEPSEEK = replace(GENERIC, thinking_fields=("reasoning_content",))
# Whether Ollama continues a message depends on the model's template, and it does not say.
OLLAMA = ServerKind(
    _WITH_EFFORT,
    {True: {"reasoning_effort": "medium"}, False: {"reasoning_effort": "none"}},
    thinking_fields=("reasoning",),
)
OLLAMA_WITHOUT_THINKING = ServerKind(_STANDARD)
"""Ollama refuses a request that speaks of thinking to a model that has none."""
VLLM = ServerKind(
    _WITH_EFFORT
    | {name: name for name in ("top_k", "min_p", "ignore_eos")}
    | {"repeat_penalty": "repetition_penalty"},
    _THINK_BY_TEMPLATE,
    {"continue_final_message": True, "add_generation_prompt": False},
    thinking_fields=("reasoning", "reasoning_content"),  # older builds read only the second
)
TERMCHAT = ServerKind(
    _EVERYTHING, _THINK_BY_TEMPLATE, {}, int(SAMPLING["n_probs"].limits[1]), ("reasoning_content",)
)
LLAMA_SERVER = replace(TERMCHAT, names={n: k for n, k in _EVERYTHING.items() if n != "tail_free_z"})


def _parsed(schema: str) -> object:
    try:
        return json.loads(schema)
    except (ValueError, RecursionError) as error:
        raise TermchatError("setting", f"The JSON schema is not valid JSON: {error}.") from error
