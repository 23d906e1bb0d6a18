"""Lines up a reply's text with the probabilities of its tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from termchat.core.protocol import TokenProbability

ALTERNATIVES = 20
_TELLING_WITHIN = 40


@dataclass(frozen=True)
class Inspection:
    message_id: int
    model: str
    """The model whose probabilities these are."""
    tokens: tuple[TokenProbability, ...]
    """Their texts add up to the reply's."""

    def fork(self, index: int, choice: int) -> list[TokenProbability]:
        """The tokens up to `index`, with that one replaced by one of its alternatives."""
        text, p = self.tokens[index].top[choice]
        chosen = replace(self.tokens[index], token=text if index else text.lstrip() or text, p=p)
        return [*self.tokens[:index], chosen]


def aligned(text: str, tokens: Sequence[TokenProbability]) -> tuple[TokenProbability, ...]:
    """The tokens that spell `text`, without the thinking before or a stop sequence after.

    Empty if they do not spell it, as after an edit of the session file.
    """
    start = "".join(token.token for token in tokens).rfind(text)
    if start < 0 or not text:
        return ()
    kept, at = [], 0
    for token in tokens:
        piece = token.token[max(0, start - at) : max(0, start + len(text) - at)]
        at += len(token.token)
        if piece:
            kept.append(token if piece == token.token else replace(token, token=piece))
    return tuple(kept)


def telling_moment(tokens: Sequence[TokenProbability]) -> tuple[str, TokenProbability] | None:
    """An early point at which the model was torn, with the text before it."""
    early = [index for index, token in enumerate(tokens[:_TELLING_WITHIN]) if token.top]
    if not early:
        return None
    # Neither certain nor clueless: there the samplers have the most to show.
    index = min(early, key=lambda i: abs(tokens[i].top[0][1] - 0.35))
    return "".join(token.token for token in tokens[:index]), tokens[index]
