"""Removes a session file together with the copies of what it held."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.media.decoding import decode
from termchat.media.files import is_file
from termchat.store.library.index import names_in
from termchat.store.library.summary import modified
from termchat.store.locking import locked
from termchat.store.sessions import attachments, drafts, rescue
from termchat.store.sessions.file import SessionFile, read_session_bytes
from termchat.store.state import State, StateFile
from termchat.system.cache import owner_of
from termchat.system.files import TEMPORARY_SUFFIX, remove
from termchat.system.folders import Folders

TRASH = ".trash"
_ABANDONED_AFTER_S = 600


def purge(path: Path, home: Path, folders: Folders) -> None:
    """Remove the file, with its drafts, its prompts, and the attachments that only it uses.

    `home` is the path that it had before it went to the trash.
    """
    names: set[str] = set()
    conversation = Conversation()
    with suppress(TermchatError):  # a file that does not open must still be deletable
        names = _attachment_names(path)
        conversation = SessionFile(path).read()
    if home == path or not is_file(home):  # or a newer conversation has taken the name
        owner = drafts.DraftOwner(home.parent, home.name)
        unsent = drafts.draft_paths(owner, folders.state, "*")  # the damaged ones too
        for copy in (*unsent, *rescue.rescue_paths(folders.state, home)):
            with suppress(TermchatError):
                names |= _attachment_names(copy)
            remove(copy)
    with locked(folders.sessions / path.name):
        path.unlink(missing_ok=True)
        _remove_abandoned_saves(folders.sessions)
    remove_unused(names, folders)
    forget_prompts(folders, owner_of(home), conversation)


def remove_unused(names: Iterable[str], folders: Folders) -> list[str]:
    """Remove and list the named attachments that no conversation, draft or rescue file uses."""
    stored = folders.sessions / attachments.FOLDER
    users = [folders.sessions / name for name in ("", TRASH, drafts.BESIDE_SESSIONS)]
    users += [folders.state / name for name in (drafts.IN_STATE, rescue.FOLDER)]
    with locked(stored):
        candidates = _with_packs(set(filter(attachments.STORED_NAME.fullmatch, names)), stored)
        # The listings go last, so that a kill leaves no pack that nothing names.
        for name in (unused := sorted(_unused(candidates, users, stored), key=_is_listing)):
            (stored / name).unlink(missing_ok=True)
    return unused


def _attachment_names(path: Path) -> set[str]:
    """Find attachments' names in a file's text, so that a broken file still protects its own."""
    return set(attachments.STORED_NAME.findall(decode(read_session_bytes(path)).text))


def _is_listing(name: str) -> bool:
    return name.endswith(attachments.LISTING)


def _with_packs(names: set[str], stored: Path) -> set[str]:
    listings = (stored / name for name in names if _is_listing(name))
    return names.union(*map(_attachment_names, filter(is_file, listings)))


def _unused(names: set[str], folders: list[Path], stored: Path) -> set[str]:
    try:
        # Whatever their endings, since a conversation may be saved under any name.
        paths = (folder / name for folder in folders for name in names_in(folder))
        for path in sorted(paths, key=modified, reverse=True):  # the likeliest users first
            if names and is_file(path) and path.suffix != TEMPORARY_SUFFIX:
                names = names - _with_packs(_attachment_names(path), stored)
    except TermchatError:
        return set()  # what cannot be read may use any of them
    return names


def _remove_abandoned_saves(folder: Path) -> None:
    """Remove the copies of conversations that saves have left when they were killed halfway."""
    for path in folder.glob(f".{'?' * 8}{TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_S:
                path.unlink()


def forget_prompts(folders: Folders, owner: str, conversation: Conversation) -> None:
    """Remove what was typed in a conversation. Older prompts have no owner, so go by text."""
    sent = {m.text.strip() for m in conversation.messages.values() if m.role == "user"}
    settings = {conversation.title, conversation.system} - {""}

    def others(state: State) -> list[str]:
        return [
            prompt
            for prompt in state.prompts
            if state.prompt_owners.get(prompt) != owner
            and prompt.strip() not in sent
            and not (prompt.startswith("/") and prompt.partition(" ")[2].strip() in settings)
        ]

    file = StateFile(folders.state)
    for damaged in file.damaged_copies():
        with suppress(OSError):
            if owner.encode() in damaged.read_bytes():
                damaged.unlink()
    if others(state := file.read()) != state.prompts:
        file.update(lambda state: setattr(state, "prompts", others(state)))
