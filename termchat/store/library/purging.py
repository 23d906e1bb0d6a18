"""Removes a session file together with the copies of what it held."""

import time
from contextlib import suppress
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.media.decoding import decode
from termchat.media.files import is_file
from termchat.store.library.index import session_paths
from termchat.store.locking import locked
from termchat.store.sessions import attachments, drafts, rescue
from termchat.store.sessions.file import SessionFile, read_session_bytes
from termchat.store.state import State, StateFile
from termchat.system.files import TEMPORARY_SUFFIX, remove
from termchat.system.folders import Folders

TRASH = ".trash"
_ABANDONED_AFTER_S = 600


def purge(path: Path, home: Path | None, folders: Folders) -> None:
    """Remove the file, its prompts in the history, and the attachments that only it uses.

    The drafts and rescue files that go with it are those of the path `home`.
    """
    names: set[str] = set()
    conversation = Conversation()
    with suppress(TermchatError):  # a file that does not open must still be deletable
        names = _attachment_names(path)
        conversation = SessionFile(path).read()
    if home:
        unsent = drafts.draft_paths(drafts.DraftOwner(home.parent, home.name), folders.state)
        for copy in (*unsent, *rescue.rescue_paths(folders.state, home)):
            with suppress(TermchatError):
                names |= _attachment_names(copy)
            remove(copy)
    users = [folders.sessions / name for name in ("", TRASH, drafts.BESIDE_SESSIONS)]
    users += [folders.state / name for name in (drafts.IN_STATE, rescue.FOLDER)]
    with locked(folders.sessions / path.name):
        path.unlink(missing_ok=True)
        for name in _unused(names, users):
            (folders.sessions / attachments.FOLDER / name).unlink(missing_ok=True)
        _remove_abandoned_saves(folders.sessions)
    _forget_prompts(StateFile(folders.state), conversation)


def _attachment_names(path: Path) -> set[str]:
    """Find attachments' names in a file's text, so that a broken file still protects its own."""
    return set(attachments.STORED_NAME.findall(decode(read_session_bytes(path)).text))


def _unused(names: set[str], folders: list[Path]) -> set[str]:
    unused = set(filter(attachments.STORED_NAME.fullmatch, names))
    try:
        for path in (path for folder in folders for path in session_paths(folder)):
            if unused and is_file(path):
                text = decode(read_session_bytes(path)).text
                unused = {name for name in unused if name not in text}
    except TermchatError:
        return set()  # what cannot be read may use any of them
    return unused


def _remove_abandoned_saves(folder: Path) -> None:
    """Remove the copies of conversations that saves have left when they were killed halfway."""
    for path in folder.glob(f".{'?' * 8}{TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_S:
                path.unlink()


def _forget_prompts(file: StateFile, conversation: Conversation) -> None:
    sent = {m.text.strip() for m in conversation.messages.values() if m.role == "user"}

    def forget(state: State) -> None:
        state.prompts = [prompt for prompt in state.prompts if prompt.strip() not in sent]

    if any(prompt.strip() in sent for prompt in file.read().prompts):
        file.update(forget)
