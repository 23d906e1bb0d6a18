import os
import stat

import pytest

from termchat.core.errors import TermchatError
from termchat.system.cache import Cache
from termchat.system.files import replacing, write_atomically
from termchat.system.process import is_running, process_token


def test_the_least_recently_used_entry_goes_first(tmp_path):
    cache = Cache(tmp_path, 250)
    for age, key in enumerate("ab"):
        cache.write(key, "mine", [b"x" * 100])
        os.utime(tmp_path / "entries" / f"{key}.mine", (age, age))
    assert cache.read("a") == b"x" * 100
    cache.write("c", "mine", [b"x" * 100])
    assert [key for key in "abc" if cache.read(key)] == ["a", "c"]


def test_an_owners_entries_are_forgotten_together(tmp_path):
    cache = Cache(tmp_path)
    cache.write("a", "mine", [b"1"])
    cache.write("b", "yours", [b"2"])
    cache.forget("mine")
    assert (cache.read("a"), cache.read("b")) == (None, b"2")


@pytest.mark.parametrize("asked", [False, True])
def test_an_entry_without_an_owner_reaches_the_disk_only_on_request(tmp_path, asked):
    cache = Cache(tmp_path, keep_unsaved=asked)
    cache.write("a", "", [b"1", b"2"])
    assert cache.read("a") == b"12" and bool(Cache(tmp_path).read("a")) == asked
    cache.drop("a")
    assert cache.read("a") is None


def test_a_stopped_or_impossible_write_leaves_nothing(tmp_path):
    Cache(tmp_path).write("a", "mine", [b"1"], lambda: True)
    assert list(tmp_path.glob("entries/*")) == []
    (tmp_path / "file").touch()
    blocked = Cache(tmp_path / "file")
    blocked.write("a", "mine", [b"1"])
    assert blocked.read("a") is None


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "private"
    write_atomically(path, b"old")
    with pytest.raises(KeyError), replacing(path) as file:
        file.write(b"half")
        raise KeyError
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["private"])  # noqa: PTH208
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(TermchatError, match="Cannot write"):
        write_atomically(path / "inside", b"")


def test_a_reused_process_id_is_not_mistaken_for_the_process():
    assert is_running(process_token())
    assert not is_running(f"1-{os.getpid()}")
