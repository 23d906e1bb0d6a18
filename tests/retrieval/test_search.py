import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.errors import StoppedError
from termchat.core.passages import Passage
from termchat.media.sections import Section
from termchat.retrieval import index as indexing
from termchat.retrieval.cache import RetrievalCache
from termchat.retrieval.question import is_about_whole, is_plain_summary
from termchat.retrieval.ranking import Budget, Ranked, passages_of, rank, select
from termchat.system.cache import Cache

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


def indexed(*sections, cache=None):
    return RetrievalCache(cache or Cache(None)).index(sections, "", lambda _: None)


def pages(*texts, name="a.pdf"):
    return indexed(*(Section(name, f"p. {n}", text) for n, text in enumerate(texts, 1)))


def best(indexes, question, earlier=""):
    return passages_of(indexes, rank(indexes, question, earlier)[:1])[0]


@pytest.fixture(scope="module")
def library():
    return pages(*PAGES)


@pytest.mark.parametrize(("text", "question"), PAGES.items())
def test_a_word_is_found_in_another_form_in_any_script(library, text, question):
    assert best([library], question).text == text


@pytest.mark.parametrize("question", ["What is the zeppelin?", "Why?", "?!", "", "为什么"])
def test_the_words_that_only_make_a_question_match_nothing(library, question):
    assert rank([library], question) == []


@pytest.mark.parametrize("syntax", ['"', "NOT", "NEAR(", "words:", "*", "^", "#^", "-", "\0", "{"])
def test_a_question_is_never_read_as_query_syntax(library, syntax):
    assert best([library], f"{syntax} lanterns {syntax}").where == "p. 1"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.characters(), max_size=60))
def test_any_text_can_be_indexed_and_asked(text):
    index = pages(text or "x", "unrelated")
    assert all(hit.score > 0 for hit in rank([index], text))


def test_a_definition_ranks_above_its_uses_and_a_file_is_found_by_its_name():
    folder = indexed(
        Section("app/main.py", "", "from util import fit_window\n\nfit_window(3)\n", 1),
        Section("app/util.py", "", "def fit_window(size):\n    return size - 1\n", 1),
        Section("app/retry.py", "", "LIMIT = 3\n", 1),
    )
    assert best([folder], "How does util's fit_window work?").name == "app/util.py"
    assert best([folder], "What is in retry.py?") == Passage("app/retry.py", "line 1", "LIMIT = 3")


def test_a_follow_up_keeps_to_the_subject_before_it():
    index = pages("Ada Byron died in 1852.", "Nikola Tesla died in 1943.", "Rain is wet.")
    assert "Tesla" in best([index], "When has he died?", "Who was Nikola Tesla?").text
    assert "Ada" in best([index], "When has she died?", "Who was Ada Byron?").text
    assert "Tesla" in best([index], "Why?", "Who was Nikola Tesla?").text
    assert "Rain" in best([index], "Is rain wet?", "Who was Nikola Tesla?").text


def test_a_word_is_as_rare_as_it_is_in_all_documents_together():
    short = pages("The pier has a crane.", name="short")
    long = pages(*["The pier has a bench."] * 30, name="long")
    assert best([long, short], "pier crane bench").name == "short"


def test_a_table_of_contents_ranks_below_the_chapter():
    contents = "Damaged files . . . . . . . . 2\nOptions . . . . . . . . . 3"
    index = pages(contents, "Much can be got back from damaged files, with patience.", "Options")
    assert best([index], "damaged files").where == "p. 2"


def test_neighbours_are_joined_under_their_lines():
    lines = [f"entry {n} of the harbour's long and careful log" for n in range(100)]
    index = indexed(Section("a.log", "", "\n".join(lines), 801))
    joined, apart = passages_of([index], [Ranked(0, 5, 1), Ranked(0, 1, 2), Ranked(0, 2, 3)])
    for passage in joined, apart:
        first, last = map(int, passage.where.removeprefix("lines ").split("-"))
        assert passage.text == "\n".join(lines[first - 801 : last - 800])
    assert len(joined.text) > indexing.PASSAGE_BYTES >= len(apart.text)


def test_only_strong_matches_get_more_than_the_usual_budget():
    index, budget = pages(*"abcde"), Budget(usual=100, most=200, characters=1000)

    def taken(*scores):
        hits = [Ranked(0, n, score) for n, score in enumerate(scores)]
        return len(select([index], hits, [50] * len(hits), budget))

    assert taken(9, 9, 9, 9, 9) == 4
    assert taken(9, 2, 2, 2, 2) == 2
    assert taken(9, 0.1, 0.1) == 1


def test_an_index_is_kept_by_content_and_a_damaged_one_is_built_again(tmp_path):
    cache, built = Cache(tmp_path), []

    def ask(text):
        sections = [Section("a.txt", "", text, 1)]
        return best([RetrievalCache(cache).index(sections, "chat", built.append)], "pier").text

    assert (ask("a pier"), ask("a pier"), len(built)) == ("a pier", "a pier", 1)
    (entry,) = (tmp_path / "entries").iterdir()
    for damaged in entry.read_bytes()[:-900], entry.read_bytes().replace(b"pier", b"peer"), b"":
        entry.write_bytes(damaged)
        assert ask("a pier") == "a pier"
    assert (ask("no pier"), len(built)) == ("no pier", 5)


def test_indexing_that_was_stopped_leaves_nothing(tmp_path):
    def stop(_):
        raise StoppedError

    with pytest.raises(StoppedError):
        RetrievalCache(Cache(tmp_path)).index([Section("a", "", "text")], "chat", stop)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("question", "whole", "plain"),
    [
        ("", True, True),
        ("Summarise this.", True, True),
        ("Please give me a short summary of the report", True, True),
        ("TL;DR?", True, True),
        ("What's this document about?", True, True),
        ("What are the main points?", True, True),
        ("Summarize the safety warnings", True, False),
        ("Review this code for races", True, False),
        ("Review this", True, False),
        ("List all the dates", True, False),
        ("Fasse den Bericht zusammen", True, False),
        ("О чём этот текст?", True, False),
        ("请总结这份文件", True, False),
        ("Who wrote the review?", False, False),
        ("Where is summarise() defined?", False, False),
        ("How do I resume a chat?", False, False),
        ("What does the keeper do?", False, False),
        ("What was the main idea of Tesla's motor?", False, False),
    ],
)
def test_a_question_about_the_whole_is_told_from_one_about_a_place(question, whole, plain):
    assert (is_about_whole(question), is_plain_summary(question)) == (whole, plain)
