from hypothesis import given
from hypothesis import strategies as st

from termchat.retrieval.terms import indexed, words_of

ASCII = st.text(st.characters(max_codepoint=127)) | st.text("abXY19_ -", min_size=5)


@given(ASCII | st.text("ab1", min_size=60, max_size=70))
def test_ascii_is_indexed_by_the_terms_that_any_other_text_is_searched_by(text):
    *words, _ = words_of(f"{text} é")
    further = [term for word in words for term in (*word.pieces, *word.grams)]
    assert [each.split() for each in indexed(text)] == [[word.term for word in words], further]
