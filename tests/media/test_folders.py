import os
import random
import subprocess
from pathlib import Path

import pytest

from termchat.core.errors import StoppedError, TermchatError
from termchat.core.message import Message, Range
from termchat.core.passages import Section
from termchat.media import folders as folder_reading
from termchat.media.attachments import load_path
from termchat.media.layout import lay_out
from termchat.media.paths import pasted_paths, typed_files
from termchat.media.sections import left_out_of, sections_of
from termchat.media.walking import walk
from termchat.runtime.documents.attachments import attach
from termchat.store.sessions.attachments import locate
from termchat.store.sessions.drafts import DraftFile, DraftOwner
from tests.support import office, samples
from tests.support.samples import write_files


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write_files(tmp_path / "app", {"src/util.py": "x = 1\n", "tests/util.py": "y = 2\n"})
    monkeypatch.chdir(tmp_path / "app")
    return tmp_path / "app"


def names(typed):
    [document] = load_path(Path(typed))
    return [section.name for section in sections_of(document)]


def refusal(typed):
    with pytest.raises(TermchatError) as raised:
        load_path(Path(typed))
    return raised.value.message


def test_a_folder_is_one_document_whose_files_keep_their_paths(project):
    [folder] = load_path(project)
    assert (folder.name, folder.files) == ("app/", 2)
    assert lay_out(Message(parts=(folder,))) == [
        "src/util.py:\n```\nx = 1\n```\n\ntests/util.py:\n```\ny = 2\n```"
    ]


def test_single_files_keep_their_paths_too(project, tmp_path, monkeypatch):
    assert names("src/util.py") + names(project / "tests/util.py") == names(".")
    monkeypatch.chdir(project / "src")
    first = attach(project / "tests/util.py", None)
    write_files(tmp_path, {"old/util.py": "z = 3"})
    second = attach(tmp_path / "old/util.py", None, beside=first)
    assert [first[0].name, second[0].name] == ["util.py", "old/util.py"]
    assert attach(project / "tests/util.py", None, beside=first) == first


@pytest.mark.skipif(os.name == "nt", reason="POSIX links and pipes")
def test_what_is_left_out_is_listed_with_its_reason(project, tmp_path, monkeypatch):
    monkeypatch.setattr("termchat.media.file_texts.MAX_TEXT_FILE_BYTES", 10**5)
    (tmp_path / "outside.txt").write_text("private")
    bad = {"half.pdf": samples.pdf("A")[:60], "locked.pdf": samples.pdf("A", encrypted=True)}
    other = {"a.bin": bytes(99), "a.png": samples.encoded(samples.quadrants()), "none.txt": ""}
    secret = {".env": "KEY=1", "id": "-----BEGIN RSA PRIVATE KEY-----", "huge.log": "a\n" * 10**5}
    ignored = {".gitignore": "build/\n", "build/a.txt": "a", "node_modules/a.js": "a"}
    write_files(project, bad | other | secret | ignored | {"z.pdf": samples.pdf("One", "Two")})
    for name, target in {"out": "../outside.txt", "env": ".env", "loop": ".", "up": ".."}.items():
        (project / name).symlink_to(target)
    os.mkfifo(project / "queue")
    [folder] = load_path(Path())
    assert sections_of(folder)[2:] == (
        Section("z.pdf", "p. 1", "One"),
        Section("z.pdf", "p. 2", "Two"),
    )
    assert (folder.files, folder.left_out) == (3, 16)
    assert left_out_of(folder) == {
        ".env": "hidden",
        ".gitignore": "hidden",
        "a.bin": "a binary file",
        "a.png": "an image",
        "build/": "ignored by git",
        "env": "a link to a hidden or ignored file",
        "half.pdf": "a PDF that is damaged or cut short",
        "huge.log": "larger than the limit of 100 kB",
        "id": "a private key",
        "locked.pdf": "an encrypted PDF",
        "loop": "a link to a folder, or to nothing",
        "node_modules/": "installed or generated",
        "none.txt": "empty",
        "out": "a link that leads outside",
        "queue": "not an ordinary file",
        "up": "a link that leads outside",
    }


def test_a_file_that_stops_its_reader_does_not_stop_the_rest(project, monkeypatch):
    monkeypatch.setattr("termchat.media.extraction.MAX_MEMORY", 10**8)
    write_files(project, {"d/a.pdf": samples.pdf_bomb(200), "d/b.ipynb": office.notebook()})
    [folder] = load_path(Path("d"))
    assert [section.where for section in sections_of(folder)] == ["cell 1", "cell 2"]
    assert left_out_of(folder)["d/a.pdf"].startswith("takes more than the limit")


