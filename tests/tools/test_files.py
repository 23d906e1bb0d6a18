"""The built-in file tools, in a scratch folder."""

import errno
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from termchat.core.text import unix_newlines
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.editing import edited
from termchat.tools.files import files_toolset
from termchat.tools.tool import CallContext, ToolError
from tests.support.secrets import CERTIFICATE_AND_KEY


class Files:
    def __init__(self, root):
        self.root = root
        self.tools = {
            t.name[6:]: t for t in files_toolset(ConfinedFolder(root, [root / "settings"])).tools
        }
        self.seen, self.room, self.turn = {}, 20_000, {"may_read": False, "doubted": set()}

    @property
    def context(self):
        return CallContext(self.room, self.seen, dict(self.seen), **self.turn)

    def review(self, tool, **arguments):
        return self.tools[tool].review(arguments, self.context)

    def __call__(self, tool, **arguments):
        return self.tools[tool].run(arguments, self.context).text


@pytest.fixture
def files(tmp_path):
    root = tmp_path / "work"
    (root / "notes").mkdir(parents=True)
    (root / "notes" / "pier.txt").write_text("one\nThe Pier\nthree\n")
    (tmp_path / "work-private").mkdir()
    (tmp_path / "work-private" / "secret.txt").write_text("the pier's secret")
    for link, target in {
        "out": "../work-private",
        "leak.txt": "../work-private/secret.txt",
        "dangling": "../work-private/new.txt",
        "loop": "loop",
        "inner": "notes",
    }.items():
        (root / link).symlink_to(target)
    return Files(root)


def test_a_folder_is_listed_without_a_word_on_what_lies_outside(files):
    assert files("list", path="inner") == "notes/pier.txt (19 B)"
    listing = files("list").splitlines()
    assert {"notes/", "inner/", "leak.txt (a link that cannot be followed)"} < set(listing)


def test_a_long_file_is_read_in_parts_that_say_where_they_are(files):
    assert files("read", path=str(files.root / "notes/pier.txt")) == "one\nThe Pier\nthree"
    assert files("read", path="notes/pier.txt", start_line=2, lines=1).endswith("2 to 2 of 3]")
    with pytest.raises(ToolError, match="has only 3 lines"):
        files("read", path="notes/pier.txt", start_line=4)


def test_an_image_is_read_as_an_image(files):
    Image.new("RGB", (8, 8)).save(files.root / "a.png")
    assert files.tools["read"].run({"path": "a.png"}, CallContext()).images[0].name == "a.png"


def test_what_is_no_regular_file_is_refused_without_blocking(files):
    os.mkfifo(files.root / "pipe")
    for tool, arguments in (("read", {}), ("write", {"content": "x"})):
        for path in ("pipe", "notes"):
            with pytest.raises(ToolError, match="not a file"):
                files(tool, path=path, **arguments)
    assert files("search", text="zebra") == "Nothing matches."


def test_search_finds_names_and_lines_inside_the_folder_only(files):
    (files.root / ".git").mkdir()
    (files.root / ".git" / "log").write_text("pier")
    (files.root / "data.bin").write_bytes(b"\0\1\2\3pier" * 50)
    assert files("search", text="PIER") == "notes/pier.txt\nnotes/pier.txt:2: The Pier"
    (files.root / "many.txt").write_text("(a+\n" * 500)
    assert files("search", text="(a+").splitlines()[100].startswith("[There are more.")


def test_search_leaves_out_what_an_attached_folder_does_unless_it_starts_there(files):
    (files.root / ".gitignore").write_text("build/\n")
    for path in (".env", "build/out.txt", "node_modules/a.js", "kept.txt"):
        (files.root / path).parent.mkdir(exist_ok=True)
        (files.root / path).write_text("buoy")
    assert files("search", text="buoy") == "kept.txt:1: buoy"
    assert files("search", text="buoy", path="build") == "build/out.txt:1: buoy"
    assert files("search", text="buoy", path=".env") == ".env:1: buoy"


@pytest.mark.parametrize(
    "path",
    ["..", "../work-private/secret.txt", "out/secret.txt", "leak.txt", "dangling", "a\0b",
     "loop/../out/secret.txt", "loop/../leak.txt", "new/../../work-private/x", "out/new/x"],
)  # fmt: skip
def test_no_tool_reaches_outside_the_folder(files, path):
    calls = {"list": {}, "read": {}, "search": {"text": "pier"}, "write": {"content": "x"}}
    calls["append"] = {"text": "x"}
    for tool, arguments in (calls | {"edit": {"old": "pier", "new": "x"}}).items():
        with pytest.raises(ToolError, match="outside the working folder"):
            files(tool, path=path, **arguments)
    private = files.root.with_name("work-private")
    assert [file.read_text() for file in private.iterdir()] == ["the pier's secret"]


