"""What the user can do with saved conversations, whether or not they are open."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.media.paths import typed_path
from termchat.runtime.saver import SessionSaver
from termchat.store.labels import typed_tags
from termchat.store.search import Hit
from termchat.store.session_file import SessionFile
from termchat.store.terms import parse_terms
from termchat.store.word_search import WordSearch
from termchat.ui.state.app import AppState

_MOST_HITS = 500


class SavedChats:
    """A `path` of None stands for the conversation on screen, which may have no file yet."""

    def __init__(self, app: AppState) -> None:
        self._app, self._library = app, app.workspace.library
        self._trashed: list[Path] = []
        self._latest_query = object()
        self._searcher = WordSearch()

    def hits(self, typed: str, tag: str = "") -> Iterator[Hit]:
        """The matches for `typed`, or else all, the pinned first. Any thread may take them.

        Each call ends the one before, or every key typed would leave a search running.
        """
        for chat in self._app.chats:
            chat.saver.flush()
        query = self._latest_query = object()

        def wanted() -> bool:
            return self._latest_query is query

        if parse_terms(typed):
            return islice(
                self._library.search_words(typed, tag, wanted, self._searcher), _MOST_HITS
            )
        recent = takewhile(lambda _: wanted(), self._library.listed(tag))
        return (Hit(summary, 0, "") for summary in recent)

    def end_search(self) -> None:
        """Stop searching, and free the text that was kept for it."""
        self._latest_query, self._searcher = object(), WordSearch()

    def tags(self) -> list[tuple[str, int]]:
        """Those in use, with their counts. Any thread may ask."""
        return self._library.tags()

    def pin(self, path: Path | None, pinned: bool) -> None:
        self._edit(path, lambda conversation: setattr(conversation, "pinned", pinned))

    def retag(self, path: Path | None, shown: Sequence[str], typed: str) -> None:
        """Apply what the user changed in the tags `shown`, so that another writer's tags stay."""
        tags = typed_tags(typed)
        added, removed = [t for t in tags if t not in shown], set(shown) - set(tags)
        self._edit(path, lambda conversation: conversation.retag(added, removed))

    def rename(self, path: Path | None, title: str) -> None:
        if isinstance(saver := self._saver_of(path), Path):
            self._library.rename(saver, title)
        else:
            saver.rename(title)
            self._app.publish_status()

    def trash(self, path: Path) -> None:
        if path == self._app.chat.saver.path:
            self._app.open(None)
        self._app.chats.forget(path)
        self._trashed.append(self._library.trash(path))

    def restore(self) -> Path | None:
        """Bring back the conversation that was trashed last, if there is one."""
        return self._library.restore(self._trashed.pop()) if self._trashed else None

    def export(self, path: Path | None, typed: str) -> str:
        """In the form that the name's ending asks for. Never overwrites. Gives a report."""
        from termchat.store.export_file import write_export

        saver, target = self._saver_of(path), _new_path(typed)
        if isinstance(saver, Path):
            return write_export(SessionFile(saver).read(), saver.parent, target)
        return write_export(saver.conversation, saver.folder or self._library.folder, target)

    def save_as(self, typed: str) -> Path:
        """Carry on with the open conversation in another file."""
        target, chat = _new_path(typed), self._app.chat
        chat.saver.save_as(target, chat.composer.unsent.attachments)
        return target

    def _saver_of(self, path: Path | None) -> SessionSaver | Path:
        """The path itself, for a conversation that is not open."""
        if path is None:
            return self._app.chat.saver
        return chat.saver if (chat := self._app.chats.holding(path)) else path

    def _edit(self, path: Path | None, change: Callable[[Conversation], object]) -> None:
        if isinstance(saver := self._saver_of(path), Path):
            self._library.edit(saver, change)
        else:
            saver.save()  # takes in another writer's labels, so that this change counts as later
            change(saver.conversation)
            saver.save()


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
