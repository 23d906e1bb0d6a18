import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.passages import Passage, Section
from termchat.retrieval.contents import PASSAGE_BYTES
from termchat.retrieval.index import DocumentIndex
from termchat.retrieval.ranking import (
    Budget,
    Ranked,
    likeliest_first,
    passages_of,
    rank_by_meaning,
    rank_by_words,
    select,
)
from termchat.retrieval.word_search import word_scores
from termchat.system.cache import Cache
from tests.support.samples import folder_of

PAGES = {
    "The keeper was repairing the lanterns.": "Who repairs a lantern?",
    "Die Hafenmeisterin verwahrt den Leuchtturmschlüssel.": "Wo ist der Schlussel?",
    "Los pescadores pintaron las barcas.": "¿Quién pintó la barca?",
    "Смотритель починил старую лестницу.": "Что стало с лестницей?",
    "Корабли приходят в гавань утром.": "Когда пришёл корабль?",
    "Balıkçılar IŞIKLARI akşam yaktı.": "Işık ne zaman yandı?",
    "Οι ψαράδες έβαψαν τις βάρκες.": "Ποιος έβαψε τη ΒΑΡΚΑ;",
    "وصل الصيادون بالسفينة إلى الميناء.": "أين السَّفِينَةُ؟",
    "मछुआरों ने नावों को रंगा।": "मछुआरा कहाँ है?",
    "Người gác đèn đã sửa cầu thang.": "Ai sửa cầu thang?",
    "Cậu bé bán cá ở chợ.": "Cậu bé ở đâu?",
    "ชาวประมงทาสีเรือเมื่อวานนี้": "ใครทาสีเรือ",
    "ผู้ดูแลประภาคารซ่อมบันได": "บันไดอยู่ที่ไหน",
    "守塔人昨天修好了楼梯。": "谁修了楼梯？",
    "灯台守はランプを磨いた。": "ランプはどこですか",
    "어부들이 항구에서 그물을 고쳤다.": "그물은 어디에 있나요?",
    "def parse_session_header(data):": "Where is parseSessionHeader?",
    "class HTTPRetryPolicy:": "Which retry policy is there?",
    "تم تسجيل ١٩٨٤ زائر": "1984",
    "the ﬁre\u00adplace": "fireplace",
}


def pages(*texts, name="a.pdf"):
    return [Section(name, f"p. {n}", text) for n, text in enumerate(texts, 1)]


def indexed(*sections):
    return DocumentIndex(Cache(None)).corpus([folder_of(sections)], lambda _: None)


def ranked(corpus, question, earlier=""):
    scores, coverage = word_scores(corpus, question, earlier, lambda: None)
    return rank_by_words(corpus, scores) if coverage else []


def best(corpus, question, earlier=""):
    return passages_of(corpus, ranked(corpus, question, earlier)[:1])[0]


@pytest.fixture(scope="module")
def library():
    return indexed(*pages(*PAGES))


@pytest.mark.parametrize(("text", "question"), PAGES.items())
def test_a_word_is_found_in_another_form_in_any_script(library, text, question):
    assert best(library, question).text == text


@pytest.mark.parametrize("question", ["What is the zeppelin?", "Why?", "?!", "", "为什么"])
def test_the_words_that_only_make_a_question_match_nothing(library, question):
    assert ranked(library, question) == []


@pytest.mark.parametrize("syntax", ['"', "NOT", "NEAR(", "words:", "*", "^", "#^", "-", "\0", "{"])
def test_a_question_is_never_read_as_query_syntax(library, syntax):
    assert best(library, f"{syntax} lanterns {syntax}").where == "p. 1"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(max_size=60))
def test_any_text_can_be_indexed_and_asked(text):
    index = indexed(*pages(text or "x", "unrelated"))
    assert all(hit.score > 0 for hit in ranked(index, text))