STEPS = ["..", ".", "", "notes", "inner", "out", "loop", "leak.txt", "dangling", "new", "work"]


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from(STEPS), max_size=5))
def test_a_path_that_is_accepted_lies_inside_and_passes_no_link(files, steps):
    try:
        path = ConfinedFolder(files.root).writable("/".join([".", *steps]))
    except ToolError as error:
        assert "outside" in str(error)
    else:
        assert path.is_relative_to(files.root)
        assert not any(part.is_symlink() for part in (path, *path.parents))


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", "a/.GIT/config", "settings/state.json"])
def test_files_that_decide_what_runs_are_never_written(files, path):
    with pytest.raises(ToolError, match="never written"):
        files("write", path=path, content="x")


def test_a_new_file_gets_its_folders_and_the_usual_permissions(files):
    files("write", path="a/b.txt", content="楼\n")
    written = files.root / "a" / "b.txt"
    assert written.read_text() == "楼\n"
    assert written.stat().st_mode == (files.root / "notes" / "pier.txt").stat().st_mode


def test_an_edit_keeps_the_line_ends_the_mark_and_the_permissions(files):
    script = files.root / "run.sh"
    script.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree")
    script.chmod(0o750)
    files("edit", path="run.sh", old="one\ntwo", new="1\n2")
    assert script.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\nthree"
    assert script.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("content", "old", "problem"),
    [
        (b"aaa", "aa", "more than once"),
        (b"abc", "x", "not in the file"),
        (b"abc", "", "not in the file"),
        (b"caf\xe9", "caf", "not UTF-8"),
    ],
)
def test_an_unclear_edit_changes_nothing(files, content, old, problem):
    (files.root / "a").write_bytes(content)
    with pytest.raises(ToolError, match=problem):
        files("edit", path="a", old=old, new="y")
    assert (files.root / "a").read_bytes() == content


def test_a_diff_names_the_real_file_and_writes_nothing(files):
    diff = files.review("edit", path="inner/pier.txt", old="Pier", new="Quay").diff
    assert diff == "notes/pier.txt\n@ line 1\n one\n-The Pier\n+The Quay\n three"
    assert files.review("write", path="n", content="x").diff == "n (new file)\n@ line 1\n+x"
    assert not (files.root / "n").exists()


def test_the_diff_of_a_small_change_in_a_long_file_is_small(files):
    (files.root / "long").write_text("".join(f"{n}\n" for n in range(1, 100_000)))
    diff = files.review("edit", path="long", old="\n50000\n", new="\nx\n").diff
    assert diff.splitlines()[1:7] == ["@ line 49997", " 49997", " 49998", " 49999", "-50000", "+x"]
    assert len(diff.splitlines()) == 10


def test_a_private_file_is_not_searched_and_needs_its_own_approval(files):
    (files.root / ".gitignore").write_text("local/\n*.mine\n")
    private = (
        ".env",
        "notes/a.mine",
        "local/db.ini",
        "server.pem",
        "secrets.yaml",
        "settings/state.json",
    )
    for name in private:
        (files.root / name).parent.mkdir(exist_ok=True)
        (files.root / name).write_text("password\n" + CERTIFICATE_AND_KEY * name.endswith("pem"))
    (files.root / "innocent.txt").symlink_to("server.pem")
    assert files("search", text="password") == "Nothing matches."
    assert files("search", text="password", path="notes").endswith("folder:\nNothing matches.")
    assert files("list", path="notes") == "notes/pier.txt (19 B)\n[and 1 private]"
    assert files.review("list", path="local").caution and "db.ini" in files("list", path="local")
    with pytest.raises(ToolError, match="private"):
        files("search", text="password", path="local")
    for name in (*private, "innocent.txt"):
        assert "is private" in files.review("read", path=name).caution
        assert "is private" in files.review("search", text="p", path=name).caution
    files("read", path=".env")
    guess = files.review("edit", path=".env", old="a wrong guess", new="")
    assert "is private" in guess.caution and not (guess.changes or guess.diff)
    assert not files.review("read", path="notes/pier.txt").caution


def test_only_a_change_that_could_uncover_an_ignored_file_needs_its_own_approval(files):
    (files.root / ".gitignore").write_text("*.log\n")
    assert files.review("edit", path=".gitignore", old="*.log", new="").caution
    assert files.review("append", path=".gitignore", text="!a.log").caution
    assert not files.review("append", path=".gitignore", text="out/").caution
    files("write", path="own.log", content="Mine\n")
    assert not files.review("read", path="own.log").caution


