"""Saves other programs' conversations as sessions, each message once."""

import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import ROOT, Attachment, DocumentPart, ImagePart, Message
from termchat.core.text import one_line
from termchat.media.attachments import load_attachment
from termchat.media.decoding import decode
from termchat.store.importing.foreign import ForeignChat, ForeignFile, ForeignMessage, Loss
from termchat.store.importing.report import ImportReport
from termchat.store.importing.sources import load_source
from termchat.store.importing.tree import JoinedTree, join_steps
from termchat.store.library.index import session_paths
from termchat.store.library.library import SessionLibrary
from termchat.store.library.purging import TRASH
from termchat.store.sessions.attachments import store_attachment
from termchat.store.sessions.file import SessionFile, read_session_bytes
from termchat.store.sessions.labels import automatic_title
from termchat.store.toml_file import MAX_SESSION_BYTES
from termchat.system.cache import digest

KEY = "imported"
"""The top key that holds the program, a digest of the chat's id, and the uids imported so far."""
_MARK = re.compile(rb"""(?m)^[ \t]*imported[ \t]*=[ \t]*["']\w+ ([0-9a-f]{16}) """)
_IMAGE_SUFFIXES = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg", b"GIF8": ".gif", b"RIFF": ".webp"}
_UID_LENGTH = 12


@dataclass
class _Changes:
    """What one conversation gained, which counts only once it is saved."""

    messages: int = 0
    attachments: int = 0
    losses: list[Loss] = field(default_factory=list)
    files: dict[ForeignFile, list[Attachment]] = field(default_factory=dict)


class SessionImporter:
    """Imports files into a library, and keeps the report of all of them."""

    def __init__(self, library: SessionLibrary) -> None:
        self.report = ImportReport()
        self._library = library
        self._trashed = dict(_imported(library.folder / TRASH))
        self._known = dict(_imported(library.folder))

    def run(self, path: Path) -> Iterator[None]:
        """Import a file, one conversation for each step of the iterator."""
        for chat in load_source(path):
            if isinstance(chat, Loss):
                self.report.add_losses("", [chat])
            else:
                self.add(chat)
            yield

    def add(self, chat: ForeignChat) -> None:
        """Import one conversation, or report why not. Only a disk that fails is an error."""
        key = digest(chat.program, chat.key)[:16]
        if key in self._trashed and key not in self._known:
            self.report.trashed += 1
            return
        try:
            self._save(chat, key, join_steps(chat))
        except TermchatError as error:
            if error.kind == "disk":
                raise
            self.report.add_losses(
                "", [Loss("conversation", chat.title or chat.key, error.message)]
            )

    def _save(self, chat: ForeignChat, key: str, tree: JoinedTree) -> None:
        if not tree.messages:
            raise TermchatError("session", "it is empty")
        file = SessionFile(self._known[key]) if key in self._known else None
        conversation = file.read() if file else _new_conversation(chat)
        brought = dict.fromkeys(str(conversation.extra.get(KEY, "")).split()[2:])
        changes = _Changes()
        self._add_new(conversation, key, tree, brought, changes)
        if not (changes.messages or changes.attachments):
            self.report.unchanged += 1
        else:
            conversation.extra[KEY] = " ".join([chat.program.lower(), key, *brought])
            self._write(conversation, key, file)
            self.report.added += file is None
            self.report.extended += file is not None
            self.report.messages += changes.messages
            self.report.attachments += changes.attachments
            self.report.tags.add(chat.program.lower())
        self.report.add_losses(conversation.title, [*changes.losses, *tree.losses, *chat.losses])

    def _write(self, conversation: Conversation, key: str, file: SessionFile | None) -> None:
        if file is None:
            first = next(iter(conversation.messages.values()))
            conversation.title = conversation.title or automatic_title(first)
            day = conversation.created.date() if conversation.created else None
            file = self._library.new_file(conversation.title, day)
        if len(file.serialise(conversation)) > MAX_SESSION_BYTES:
            raise TermchatError("session", "it is larger than a session file may be")
        file.write(conversation)
        self._known[key] = file.path

    def _add_new(
        self,
        conversation: Conversation,
        key: str,
        tree: JoinedTree,
        brought: dict[str, None],
        changes: _Changes,
    ) -> None:
        """Add the messages that are new, also to `brought`, and the files that were lacking."""
        by_uid = {message.uid: message for message in conversation.messages.values()}
        ids: dict[str | None, int] = {None: ROOT}
        first_new = last = conversation.highest_id + 1
        for source in tree.messages.values():
            uid = digest(key, source.key)[:_UID_LENGTH]
            if known := by_uid.get(uid):
                ids[source.key] = known.id
                self._add_missing_files(conversation, known, source, changes)
            elif uid in brought:  # it was deleted here, so what follows it moves up
                ids[source.key] = ids[source.parent]
            else:
                brought[uid] = None
                ids[source.key] = last = first_new + changes.messages
                files = self._attachments(source, changes)
                conversation.messages[last] = _message(source, files, last, ids[source.parent], uid)
                changes.messages += 1
                changes.attachments += sum(bool(item.path) for item in files)
        if changes.messages:
            _move_head(conversation, ids[tree.head] or None, first_new)

    def _add_missing_files(
        self, conversation: Conversation, known: Message, source: ForeignMessage, changes: _Changes
    ) -> None:
        if not all(item.path for item in known.attachments):
            files = self._attachments(source, changes)
            before, now = (sum(bool(f.path) for f in each) for each in (known.attachments, files))
            if now > before:
                conversation.update(known.id, attachments=files)
                changes.attachments += now - before

    def _attachments(self, source: ForeignMessage, changes: _Changes) -> list[Attachment]:
        for file in source.files:
            if file not in changes.files:
                changes.files[file] = self._stored(file, changes.losses)
        return [item for file in source.files for item in changes.files[file]]

    def _stored(self, file: ForeignFile, losses: list[Loss]) -> list[Attachment]:
        """Store a file. One that is absent stays by name, so the user and the model know of it."""
        name, reason = one_line(file.name), file.why_absent
        try:
            if file.read:
                data = file.read()
                if not PurePath(name).suffix:
                    name += next((s for b, s in _IMAGE_SUFFIXES.items() if data.startswith(b)), "")
                return [
                    store_attachment(self._library.folder, part)
                    for part in load_attachment(data, name)
                ]
        except TermchatError as error:
            if error.kind == "disk":
                raise
            reason = error.message.partition(". ")[0]  # its advice is for attaching by hand
        losses.append(Loss("attachment", name, reason))
        is_image = mimetypes.types_map.get(PurePath(name).suffix.lower(), "").startswith("image/")
        return [ImagePart(name) if is_image else DocumentPart(name)]


