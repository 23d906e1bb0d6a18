"""Owns the sampler that holds a reply to a grammar or a JSON schema."""

import json

from llama_cpp.llama_grammar import json_schema_to_gbnf

from termchat.core.errors import TermchatError
from termchat.core.sampling import Sampling
from termchat.core.text import one_line
from termchat.engine import native
from termchat.engine.candidates import TokenCandidates
from termchat.engine.native import llama
from termchat.engine.vocabulary import Vocabulary


class Grammar:
    def __init__(self, vocabulary: Vocabulary, sampling: Sampling) -> None:
        if sampling.grammar and sampling.schema:
            raise TermchatError("setting", "Both a grammar and a schema are set. Remove one.")
        text = sampling.grammar or _from_schema(sampling.schema)
        native.take_errors()
        self._handle = llama.llama_sampler_init_grammar(vocabulary.handle, text.encode(), b"root")
        if not self._handle:
            what = "grammar" if sampling.grammar else "JSON schema"
            raise TermchatError(
                "setting",
                f"The {what} is not valid ({one_line(native.take_errors())}). "
                "A grammar is GBNF with a rule named root, and no left recursion.",
            )

    def close(self) -> None:
        llama.llama_sampler_free(self._handle)

    def narrow(self, candidates: TokenCandidates) -> bool:
        """Rule out what may not come next. Returns whether anything is left."""
        candidates.apply(self._handle)
        return candidates.possible()

    def accept(self, token: int) -> None:
        """Only for a token that `narrow` allowed: any other aborts the process."""
        llama.llama_sampler_accept(self._handle, token)


def _from_schema(schema: str) -> str:
    try:
        if not isinstance(json.loads(schema), dict):
            raise ValueError("it must be a JSON object")
        return str(json_schema_to_gbnf(schema))  # never fetches a remote $ref
    except Exception as error:  # the converter validates by assertion and by tripping over
        raise TermchatError(
            "setting", f"The JSON schema cannot be used: {one_line(str(error) or repr(error))}"
        ) from error
