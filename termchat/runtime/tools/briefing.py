"""Tells a model what can be known of its working folder, before it has to ask."""

from dataclasses import replace
from functools import cached_property

from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt
from termchat.core.text import one_line
from termchat.media.layout import fenced
from termchat.runtime.tools.previews import previews
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.inventory import Inventory

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_PLACE = (
    'You work in the user\'s folder "{}", and paths are relative to it. You have access to its '
    "files through the tools. To answer a question about them, read or search them. When asked "
    "for a change, make it with a tool."
)
_LONGEST_LISTING = 1200


class Briefing:
    """Briefs the model of one open chat. Its methods block, and `room` is in bytes."""

    def __init__(self, folder: ConfinedFolder) -> None:
        self.folder = folder

    @cached_property
    def _first_inventory(self) -> Inventory:
        """A listing that followed the folder would have the whole chat prefilled at each change."""
        return Inventory.of(self.folder)

    def introduced(self, prompt: Prompt, room: int) -> Prompt:
        """Add the folder's name, its files and the project's instructions to the system prompt."""
        listing = self._first_inventory.listing(min(room // 4, _LONGEST_LISTING))
        place = _PLACE.format(one_line(self.folder.root.name))
        label, text = self._instructions(room)
        parts = (
            prompt.system,
            place,
            listing and f"Its files:\n{listing}",
            text and fenced(f"The project's instructions, from {label}", text),
        )
        return replace(prompt, system="\n\n".join(filter(None, parts)), instructions=label)

    def with_previews(self, prompt: Prompt, room: int, *, guess: bool) -> Prompt:
        """Put the files that the question is about ahead of it, unless they are in view already.

        With `guess`, a question that names no file gets the one that its words point to.
        """
        *earlier, question = prompt.messages
        latest = {each.label: each for m in earlier if m.role == "user" for each in m.previews}
        passages = tuple(
            each
            for each in previews(question.text, self.folder, room // 2, guess=guess)
            if each != latest.get(each.label) and each.name != prompt.instructions
        )
        if not passages:
            return prompt
        reading = ReadingPart("folder", tuple({each.name: 0 for each in passages}), passages)
        return replace(prompt, messages=(*earlier, question.revised(readings=[reading])))

    def _instructions(self, room: int) -> tuple[str, str]:
        """Return the label and the text of the project's instructions, as far as there is room."""
        for name in _INSTRUCTION_FILES:
            if text := self.folder.public_text(name).strip():
                start = text.encode(errors="replace")[:room].decode(errors="ignore")
                share = len(start) * 100 // len(text)
                return name if share == 100 else f"the first {share}% of {name}", start
        return "", ""
