"""Tells the keys that answer a question from those that were typed without having seen it."""

import math

PAUSE_S = 0.5


class TypingGuard:
    """Admits no key until the question has been on the screen for a while with none pressed.

    So neither keys typed ahead, nor the rest of a sentence, nor a key held down can answer it.
    """

    def __init__(self) -> None:
        self._quiet_since = math.inf

    def shown(self, at: float) -> None:
        self._quiet_since = at

    def hidden(self) -> None:
        self._quiet_since = math.inf

    def is_open(self, at: float) -> bool:
        return at - self._quiet_since >= PAUSE_S

    def admits(self, pressed_at: float) -> bool:
        if not (admitted := self.is_open(pressed_at)):
            self._quiet_since = max(self._quiet_since, pressed_at)
        return admitted
