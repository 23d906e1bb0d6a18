"""Steps through the prompts that were sent before."""

from termchat.store.state import State, StateFile


class PromptHistory:
    """The prompts of every conversation, which the Up key walks back through."""

    def __init__(self, state: StateFile) -> None:
        self._state = state
        self._prompts: list[str] = []
        self._index = 0

    def add(self, text: str) -> None:
        def append(state: State) -> None:
            state.prompts = [*(prompt for prompt in state.prompts if prompt != text), text]

        if text.strip():
            self._state.update(append)

    def step(self, current: str, by: int) -> str | None:
        """Return an earlier or later prompt, or None if `current` is the user's own work."""
        if not current:
            self._prompts = [*self._state.read().prompts, ""]
            self._index = len(self._prompts) - 1
        elif self._prompts[self._index : self._index + 1] != [current]:
            return None
        self._index = max(0, min(self._index + by, len(self._prompts) - 1))
        return self._prompts[self._index]
