"""What the user can do with saved conversations, whether or not they are open."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.media.paths import typed_path
from termchat.runtime.events import Failed, Noticed
from termchat.runtime.pump import Call
from termchat.runtime.saver import SessionSaver
from termchat.store.library.query import parse_terms
from termchat.store.library.search import ChatSearch, Hit
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.labels import typed_tags, typed_title
from termchat.ui.state.app import AppState

_MOST_HITS = 500
_SAVED_WITHIN_S = 2


def _nothing() -> None:
    pass


class SavedChats:
    """A `path` of None stands for the conversation on screen, which may have no file yet.

    Changes are written in the background, and `then` is called once one has been.
    """

    def __init__(self, app: AppState) -> None:
        self._app, self._library = app, app.workspace.library
        self._trashed: list[Path] = []
        self._latest_query = object()
        self._searcher = ChatSearch()

    def hits(self, typed: str, tag: str = "") -> Iterator[Hit]:
        """The matches for `typed`, or else all, the pinned first. Any thread may take them.

        Each call ends the one before, or every key typed would leave a search running.
        """
        self._app.chats.flush((saved := threading.Event()).set)
        query = self._latest_query = object()

        def wanted() -> bool:
            return self._latest_query is query

        def found(searcher: ChatSearch) -> Iterator[Hit]:
            saved.wait(_SAVED_WITHIN_S)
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

    def tags(self) -> list[tuple[str, int]]:
        """Those in use, with their counts. Any thread may ask."""
        return self._library.tags()

    def pin(self, path: Path | None, pinned: bool, then: Call = _nothing) -> None:
        self._edit(path, lambda conversation: setattr(conversation, "pinned", pinned), then)

    def retag(
        self, path: Path | None, shown: Sequence[str], typed: str, then: Call = _nothing
    ) -> None:
        """Apply what the user changed in the tags `shown`, so that another writer's tags stay."""
        tags = typed_tags(typed)
        added, removed = [t for t in tags if t not in shown], set(shown) - set(tags)
        self._edit(path, lambda conversation: conversation.retag(added, removed), then)

    def rename(self, path: Path | None, typed: str, then: Call = _nothing) -> None:
        title = typed_title(typed)
        self._edit(path, lambda conversation: setattr(conversation, "title", title), then)

    def trash(self, path: Path, then: Call = _nothing) -> None:
        def move() -> None:
            self._trashed.append(self._library.trash(path))

        if path == self._app.chat.saver.path:
            self._app.open(None)
        self._app.chats.forget(path, lambda: self._app.on_disk(move, lambda _: then()))

    def restore(self, then: Call = _nothing) -> None:
        """Bring back the conversation that was trashed last."""

        def move() -> Path | None:
            return self._library.restore(self._trashed.pop()) if self._trashed else None

        def moved(path: Path | None) -> None:
            then() if path else self._say("There is no deletion to undo.")

        self._app.on_disk(move, moved)

    def export(self, path: Path | None, typed: str) -> None:
        """In the form that the name's ending asks for. Never overwrites."""
        from termchat.store.export.file import write_export

        saver, target = self._saver_of(path), _new_path(typed)
        if isinstance(saver, Path):
            file = SessionFile(saver)
            self._app.on_disk(lambda: write_export(file.read(), saver.parent, target), self._say)
        else:
            source = saver.conversation.copy(), saver.folder or self._library.folder
            self._app.on_disk(lambda: write_export(*source, target), self._say)

    def save_as(self, typed: str) -> None:
        """Carry on with the open conversation in another file."""

        def done(result: Path | TermchatError) -> None:
            if isinstance(result, Path):
                self._say(f"The conversation now lives in {result}.")
            else:
                self._app.emit(Failed(result))

        chat = self._app.chat
        chat.saver.save_as(_new_path(typed), chat.composer.unsent.attachments, done)

    def _say(self, news: str) -> None:
        self._app.emit(Noticed(news))

    def _saver_of(self, path: Path | None) -> SessionSaver | Path:
        """The path itself, for a conversation that is not open."""
        if path is None:
            return self._app.chat.saver
        return chat.saver if (chat := self._app.chats.holding(path)) else path

    def _edit(
        self, path: Path | None, change: Callable[[Conversation], object], then: Call
    ) -> None:
        saver = self._saver_of(path)
        if isinstance(saver, Path):
            self._app.on_disk(partial(self._library.edit, saver, change), lambda _: then())
            return

        def apply() -> None:
            change(saver.conversation)
            saver.save(then)

        saver.save(apply)  # takes in another writer's labels, so that this change counts as later


def _new_path(typed: str) -> Path:
    if not typed.strip():
        raise TermchatError("disk", "The file needs a name.")
    path = typed_path(typed, Path.cwd())
    try:
        path.lstat()
    except FileNotFoundError:
        return path
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TermchatError("disk", f"Cannot use {path}: {cause}. Choose another name.") from error
    raise TermchatError("disk", f"{path} exists already. Choose another name.")