def test_a_file_is_replaced_only_once_it_has_been_read_whole(files):
    path, text = files.root / "list", "".join(f"item {n}\n" for n in range(1000))
    path.write_text(text)

    def assert_refused():
        with pytest.raises(ToolError, match="use append"):
            files("write", path="list", content="soap")

    assert_refused()
    files("read", path="list", lines=3)
    files("read", path="list", start_line=998)
    assert_refused()
    files.room = 5000
    assert files("read", path="list", lines=1000).endswith("item 561\n[lines 1 to 562 of 1000]")
    assert_refused()
    files("read", path="list", start_line=500, lines=1000)
    path.write_text(text + "the user's\n")
    assert_refused()
    path.write_text(text)
    files("edit", path="list", old="item 999", new="last")
    files("write", path="list", content="soap")
    assert path.read_text() == "soap"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", b"soap\n"),
        (b"milk", b"milk\nsoap\n"),
        (b"milk\n", b"milk\nsoap\n"),
        (b"\xef\xbb\xbfmilk\r\neggs", b"\xef\xbb\xbfmilk\r\neggs\r\nsoap\r\n"),
    ],
)
def test_appending_adds_whole_lines(files, before, after):
    (files.root / "list").write_bytes(before)
    files("append", path="list", text="soap")
    assert (files.root / "list").read_bytes() == after


def test_a_write_keeps_the_mark_the_owner_and_the_hard_links(files):
    path = files.root / "a.csv"
    path.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    os.link(path, files.root / "twin.csv")
    if os.geteuid() == 0:
        os.chown(path, 1234, 1234)
    before = path.stat()
    files("read", path="a.csv")
    files("write", path="a.csv", content="1\n")
    files("edit", path="a.csv", old="1", new="uno")
    assert (files.root / "twin.csv").read_bytes() == b"\xef\xbb\xbfuno\r\n"
    assert (path.stat().st_uid, path.stat().st_ino) == (before.st_uid, before.st_ino)


def test_a_write_that_fails_leaves_all_as_it_was(files, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        files("write", path="new.txt", content="x")
    with pytest.raises(ToolError, match="No space"):
        files("edit", path="notes/pier.txt", old="one", new="a longer line")
    assert not (files.root / "new.txt").exists()
    assert (files.root / "notes/pier.txt").read_text() == "one\nThe Pier\nthree\n"


@given(st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=4, max_size=9), st.booleans())
def test_an_edit_finds_its_passage_among_any_line_ends_and_leaves_the_others(ends, from_line_end):
    lines = [f"line {n}{end}" for n, end in enumerate(ends)]
    lead = "\n" * from_line_end
    result = edited("".join(lines), f"{lead}line 1\nline 2", f"{lead}a\nb")
    assert result.startswith(lines[0]) and result.endswith(ends[2] + "".join(lines[3:]))
    assert unix_newlines(result).split("\n")[1:3] == ["a", "b"]


@pytest.mark.parametrize(
    ("tool", "arguments", "hint"),
    [
        ("read", {"path": "pier.txt"}, "Did you mean .*notes/pier.txt"),
        ("read", {"path": "zzz"}, "(?s)These do:.*notes/pier.txt"),
        ("edit", {"path": "notes/pier.txt", "old": "the peir", "new": ""}, "one\nThe Pier\nthree"),
        ("edit", {"path": "notes/pier.txt", "old": "one", "new": "one"}, "the same as the old"),
    ],
)
def test_a_miss_says_what_is_there(files, tool, arguments, hint):
    files.turn["may_read"] = True
    with pytest.raises(ToolError, match=hint):
        files.review(tool, **arguments)


def test_a_search_that_misses_in_one_place_looks_in_the_whole_folder(files):
    (files.root / "other.txt").write_text("zebra")
    assert files("search", text="zebra", path="notes").endswith("other.txt:1: zebra")


def test_a_short_file_is_read_whole_however_few_lines_are_asked_for(files):
    assert files("read", path="notes/pier.txt", lines=1) == "one\nThe Pier\nthree"


@pytest.mark.parametrize("text", ["three", "one\nThe Quay\nthree"])
def test_lines_that_a_file_has_are_appended_only_at_the_second_try(files, text):
    files("read", path="notes/pier.txt")
    with pytest.raises(ToolError, match="use edit"):
        files("append", path="notes/pier.txt", text=text)
    files("append", path="notes/pier.txt", text=text)
    assert (files.root / "notes/pier.txt").read_text().endswith(f"three\n{text}\n")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("oat milk\n  milk\n", "milk", "tea", "oat milk\n  tea\n"),
        ("\ufeffa\r\nb\r\n", "a", "", "\ufeffb\r\n"),
        ("a\n  b\nc", "b", "", "a\nc"),
        ("a\nb\n\nc", "b\n", "", "a\n\nc"),
        ("a b\nc", "b", "", "a \nc"),
    ],
)
def test_an_edit_prefers_a_whole_line_and_removes_one_with_its_end(before, old, new, after):
    assert edited(before, old, new) == after
