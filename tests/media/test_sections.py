from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.media.sections import sections_of
from tests.support import samples


def test_a_text_file_is_one_section_from_line_one():
    assert sections_of(DocumentPart("a.py", b"x\r\ny\r\n")) == (Section("a.py", "", "x\ny\n", 1),)


def test_pages_keep_their_numbers_past_a_blank_one():
    found = sections_of(DocumentPart("a.pdf", samples.pdf("One", "", "Three")))
    assert found == (Section("a.pdf", "p. 1", "One"), Section("a.pdf", "p. 3", "Three"))
