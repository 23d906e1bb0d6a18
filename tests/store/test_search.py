import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.conversation import Conversation
from termchat.core.message import ImagePart, Message
from termchat.store.library import search
from termchat.store.library.excerpts import excerpt, plain_line
from termchat.store.library.library import SessionLibrary
from termchat.store.library.query import fold, parse_terms
from termchat.store.library.search import ChatSearch
from termchat.store.sessions.file import SessionFile
from termchat.system.cache import Cache


@pytest.fixture
def library(folders):
    return SessionLibrary(folders, Cache(folders.cache))


def chat_of(*texts, title="Chat", tags=()):
    chat = Conversation(title, tags=tags)
    for number, text in enumerate(texts):
        chat.add(chat.head, Message.of(("user", "assistant")[number % 2], text))
    return chat


def save(library, name, *texts, **details):
    SessionFile(library.folder / f"{name}.toml").write(chat_of(*texts, **details))


def found(library, typed, **options):
    return [hit.summary.id for hit in library.search(typed, **options)]


def test_all_words_are_needed_in_any_order_and_a_chat_gets_one_row(library):
    save(library, "both", "Is the index bloated?", "Run VACUUM.", "Vacuum the index again?")
    save(library, "one", "A vacuum cleaner")
    assert found(library, "vacuum index") == found(library, "index, vacuum?") == ["both"]
    assert next(library.search("index vacuum")).message_id == 3


def test_a_title_comes_first_then_words_together_then_words_apart_then_parts_of_words(library):
    save(library, "title", "Hello", title="Vacuum an index")
    save(library, "together", "Vacuum the index", "Yes")
    save(library, "apart", "Vacuum it", "The index")
    save(library, "parts", "Autovacuum", "Reindexed")
    assert found(library, "vacuum index") == ["title", "together", "apart", "parts"]


@pytest.mark.parametrize(
    "typed", ['"vacuum index"', "“vacuum index”", "«vacuum index»", '"vacuum in']
)
def test_quotes_ask_for_a_phrase(library, typed):
    save(library, "phrase", "So **vacuum**\nindex now")
    save(library, "reversed", "index vacuum")
    save(library, "across", "vacuum", "index")
    assert found(library, typed) == ["phrase"]


def test_a_short_word_starts_a_word_and_in_quotes_is_the_whole_of_one(library):
    for text in ("cat", "catalog", "locate"):
        save(library, text, f"my_{text}.")
    assert (found(library, "cat"), found(library, '"cat"')) == (["cat", "catalog"], ["cat"])


@pytest.mark.parametrize(
    ("text", "typed", "marked"),
    [
        ("如何给数据库建索引？", "索引 数据库", ["数据库", "索引"]),
        ("用go写一个猫", "猫，go", ["go", "猫"]),
        ("東京のホテルを探す", "ﾎﾃﾙ\u3000東京", ["東京", "ホテル"]),
        ("서울에서 만나요", "서울", ["서울"]),
        ("ภาษาไทยง่าย", "ไทย", ["ไทย"]),
        ("قرأتُ الكِتاب", "كتاب", ["كِتاب"]),
        ("Большая ЁЛКА", "елка", ["ЁЛКА"]),
        ("Große Einkommensteuer", "steuer GROSSE", ["Große", "steuer"]),
        ("Un cafe\u0301 à İstanbul", "istanbul café", ["cafe\u0301", "İstanbul"]),
        ("I don’t know 🦀", "don't 🦀", ["don’t", "🦀"]),
    ],
)
def test_any_language_is_found_and_marked(library, text, typed, marked):
    save(library, "it", text)
    [hit] = library.search(typed)
    assert [hit.snippet[start:end] for start, end in hit.marks] == marked


@pytest.mark.parametrize(
    "typed", ["C++", "NOT", "a*", "-rf", "(x|y)", "title:x", "100%", "C:\\new"]
)
def test_typed_text_is_never_a_query_language(library, typed):
    save(library, "it", f"See {typed} here")
    save(library, "other", "c a ab x y rf 1000 new")
    assert found(library, typed) == ["it"]


def test_the_files_own_keys_are_no_words_but_thinking_file_names_and_tags_are(library):
    chat = chat_of("Hi", tags=("work",))
    chat.add(1, Message.of("assistant", "Yes", [ImagePart("pier.png", path="x")], "Hmm, gulls"))
    SessionFile(library.folder / "it.toml").write(chat)
    assert found(library, "role") == found(library, "assistant") == found(library, '""') == []
    assert found(library, "pier gulls #work") == ["it"]


