"""Steps through the prompts that were sent before."""

from functools import partial

from termchat.runtime.saving.saver import SessionSaver
from termchat.store.state import State, StateFile


class PromptHistory:
    """The prompts of every conversation, which the Up key walks back through.

    A prompt is stored under its conversation, so that they can be purged together. Until that has
    a file, the prompt is in memory only.
    """

    def __init__(self, state: StateFile) -> None:
        self._state = state
        self._typed: dict[str, None] = {}
        """This run's prompts, oldest first."""
        self._unstored: dict[str, SessionSaver] = {}
        self._prompts: list[str] = []
        self._index = 0

    def add(self, text: str, saver: SessionSaver) -> None:
        if text.strip():
            self._typed.pop(text, None)
            self._typed[text], self._unstored[text] = None, saver
            self.store()

    def store(self) -> None:
        """Store the prompts of the conversations that have a file by now."""
        for text in [text for text, saver in self._unstored.items() if saver.owner]:
            self._state.update(partial(_append, text, self._unstored.pop(text).owner))

    def step(self, current: str, by: int) -> str | None:
        """Return an earlier or later prompt, or None if `current` is the user's own work."""
        if not current:
            earlier = (text for text in self._state.read().prompts if text not in self._typed)
            self._prompts = [*earlier, *self._typed, ""]
            self._index = len(self._prompts) - 1
        elif self._prompts[self._index : self._index + 1] != [current]:
            return None
        self._index = max(0, min(self._index + by, len(self._prompts) - 1))
        return self._prompts[self._index]


def _append(text: str, owner: str, state: State) -> None:
    state.prompts = [*(prompt for prompt in state.prompts if prompt != text), text]
    state.prompt_owners[text] = owner