def _imported(folder: Path) -> Iterator[tuple[str, Path]]:
    """Find the imported chats by their files' text, which is quick, and works for a broken file."""
    for path in session_paths(folder):
        with suppress(TermchatError):
            data = read_session_bytes(path)
            if b"\0" in data[:100]:  # saved again as UTF-16
                data = decode(data).text.encode()
            if found := _MARK.search(data):
                yield found[1].decode(), path


def _new_conversation(chat: ForeignChat) -> Conversation:
    """Start a conversation without a model, so that the user's own carries it on."""
    return Conversation(
        one_line(chat.title),
        chat.created,
        system=chat.system,
        sampling=chat.sampling,
        pinned=chat.pinned,
        tags=(chat.program.lower(), *chat.tags),
    )


def _message(
    source: ForeignMessage, files: list[Attachment], number: int, parent: int, uid: str
) -> Message:
    return Message.of(
        source.role,
        source.text,
        files,
        source.thinking,
        id=number,
        parent=parent,
        uid=uid,
        created=source.created,
        model=one_line(source.model),
        usage=source.usage,
        finish=source.finish or ("stop" if source.role == "assistant" else None),
    )


def _move_head(conversation: Conversation, theirs: int | None, first_new: int) -> None:
    """Show the branch that the other program showed, unless the user has left it for another."""
    if theirs is None:
        new = (message for message in conversation.messages.values() if message.id >= first_new)
        theirs = max(new, key=lambda m: (m.created.timestamp() if m.created else 0, m.id)).id
    if conversation.head in (ROOT, *(message.id for message in conversation.branch(theirs))):
        conversation.head = theirs
