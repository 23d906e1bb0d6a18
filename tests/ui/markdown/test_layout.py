import pytest
from rich.cells import cell_len

from termchat.ui.markdown import code
from termchat.ui.markdown.inline import Link
from termchat.ui.markdown.renderer import Renderer
from termchat.ui.markdown.rows import Column


def rows_of(text, width):
    return Renderer(Column(width)).render(text)


def drawn(text, width=40):
    rows = rows_of(text, width)
    return ["".join(span.text for span in (*row.lead, *row.spans)).rstrip() for row in rows]


def spans(text):
    return [span for row in rows_of(text, 200) for span in row.spans]


def styles(text):
    return {span.text.strip(): span.style.split() for span in spans(text)}


def links(text):
    return {span.action for span in spans(text) if span.action}


def test_emphasis_and_headings_are_styled():
    found = styles("# Title\n**a *b*** ~~c~~ `d`")
    assert "bold" in found["Title"]
    assert [found[word] for word in "abcd"] == [
        ["bold"],
        ["bold", "italic"],
        ["strike"],
        ["code_inline"],
    ]


def test_lists_nest_and_hang():
    assert drawn("9. one two three four\n10. b\n    - c\n      - d\n\n11. e", 16) == [
        "9. one two three",
        "   four",
        "10. b",
        "    • c",
        "      ◦ d",
        "",
        "11. e",
    ]


def test_quotes_have_a_bar_on_every_row():
    assert drawn("> a\n>\n> > b\n> - c") == ["▎ a", "▎", "▎ ▎ b", "▎ • c"]


def test_a_single_newline_is_kept():
    assert drawn("Roses are red,\nviolets are blue") == ["Roses are red,", "violets are blue"]


def test_code_with_no_fence_keeps_its_indentation():
    lines = ["def f(x):", "    if x:", "        return 1"]
    assert drawn("def f(x):\n    if x:  \n\t\treturn 1") == lines
    assert drawn("- def f(x):\n      if x:") == ["• def f(x):", "      if x:"]


@pytest.mark.parametrize(
    "text",
    ["<b>bold</b>", "<!-- note -->", "[bold]x[/bold]", "[/mnt/data]", "[1]: notes.txt"],
)
def test_html_markup_and_references_are_shown_as_typed(text):
    assert drawn(text) == [text]


def test_table_columns_line_up_with_wide_characters():
    lines = drawn("| Name | N |\n|---|--:|\n| 日本語 | 1 |\n| 🙂 | 200 |")
    assert lines == ["Name       N", "──────   ───", "日本語     1", "🙂       200"]
    assert {cell_len(line) for line in lines} == {12}


def test_a_wide_table_wraps_its_widest_column():
    lines = drawn("| a | b |\n|-|-|\n| key | one two three four five |", 20)
    assert lines[2:] == ["key   one two three", "      four five"]


def test_a_table_with_too_many_columns_becomes_records():
    text = "| first | second | third |\n|-|-|-|\n| 1 | 2 | 3 |\n| 4 | 5 | 6 |"
    assert drawn(text, 12)[:5] == ["first: 1", "second: 2", "third: 3", "", "first: 4"]


def test_a_link_shows_where_it_leads():
    assert drawn("[bank](http://other.example)") == ["bank (http://other.example)"]
    assert drawn("<https://a.example> <me@a.example>") == ["https://a.example me@a.example"]


def test_web_and_mail_links_can_be_clicked():
    text = "[a](HTTP://a.example) (see https://b.example/x_(y)). <me@c.example>"
    addresses = ["HTTP://a.example", "https://b.example/x_(y)", "mailto:me@c.example"]
    assert links(text) == set(map(Link, addresses))


@pytest.mark.parametrize("address", ["file:///a", "javascript:a", "ftp://a", "/a", "ssh://a", "#a"])
def test_other_links_are_only_text(address):
    assert links(f"[label]({address}) ![alt]({address})") == set()
    assert address in drawn(f"[label]({address})")[0]


def test_entities_cannot_spell_control_characters():
    assert "".join(drawn("a&#27;&#x202e;&#13;&NewLine;&Tab;b")).isprintable()
    assert "".join(drawn('[a](https://a "&#27;&#x202e;&NewLine;")')).isprintable()


def test_code_is_highlighted_only_in_a_named_language():
    assert styles("```Python\nreturn 1\n```")["return"] == ["code_keyword"]
    assert styles("```\nreturn 1\n```") == {"return 1": []}
    assert styles("```no-such-language\nreturn 1\n```") == {"return 1": []}


@pytest.mark.parametrize(
    ("text", "style"),
    [
        ('```python\nx = """\nif in\n"""\nreturn\n', "code_string"),
        ("```c\n/*\nif in\n*/\nreturn\n", "code_comment"),
    ],
)
def test_an_unfinished_block_remembers_long_strings_and_comments(text, style):
    assert style in styles(text)["if in"]
    assert styles(text)["return"] == ["code_keyword"]


def test_a_glob_in_an_unfinished_script_opens_no_comment():
    assert styles("```sh\nls dir/*\nif true\n")["if"] == ["code_keyword"]


def test_a_code_block_does_not_shrink_when_it_closes():
    assert len({len(drawn("```\na\n" + "`" * count)) for count in range(4)}) == 1


def test_long_code_lines_wrap_without_loss():
    rows = rows_of("```\n" + "abc def " * 10 + "\n```", 20)
    assert "".join(row.text for row in rows) == "abc def " * 10


def test_code_that_a_lexer_has_no_time_for_is_still_shown(monkeypatch):
    monkeypatch.setattr(code, "_HIGHLIGHTING_CPU_S", -1)
    assert styles("```python\nreturn slowly\n```") == {"return slowly": []}
