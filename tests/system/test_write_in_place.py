from pathlib import Path

import pytest

from termchat.system.files import write_in_place


def test_a_file_that_another_program_has_just_made_is_not_removed(tmp_path, monkeypatch):
    path, mkdir = tmp_path / "notes.txt", Path.mkdir

    def meanwhile(folder, **options):
        mkdir(folder, **options)
        path.write_text("theirs")

    monkeypatch.setattr(Path, "mkdir", meanwhile)
    with pytest.raises(FileExistsError):
        write_in_place(path, b"ours")
    assert path.read_text() == "theirs"
