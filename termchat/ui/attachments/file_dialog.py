"""The file dialog."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.media.paths import split_glob, split_suffix, typed_files, typed_path
from termchat.runtime.tasks import in_thread
from termchat.ui.attachments.state import browser
from termchat.ui.attachments.state.browser import FolderEntry
from termchat.ui.attachments.state.file_search import FileIndex
from termchat.ui.dialogs.base import Picker
from termchat.ui.jobs import job
from termchat.ui.text import Styled, fitted, tail
from termchat.ui.widgets.label import Label
from termchat.ui.widgets.picture import Picture

_PREVIEW_AFTER_S = 0.08  # so that running through a list decodes nothing
_FIRST_ENTRY = 1  # the row under ../
_LONGEST_HINTED_NAME = 10


class FileDialog(Picker[FolderEntry, list[Path]]):
    HINTS: ClassVar[Sequence[tuple[str, str]]] = (
        ("Enter", "choose"),
        ("Bksp", "up"),
        ("^T", "hidden"),
    )

    def __init__(self, title: str, folder: Path) -> None:
        super().__init__(title, "Type to search here and below, or type a path")
        self._title, self._folder = title, folder
        self._index: FileIndex | None = None
        self._indexed: Path | None = None
        self._listed: Path | None = None
        self._items: list[FolderEntry] = []
        self._problem = ""
        self._marked: list[Path] = []
        self._hidden = self._choose_when_listed = False
        self._picture, self._caption = Picture(), Label(id="caption")

    def content(self) -> ComposeResult:
        yield self.field
        with Horizontal():
            yield self.rows
            with Vertical(classes="side"):
                yield self._caption
                yield self._picture

    def describe(self, item: FolderEntry, width: int) -> Sequence[Styled]:
        name = tail(item.name, width - 2) if "/" in item.name else item.name
        if item.folder:
            return [(fitted(f"{name}/", width), "$primary")]
        marked = self._path(item) in self._marked
        return [(fitted(f"✓ {name}", width), "$success") if marked else fitted(name, width)]

    def filter(self, typed: str) -> None:
        folder, name = browser.interpret(typed, self._folder)
        if folder != self._listed:
            self.rows.empty = "Reading…"
            self.rows.show([])
            self._listed = None
            self._list(folder)
            return
        self.rows.empty = self._problem or "Nothing matches."
        found = browser.filtered(self._items, name, hidden=self._hidden)
        if name and folder != self._indexed:
            self._index, self._indexed = None, folder
            self._look_below(folder)
        elif name and self._index:
            found = browser.with_deeper(found, self._index.matching(name))
        self.rows.show(found, 0 if name else _FIRST_ENTRY)
        marked = f" · {len(self._marked)} marked" if self._marked else ""
        self.retitle(f"{self._title} · {tail(str(folder), 44)}{marked}")

    def choose(self, item: FolderEntry) -> None:
        if item.folder:
            self._enter(self._path(item))
        else:
            self.finish(self._marked or [self._path(item)])

    def pressed(self, key: str) -> bool:
        self.update_filter()
        item, typed = self.rows.current, self.field.value
        if key == "enter" and typed and len(paths := typed_files(typed, self._folder)) > 1:
            self.finish(paths)
        elif key == "enter" and self._listed is None:
            self._choose_when_listed = True
        elif key == "enter" and item is None and self._marked:
            self.finish(self._marked)
        elif key == "tab" and item:
            self._mark(item)
        elif key == "backspace" and not typed:
            self._enter(self._folder.parent)
        elif key == "ctrl+t":
            self._hidden = not self._hidden
            self.filter(typed)
        else:
            return super().pressed(key)
        return True

    def on_row_list_moved(self) -> None:
        self._picture.show(None)
        self._caption.show_text()
        self._preview(self.rows.current)

    def _path(self, item: FolderEntry) -> Path:
        folder = self._listed or self._folder
        return folder.parent if item is browser.PARENT else folder / item.name

    def _enter(self, folder: Path) -> None:
        self._folder = folder
        self.field.put("")
        self.filter("")

    def _mark(self, item: FolderEntry) -> None:
        if item.folder:
            self._enter(self._path(item))
            return
        path, index = self._path(item), self.rows.index
        (self._marked.remove if path in self._marked else self._marked.append)(path)
        self.filter(self.field.value)
        self.rows.move_to(index + 1)

    @job
    async def _list(self, folder: Path) -> None:
        try:
            self._items, problem = await in_thread(browser.read_folder, folder), ""
        except TermchatError as error:
            self._items, problem = [], error.message
        self._listed, self._problem = folder, problem
        self.filter(self.field.value)
        chosen, self._choose_when_listed = self._choose_when_listed, False
        if problem:
            self.rows.show([])
        elif chosen and self._listed:
            self.pressed("enter")

    @job
    async def _look_below(self, folder: Path) -> None:
        self._index = await in_thread(FileIndex, folder)
        at = self.rows.index
        self.filter(self.field.value)
        self.rows.move_to(at)

    @job
    async def _preview(self, item: FolderEntry | None) -> None:
        if item and not item.folder:
            await asyncio.sleep(_PREVIEW_AFTER_S)
            image, caption = await in_thread(browser.glimpse, self._path(item))
            self._picture.show(image)
            self._caption.show_text((caption, "$muted"))


class AttachDialog(FileDialog):
    """A file dialog that also takes a folder, a glob, or a range after a name."""

    def __init__(self, title: str, folder: Path) -> None:
        super().__init__(title, folder)
        self._browsed: Path | None = folder
        """The folder among whose entries the user is choosing."""

    def filter(self, typed: str) -> None:
        if self._is_glob(typed):
            self.rows.empty = "Enter attaches all that match."
            self.rows.show([])
        else:
            super().filter(typed.rpartition(":")[0] if self._suffix else typed)

    def choose(self, item: FolderEntry) -> None:
        if self._suffix and not item.folder:
            self.finish([*self._marked, Path(f"{self._path(item)}:{self._suffix}")])
        else:
            super().choose(item)

    def pressed(self, key: str) -> bool:
        self.update_filter()
        typed = self.field.value
        if key == "enter" and self._is_glob(typed):
            paths = typed_files(typed, self._folder) or [typed_path(typed, self._folder)]
            self.finish([*self._marked, *paths])
        elif key == "ctrl+o":
            self.finish([*self._marked, self._folder_to_attach])
        else:
            return super().pressed(key)
        return True

    def on_row_list_moved(self) -> None:
        if self.rows.items and self.rows.index != _FIRST_ENTRY:
            self._browsed = self._listed
        name = one_line(self._folder_to_attach.name, _LONGEST_HINTED_NAME)
        choose, *others = self.HINTS
        self.show_hints((choose, ("^O", f"attach {name}/"), ("Tab", "mark"), *others))

    @property
    def _folder_to_attach(self) -> Path:
        """The folder that the user has pointed at, or else the one that they have opened."""
        item = self.rows.current
        pointed = self._listed == self._browsed or self.rows.index != _FIRST_ENTRY
        if item and item.folder and item is not browser.PARENT and pointed:
            return self._path(item)
        return self._listed or self._folder

    @property
    def _suffix(self) -> str:
        return split_suffix(self._folder / self.field.value)[1]

    def _is_glob(self, typed: str) -> bool:
        """Tell a glob by its `*`, since brackets alone are more likely a part of a name."""
        return "*" in typed and split_glob(typed_path(typed, self._folder)) is not None
