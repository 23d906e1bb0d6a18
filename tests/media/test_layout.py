import subprocess
import sys

from termchat.core.message import DocumentPart, ImagePart, Message
from termchat.media.layout import lay_out

CAT, DOG = ImagePart("cat.png", b"cat"), ImagePart("dog.png", b"dog")


def parts(text, *files):
    return lay_out(Message.of("user", text, files))


def test_text_alone_is_untouched():
    assert parts(" [img-0] \n") == [" [img-0] \n"]


def test_unplaced_images_come_first():
    assert parts("Compare", CAT, DOG) == [CAT, DOG, "Compare"]


def test_a_tag_places_its_image():
    assert parts("Is [img-0] bigger?", CAT, DOG) == [DOG, "Is ", CAT, " bigger?"]


def test_a_tag_without_an_image_stays_text():
    assert parts("[img-0][img-7] and [img-00]", CAT) == [CAT, "[img-7] and [img-00]"]


def test_a_document_goes_under_its_name_and_its_tags_stay_text():
    notes = DocumentPart("notes.md", b"See [img-0]\r\n")
    assert parts("Sum up", notes, CAT) == [CAT, "notes.md:\n```\nSee [img-0]\n```\n\nSum up"]


def test_a_document_cannot_close_its_own_fence():
    readme = DocumentPart("a.md", b"```\ncode\n```")
    assert parts("", readme) == ["a.md:\n````\n```\ncode\n```\n````"]


def test_a_missing_file_becomes_a_note_and_the_rest_keep_their_numbers(tmp_path):
    lost = ImagePart("lost.png", tmp_path / "lost.png"), DocumentPart("gone.txt", b"")
    assert parts("[img-0] or [img-1]", *lost, DOG) == [
        "[The attached document gone.txt is missing.]\n\n"
        "[The attached image lost.png is missing.] or ",
        DOG,
    ]


def test_no_heavy_library_is_imported_early():
    code = (
        "import sys, termchat.media.layout, termchat.media.attachments, termchat.media.clipboard,"
        "termchat.store.library.library, termchat.store.settings.config; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"PIL", "numpy", "pypdfium2", "chardet", "filelock", "psutil", "rapidfuzz"}
    heavy |= {"bs4", "lxml", "pathspec"}
    assert not heavy.intersection(loaded)
