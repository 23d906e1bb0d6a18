import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.passages import Passage, Section
from termchat.retrieval.cutting import cut
from termchat.retrieval.parts import divide, gather
from termchat.retrieval.places import find_passage

TEXTS = st.lists(
    st.sampled_from(["word", " ", "\n", "\n\n", ". ", "# ", "楼梯", "。", "🙂", "\t", "A"]),
    max_size=200,
).map("".join)
quick = settings(max_examples=200, derandomize=True, deadline=None)


def pieces(text, size):
    return [text[start:stop] for start, stop in cut(text, size)]


def squeezed(*texts):
    return "".join("".join(texts).split())


@quick
@given(TEXTS, st.integers(1, 80))
def test_pieces_keep_within_their_size_and_lose_only_blank_space(text, size):
    found = pieces(text, size)
    assert all(piece.strip() and len(piece.encode()) <= max(size, 4) for piece in found)
    assert squeezed(*found) == squeezed(text)


@pytest.mark.parametrize(
    ("first", "gap", "second"),
    [
        ("# Tides\n\nThey rise and fall.", "\n\n", "# Winds\n\nThey blow. They rest. They turn."),
        ("def first():\n    a = 1\n\n    return a", "\n\n", "def f():\n    b = 2\n\n    return b"),
        ("The pier was mended in May.", " ", "It held, they say, until the storm came back."),
        ("守塔人修好了楼梯。", "", "渔民们在傍晚，把船拖上了岸。"),
    ],
)
def test_text_is_cut_along_its_own_structure(first, gap, second):
    assert pieces(first + gap + second, 60) == [first, second]


@quick
@given(st.lists(TEXTS, max_size=4), st.integers(20, 200))
def test_parts_and_their_halves_hold_all_of_a_document(texts, size):
    parts = divide("d", [Section(f"{n}.txt", "", text, 1) for n, text in enumerate(texts)], size)
    for each in parts, [half for part in parts for half in part.halves()]:
        assert squeezed(*(p.text for part in each for p in part.pieces)) == squeezed(*texts)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [("t.csv", "Item,N\n", "Tea,4\n"), ("t.xlsx", "| Item | N |\n|---|---|\n", "| Tea | 4 |\n")],
)
def test_each_half_of_a_part_of_a_table_has_its_header(name, header, row):
    parts = divide(name, [Section(name, "", header + row * 300, 1)], 800)
    pieces = [piece for part in parts for half in part.halves() for piece in half.pieces]
    assert all(piece.text.startswith(header.splitlines()[0]) for piece in pieces)
    assert sum(piece.text.count("Tea") for piece in pieces) == 300


@pytest.mark.parametrize(
    ("places", "label"),
    [
        ([("d", "p. 3"), ("d", "p. 4"), ("d", "p. 9")], "d, p. 3-9"),
        ([("d", "lines 1-40"), ("d", "line 41")], "d, lines 1-41"),
        ([("d", "slides 1-4"), ("d", "slides 5-9")], "d, slides 1-9"),
        ([("d", "sheet A"), ("d", "sheet B")], "d, sheet A to sheet B"),
        ([("d/a.py", "line 1"), ("d/z.py", "line 1")], "d, d/a.py to d/z.py"),
        ([("d", "d/a.py to d/b.py"), ("d", "d/c.py to d/z.py")], "d, d/a.py to d/z.py"),
    ],
)
def test_a_note_names_all_that_it_covers(places, label):
    (part,) = gather("d", [Passage(*place, "text") for place in places], 1000)
    assert part.noted("note").label == label


def test_repeated_text_is_found_at_its_own_place():
    sections = [Section("b", "", "same", 1), Section("a", "", "same\nother\nsame\nsame", 1)]
    assert find_passage(sections, Passage("a", "line 3", "same")) == (1, 11, 15)
    assert find_passage(sections, Passage("a", "line 3", "gone")) is None