def test_the_files_are_those_that_git_sees(project):
    rng, words = random.Random(7), ["a", "b", "a.log", "b c"]
    parts = [*words, "*", "**", "*.log", "?", "[ab]"]
    subprocess.run(["git", "init", "-q"], check=True)
    for number in range(150):
        paths = {"/".join(rng.choices(words[:2], k=rng.randrange(3))) for _ in range(6)}
        write_files(project / str(number), {f"./{p}/{n}": "x" for p in paths for n in words[2:]})
        for folder in rng.sample(sorted(paths), min(2, len(paths))):
            rules = [
                rng.choice(["", "", "!"])
                + rng.choice(["", "", "/"])
                + "/".join(rng.choices(parts, k=rng.choice([1, 1, 2, 3])))
                + rng.choice(["", "", "/", " "])
                for _ in range(3)
            ]
            (project / str(number) / folder / ".gitignore").write_text("\n".join(rules))
    command = ["git", "ls-files", "-zo", "--exclude-standard", "--exclude=.gitignore"]
    expected = subprocess.check_output(command, text=True).split("\0")[:-1]
    assert {found.path for found in walk(project) if found.is_usable_file} == set(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rules_from_above_hold_however_they_were_saved(project, encoding):
    (project / ".gitignore").write_bytes("*.log\r\nsrc/\r\n".encode(encoding))
    write_files(project, {"src/a.log": "x"})
    assert names("src") == ["src/util.py"]  # a folder that is named is wanted


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("*.md", ["a.md"]),
        ("**/*.md", ["a.md", "src/deep/b.md"]),
        ("src/**/*.{py,md}", ["src/deep/b.md", "src/util.py"]),
        ("*/util.py", ["src/util.py", "tests/util.py"]),
        ("[id]", ["[id]/page.js"]),
        ("t*", ["tests/util.py"]),
    ],
)
def test_a_glob_takes_what_it_matches(project, glob, found):
    files = ["a.md", ".b.md", "src/deep/b.md", "[id]/page.js"]
    write_files(project, dict.fromkeys(files, "text"))
    assert names(glob) == found


def test_a_glob_of_images_gives_each_image(project):
    for name in ("b.png", "a.jpg"):
        samples.circle(project / name, "red")
    assert [image.name for image in load_path(Path("*.{jpg,png}"))] == ["a.jpg", "b.png"]


def test_nothing_to_read_is_refused_with_the_cause(project):
    write_files(project, {"dots/.env": "x"})
    (project / "bare").mkdir()
    assert refusal("bare").startswith("bare/ is an empty folder.")
    assert refusal("*.rs").startswith("*.rs matches no file.")
    assert refusal("dots").startswith("dots/ has no text to read. Left out: dots/.env (hidden).")
    assert refusal("gone/*.py").startswith("gone does not exist.")


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_FILES", "files"), ("MAX_ATTACHMENT_BYTES", "text")]
)
def test_a_folder_past_a_limit_is_refused(monkeypatch, limit, words):
    monkeypatch.setattr(folder_reading, limit, 1)
    assert f"{words}. Attach a subfolder" in refusal(".")


def test_progress_is_reported_and_can_stop_the_reading():
    shares = []

    def watch(share):
        shares.append(share)
        if share:
            raise StoppedError

    with pytest.raises(StoppedError):
        load_path(Path(), on_progress=watch)
    assert shares[-1] == 0.5


@pytest.mark.parametrize(
    ("suffix", "first", "text"),
    [
        ("2-3", 2, "b\nc"),
        ("3", 3, "c"),
        ("3-", 3, "c\nd"),
        (" 2 – 99", 2, "b\nc\nd"),
        ("L2-3", 2, "b\nc"),
    ],
)
def test_a_range_of_lines_keeps_their_numbers(project, suffix, first, text):
    (project / "app.log").write_bytes(b"a\r\nb\r\nc\r\nd\r\n")
    [part] = load_path(Path(f"app.log:{suffix}"))
    assert sections_of(part) == (Section("app.log", "", text, first),)


def test_a_range_that_holds_nothing_is_refused(project):
    assert refusal("src/util.py:2-3").startswith("src/util.py has 1 line, so it has no line 2.")
    assert refusal("src:1-2").startswith("src has no numbered lines")
    for typed in ("3-2", "0-4", "1,5"):
        assert refusal(f"src/util.py:{typed}").startswith(f"{typed} is not a range of util.py.")


@pytest.mark.skipif(os.name == "nt", reason="no colons in names")
def test_a_name_that_looks_like_a_range_is_a_name(project):
    write_files(project, {"at 10": "a", "at 10:30": "b"})
    assert load_path(Path("at 10:30"))[0].source == b"b"


def test_typed_paths_may_be_folders_ranges_and_globs_but_a_drop_is_only_what_exists(project):
    typed = typed_files("tests 'src/util.py':1-2 *.md", project)
    assert typed == [project / "tests", project / "src/util.py:1-2", project / "*.md"]
    assert pasted_paths(f"'{project}/src' ") == [project / "src"]
    assert not any(map(pasted_paths, ["/", f"{project}/*", f"{project}/src/util.py:1"]))


def test_what_was_stored_is_what_was_seen_whatever_becomes_of_the_files(project, tmp_path):
    write_files(project, {"src/.env": "x", "a.log": "a\nb\nc\n"})
    stored = [a for p in ("src", "a.log:2") for a in attach(Path(p), tmp_path)]
    DraftFile(tmp_path).write(DraftOwner(tmp_path), Message.of("user", "", stored), release=True)
    write_files(project, {"src/util.py": "changed", "a.log": "changed"})
    (draft,) = DraftFile(tmp_path).claim(DraftOwner(tmp_path))
    folder, line = (locate(tmp_path, a) for a in draft.attachments)
    assert (left_out_of(folder), line.range) == ({"src/.env": "hidden"}, Range(2, 2, "line"))
    assert lay_out(Message(parts=(folder, line))) == [
        "src/util.py:\n```\nx = 1\n```\n\na.log, line 2:\n```\nb\n```"
    ]