@pytest.mark.parametrize(
    "data",
    [
        b'title = "T"\n[[messages]]\nrole = "user"\ntext = "caf\\u00e9 C:\\\\new"',
        "title = \"T\"\n[[messages]]\nrole = 'user'\ntext = 'café C:\\new'".encode(),
        "[[messages]]\r\nrole = 'user'\r\ntext = 'café C:\\new'".encode("utf-16"),
    ],
)
def test_a_typed_file_is_searched_like_a_written_one(library, data):
    library.folder.mkdir(parents=True)
    (library.folder / "typed.toml").write_bytes(data)
    (library.folder / "broken.toml").write_text('title = "café C:\\\\new"\n[[')
    assert found(library, "c:\\new café") == ["typed"]


def test_a_searcher_notices_a_changed_file_and_stops_when_no_longer_wanted(library):
    searcher = ChatSearch()
    save(library, "it", "gulls")
    assert found(library, "gulls", searcher=searcher) == ["it"]
    library.edit(library.folder / "it.toml", lambda chat: chat.update(1, text="seals"))
    assert found(library, "gulls", searcher=searcher) == []
    assert found(library, "seals", searcher=searcher) == ["it"]
    assert found(library, "seals", wanted=lambda: False) == []


def test_the_best_hit_needs_no_other_file_parsed(library, monkeypatch):
    for number in range(1, 20):
        save(library, f"chat-{number}", "gulls " * number)
    parsed, parse = [], search.parse_session
    monkeypatch.setattr(search, "parse_session", lambda *a: parsed.append(a) or parse(*a))
    assert (next(library.search("gulls")).summary.id, len(parsed)) == ("chat-19", 1)


PIECES = [
    "pier",
    "gull",
    "text",
    "user",
    "é",
    "猫",
    " ",
    " ",
    "\n",
    "\r\n",
    "\t",
    '"',
    "\\",
    "n",
    "#",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
CHATS = st.builds(
    lambda texts, title, tags: chat_of(*texts, title=title, tags=tuple(tags)),
    st.lists(TEXTS, max_size=3),
    TEXTS,
    st.sets(st.sampled_from(["pier", "gull"])),
)


@settings(max_examples=150)
@given(st.lists(CHATS, min_size=1, max_size=4), TEXTS)
def test_parsing_lazily_ranks_as_parsing_everything_does(tmp_path_factory, chats, typed):
    folder = tmp_path_factory.mktemp("chats")
    paths = [folder / f"{number}.toml" for number in range(len(chats))]
    for path, chat in zip(paths, chats, strict=True):
        path.write_bytes(SessionFile(path).serialise(chat))
    lazily = list(ChatSearch().hits(paths, typed, lambda: True, lambda _: 0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_rough_text", lambda _: None)
        assert lazily == list(ChatSearch().hits(paths, typed, lambda: True, lambda _: 0))


def test_an_excerpt_is_the_densest_stretch_in_whole_words_without_markdown():
    text = (
        "An index. " + "filler " * 80 + "\n## Fix\n- Run **vacuum** on the `index` " + "later " * 80
    )
    line, marks = excerpt(text, parse_terms("index vacuum"))
    assert line.startswith("Run vacuum on the index later") and line.endswith(" later…")
    assert [line[start:end] for start, end in marks] == ["vacuum", "index"]
    assert excerpt("filler " * 80 + "index", parse_terms("index"))[0].startswith("…filler ")


def test_only_what_is_surely_markdown_is_taken_out():
    code = "2**3 + 4**2, 6*7*8 and pkg/__init__.py"
    text = f"```py\n{code}\n```\n> *See* [this](https://a.b/c) \x1b[0m"
    assert plain_line(text) == f"{code} See this ␛[0m"


@given(st.text(), st.text(), st.text(st.characters(categories=["L"]), min_size=1, max_size=8))
def test_an_excerpt_is_one_short_line_whose_marks_lie_within_it(before, after, word):
    terms = parse_terms(word)
    line, marks = excerpt(f"{before} {word} {after}", terms)
    assert len(line) < 270 and "\n" not in line
    assert marks and all(
        any(term.words[0] in fold(line[start:end]) for term in terms) for start, end in marks
    )


def test_an_excerpt_goes_to_where_the_words_are_closest():
    text = f"index {'far ' * 20}vacuum. {'filler ' * 80}Now vacuum the index."
    assert excerpt(text, parse_terms("index vacuum"))[0].endswith("Now vacuum the index.")
