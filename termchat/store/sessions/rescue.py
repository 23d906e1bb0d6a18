"""Keeps a conversation that cannot go to its own file, and later puts it back."""

import logging
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.store.sessions.attachments import copy_attachments
from termchat.store.sessions.file import SessionFile
from termchat.system.cache import owner_of
from termchat.system.files import matching, remove, write_atomically
from termchat.system.process import is_running, process_token

FOLDER = "rescued"
_ORIGIN = "rescued_from"
log = logging.getLogger(__name__)


class RescueFile:
    """A whole session file in the state folder, named `<conversation>.<process>.<random>.toml`."""

    def __init__(self, state: Path) -> None:
        self._folder, self._random = state / FOLDER, secrets.token_hex(4)
        self._path: Path | None = None

    def write(self, file: SessionFile, conversation: Conversation) -> Path:
        """Save the conversation here, since `file` cannot take it."""
        name = f"{owner_of(file.path)}.{process_token()}.{self._random}.toml"
        self._path = self._path or self._folder / name
        # Quoted, since a path need not be valid Unicode.
        origin = {_ORIGIN: quote_from_bytes(os.fsencode(file.path.absolute()), "/\\: ")}
        marked = replace(conversation, extra=conversation.extra | origin)
        write_atomically(self._path, file.serialise(marked))
        return self._path

    def discard(self) -> None:
        """Remove the file. If that fails, a later run finds that it holds nothing new."""
        with suppress(TermchatError):
            if self._path:
                remove(self._path)
            self._path = None


@dataclass(frozen=True)
class Rescued:
    """A rescue file that an earlier run has left."""

    path: Path
    origin: Path
    conversation: Conversation

    def put_back(self, spare: SessionFile) -> Path:
        """Merge it into its own file, or failing that write it to `spare`. Return the path."""
        file, conversation = SessionFile(self.origin), self.conversation.copy()
        try:
            file.merge(conversation)
            file.write(conversation)
        except TermchatError:
            file, conversation = spare, self.conversation.copy()
            copy_attachments(conversation, self.origin.parent, file.path.parent)
            file.write(conversation)
        remove(self.path)
        return file.path

    def is_redundant(self) -> bool:
        """Whether its own file holds every word of it."""
        with suppress(TermchatError):
            saved = SessionFile(self.origin).read().messages.values()
            by_uid = {message.uid or message.text: message for message in saved}
            return all(
                (kept := by_uid.get(message.uid or message.text))
                and kept.text.startswith(message.text)
                and kept.thinking.startswith(message.thinking)
                for message in self.conversation.messages.values()
            )
        return False


def rescue_paths(state: Path, origin: Path | None = None) -> list[Path]:
    return sorted(matching(state / FOLDER, f"{owner_of(origin) if origin else '*'}.*.toml"))


def left_behind(state: Path) -> list[Rescued]:
    """Load the rescue files of processes that have ended. Remove those that hold nothing new."""
    found = []
    for path in rescue_paths(state):
        if is_running(path.name.split(".")[1]):
            continue
        try:
            conversation = SessionFile(path).read()
            origin = os.fsdecode(unquote_to_bytes(str(conversation.extra.pop(_ORIGIN, ""))))
            rescued = Rescued(path, Path(origin), conversation)
            remove(path) if rescued.is_redundant() else found.append(rescued)
        except TermchatError as error:
            log.warning("%s", error)
    return found
