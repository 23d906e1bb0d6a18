"""Ends a stream of text at a stop sequence, without ever showing part of one."""

from collections.abc import Sequence

from termchat.core.text import unfinished_marker


class StopFilter:
    def __init__(self) -> None:
        self.stopped = False
        self._held = ""

    def feed(self, text: str, stops: Sequence[str]) -> str:
        """The text that is now safe to show."""
        text = self._held + text
        # The sequence that ends first wins, as it would if the text came a character at a time.
        found = [(at + len(stop), at) for stop in stops if (at := text.find(stop)) >= 0]
        if found:
            self.stopped, self._held = True, ""
            return text[: min(found)[1]]
        safe = len(text) - unfinished_marker(text, stops)
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
