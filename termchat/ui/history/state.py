"""What the user can do with saved conversations, whether or not they are open."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.media.paths import typed_path
from termchat.runtime.events import Noticed
from termchat.runtime.saving.saver import SessionSaver
from termchat.runtime.tasks import in_thread
from termchat.store.library.query import parse_terms
from termchat.store.library.search import ChatSearch, Hit
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.labels import typed_tags, typed_title
from termchat.store.sessions.rescue import Rescued, left_behind
from termchat.ui.chat.state.app import AppState

_FULL = re.compile(r"^\s*--full(?:\s+|$)|\s+--full\s*$")
_MOST_HITS = 500
_SAVED_WITHIN_S = 2


class SavedChats:
    """Lists and changes conversations. A `path` of None is the one on screen, saved or not."""

    def __init__(self, app: AppState) -> None:
        self._app, self._library = app, app.workspace.library
        self._writes = app.runtime.writes
        self._latest_query = object()
        self._searcher = ChatSearch()

    async def hits(self, typed: str, tag: str = "") -> Iterator[Hit]:
        """Find the matches for `typed`, or else all, the pinned first. Iterate on a thread.

        Each call ends the one before, or every key typed would leave a search running.
        """
        query = self._latest_query = object()
        await asyncio.wait([self._writes.start(self._app.chats.flush())], timeout=_SAVED_WITHIN_S)

        def wanted() -> bool:
            return self._latest_query is query

        def found(searcher: ChatSearch) -> Iterator[Hit]:
            if parse_terms(typed):
                hits = self._library.search(typed, tag, wanted, searcher)
                yield from islice(hits, _MOST_HITS)
            else:
                recent = takewhile(lambda _: wanted(), self._library.listed(tag))
                yield from (Hit(summary, 0, "") for summary in recent)

        return found(self._searcher)

    def end_search(self) -> None:
        """Stop searching, and free the text that was kept for it."""
        self._latest_query, self._searcher = object(), ChatSearch()

    async def tags(self) -> list[tuple[str, int]]:
        """List the tags that are in use, with their counts."""
        return await in_thread(self._library.tags)

    async def pin(self, path: Path | None, pinned: bool) -> None:
        await self._edit(path, lambda conversation: setattr(conversation, "pinned", pinned))

    async def retag(self, path: Path | None, shown: Sequence[str], typed: str) -> None:
        """Apply what the user changed in the tags `shown`, so that another writer's tags stay."""
        tags = typed_tags(typed)
        added, removed = [t for t in tags if t not in shown], set(shown) - set(tags)
        await self._edit(path, lambda conversation: conversation.retag(added, removed))

    async def rename(self, path: Path | None, typed: str) -> None:
        title = typed_title(typed)
        await self._edit(path, lambda conversation: setattr(conversation, "title", title))

    async def trash(self, path: Path) -> None:
        if path == self._app.chat.saver.path:
            self._app.open(None)
        await self._app.chats.forget(path)
        trashed = self._app.chats.trashed
        await self._writes.submit(lambda: trashed.append(self._library.trash(path)))

    async def restore(self) -> None:
        """Bring back the conversation that was trashed last."""
        trashed = self._app.chats.trashed
        if not await self._writes.submit(lambda: trashed and self._library.restore(trashed.pop())):
            self._app.emit(Noticed("There is no deletion to undo."))

    async def export(self, path: Path | None, typed: str) -> None:
        """Write a new file, in the format that its name's ending asks for."""
        from termchat.store.export.content import as_shown
        from termchat.store.export.file import write_export

        name, full = _FULL.subn("", typed)
        saver, target = self._saver_of(path), _new_path(name)
        if isinstance(saver, Path):
            conversation, folder = await in_thread(SessionFile(saver).read), saver.parent
        else:
            conversation, folder = saver.conversation.copy(), saver.folder or self._library.folder
        export = partial(write_export, conversation if full else as_shown(conversation))
        self._app.emit(Noticed(await self._writes.submit(lambda: export(folder, target))))

    async def save_as(self, typed: str) -> None:
        """Carry on with the open conversation in another file."""
        chat, path = self._app.chat, _new_path(typed)
        folder, seals = chat.saver.folder or path.parent, self._app.workspace.seals
        await chat.saver.save_as(path, chat.composer.unsent.attachments)
        if chat.composer.draft.documents:
            moved = partial(seals.moved, source=folder, target=path.parent)
            chat.composer.put(chat.composer.draft.with_files(moved))
        self._app.emit(Noticed(f"The conversation now lives in {path}."))

    async def rescued(self) -> list[Rescued]:
        return await in_thread(left_behind, self._app.workspace.folders.state)

    async def put_back(self, rescued: Rescued) -> None:
        """Save a rescued conversation in its own file or a new one, and turn to it."""
        spare = self._library.new_file(rescued.conversation.title)
        self._app.open(await self._writes.submit(lambda: rescued.put_back(spare)))

    def _saver_of(self, path: Path | None) -> SessionSaver | Path:
        """Return the saver of a conversation that is open, and else the path itself."""
        if path is None:
            return self._app.chat.saver
        return chat.saver if (chat := self._app.chats.holding(path)) else path

    async def _edit(self, path: Path | None, change: Callable[[Conversation], object]) -> None:
        saver = self._saver_of(path)
        if isinstance(saver, Path):
            await self._writes.submit(partial(self._library.edit, saver, change))
        else:
            await saver.save()  # takes in another writer's labels, so that this change is the later
            change(saver.conversation)
            await saver.save()


def _new_path(typed: str) -> Path:
    if not typed.strip():
        raise TermchatError("disk", "The file needs a name.")
    path = typed_path(typed, Path()).absolute()
    try:
        path.lstat()
    except FileNotFoundError:
        return path
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TermchatError("disk", f"Cannot use {path}: {cause}. Choose another name.") from error
    raise TermchatError("disk", f"{path} exists already. Choose another name.")
