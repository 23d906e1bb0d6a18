import json

import pytest

from termchat.store.importing.importer import SessionImporter
from termchat.store.library.library import SessionLibrary
from termchat.store.sessions.file import SessionFile
from termchat.system.cache import Cache


class Imports:
    def __init__(self, folders, scratch):
        self.library, self._scratch = SessionLibrary(folders, Cache(None)), scratch

    def run(self, source):
        """`source` is a path, or what a conversations.json holds."""
        if isinstance(source, list | dict):
            (self._scratch / "conversations.json").write_text(json.dumps(source))
            source = self._scratch / "conversations.json"
        importer = SessionImporter(self.library)
        list(importer.run(source))
        return importer.report

    def chat(self, title):
        return SessionFile(self.library.find(title)).read()

    def texts(self, title):
        return [message.text for message in self.chat(title).branch()]

    def files(self, message):
        folder = self.library.folder
        return {f.name: f.path and (folder / f.path).read_bytes() for f in message.attachments}

    def stored(self):
        return {path: path.read_bytes() for path in self.library.folder.rglob("*.toml")}


@pytest.fixture
def imports(folders, tmp_path):
    return Imports(folders, tmp_path)
