"""Finds the end of thinking whose start a remote never sent."""

from termchat.core.thinking_dialects import TAGS

_QUOTES = ("'", '"', "“", "‘")


class UnopenedThinking:
    """Some templates write `<think>` into the prompt, so that the reply has only `</think>`.

    A reply that quotes the tag, has it in code or names both tags is only talking about it.
    """

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._tail = ""
        self._over = False

    def feed(self, text: str) -> tuple[str, int] | None:
        """Once it has ended: all the thinking, and where in `text` the answer starts."""
        if self._over:
            return None
        self._pieces.append(text)
        recent = self._tail + text
        self._tail = recent[-len(TAGS.closer) :]
        if TAGS.closer not in recent:
            return None
        self._over = True
        thinking, _, rest = "".join(self._pieces).partition(TAGS.closer)
        if TAGS.opener in thinking or thinking.count("`") % 2 or thinking.endswith(_QUOTES):
            return None
        return thinking.strip(), len(text) - len(rest)
