"""The built-in file tools, in a scratch folder."""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from termchat.tools.confinement import ConfinedFolder
from termchat.tools.files import files_toolset
from termchat.tools.tool import StopSignal, ToolError


class Files:
    def __init__(self, root):
        self.root = root
        self.tools = {t.name[6:]: t for t in files_toolset(root, [root / "settings"]).tools}

    def __call__(self, tool, **arguments):
        return self.tools[tool].run(arguments, StopSignal()).text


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
    assert files.tools["read"].run({"path": "a.png"}, StopSignal()).images[0].name == "a.png"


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
    diff = files.tools["edit"].preview({"path": "inner/pier.txt", "old": "Pier", "new": "Quay"})
    assert diff == "notes/pier.txt\n@ line 1\n one\n-The Pier\n+The Quay\n three"
    assert (
        files.tools["write"].preview({"path": "n", "content": "x"}) == "n (new file)\n@ line 1\n+x"
    )
    assert not (files.root / "n").exists()


def test_the_diff_of_a_small_change_in_a_long_file_is_small(files):
    (files.root / "long").write_text("".join(f"{n}\n" for n in range(1, 100_000)))
    diff = files.tools["edit"].preview({"path": "long", "old": "\n50000\n", "new": "\nx\n"})
    assert diff.splitlines()[1:7] == ["@ line 49997", " 49997", " 49998", " 49999", "-50000", "+x"]
    assert len(diff.splitlines()) == 10