def test_a_definition_ranks_above_its_uses_and_a_file_is_found_by_its_name():
    folder = indexed(
        Section("app/main.py", "", "from util import fit_window\n\nfit_window(3)\n", 1),
        Section("app/util.py", "", "def fit_window(size):\n    return size - 1\n", 1),
        Section("app/retry.py", "", "LIMIT = 3\n", 1),
    )
    assert best(folder, "How does util's fit_window work?").name == "app/util.py"
    assert best(folder, "What is in retry.py?") == Passage("app/retry.py", "line 1", "LIMIT = 3")


def test_a_follow_up_keeps_to_the_subject_before_it():
    index = indexed(*pages("Ada Byron died in 1852.", "Nikola Tesla died in 1943.", "Rain is wet."))
    assert "Tesla" in best(index, "When has he died?", "Who was Nikola Tesla?").text
    assert "Ada" in best(index, "When has she died?", "Who was Ada Byron?").text
    assert "Tesla" in best(index, "Why?", "Who was Nikola Tesla?").text
    assert "Rain" in best(index, "Is rain wet?", "Who was Nikola Tesla?").text


def test_a_follow_up_of_small_words_keeps_its_subject_among_the_first():
    diary = [f"Who was it, on day {n}? It is with Mum." for n in range(3)]
    corpus = indexed(*pages("Car insurance: Aviva.", *diary, *["Rain again."] * 9))
    hits = ranked(corpus, "and who is it with?", "When is the car insurance due? In May.")
    assert 0 in [hit.passage for hit in hits]


def test_a_word_is_as_rare_as_it_is_in_all_documents_together():
    short = pages("The pier has a crane.", name="short")
    long = pages(*["The pier has a bench."] * 30, name="long")
    assert best(indexed(*long, *short), "pier crane bench").name == "short"


def test_a_table_of_contents_ranks_below_the_chapter():
    contents = "Damaged files . . . . . . . . 2\nOptions . . . . . . . . . 3"
    chapter = "Much can be got back from damaged files, with patience."
    index = indexed(*pages(contents, chapter, "Options"))
    assert best(index, "damaged files").where == "p. 2"


def test_neighbours_are_joined_under_their_lines():
    lines = [f"entry {n} of the harbour's long and careful log" for n in range(100)]
    index = indexed(Section("a.log", "", "\n".join(lines), 801))
    joined, apart = passages_of(index, [Ranked(5, 1), Ranked(1, 2), Ranked(2, 3)])
    for passage in joined, apart:
        first, last = map(int, passage.where.removeprefix("lines ").split("-"))
        assert passage.text == "\n".join(lines[first - 801 : last - 800])
    assert len(joined.text) > PASSAGE_BYTES >= len(apart.text)


def test_only_the_best_two_may_take_more_than_half_of_the_room():
    corpus, hits = indexed(*pages(*"abcde")), [Ranked(n, 1) for n in range(5)]
    budgets = [Budget(400, 9000), Budget(110, 9000), Budget(60, 9000), Budget(400, 200)]
    assert [len(select(corpus, hits, [50] * 5, each)) for each in budgets] == [4, 2, 1, 3]


def test_meaning_ranks_alike_in_any_range_of_cosines_and_words_break_a_near_tie():
    corpus, words = indexed(*pages(*"abcdefgh")), np.array([0, 1, 0, 0.4, 0, 0, 0, 0])
    cosines = np.array([0.9, 0.85, 0.8, 0.1, 0.1, 0.1, 0.1, np.nan])
    for stretched in (cosines, 0.7 + cosines / 10):
        assert [hit.passage for hit in rank_by_meaning(corpus, words, stretched)] == [1, 0, 2]


def test_the_best_matches_are_embedded_first_and_then_the_start_of_every_file():
    corpus = indexed(*pages("one", "two", "lantern", name="a"), *pages("three", "four", name="b"))
    order = likeliest_first(corpus, word_scores(corpus, "lantern", "", lambda: None).scores)
    assert [corpus.extent(n).text for n in order] == ["lantern", "one", "three", "two", "four"]
