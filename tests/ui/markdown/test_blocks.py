from termchat.ui.markdown.blocks import code_blocks


def test_code_blocks_are_found_in_order_at_any_depth():
    text = "```py title\r\na\r\n\tb\r\n```\n\n- item\n  > ~~~\n  > c\n  > ~~~\n\nand\n\n    d\n"
    assert code_blocks(text) == [("py", "a\n\tb", "py title"), ("", "c", "item"), ("", "d", "and")]


def test_an_unfinished_block_counts():
    assert code_blocks("```sh\nls") == [("sh", "ls", "sh")]


def test_inline_code_is_no_block():
    assert code_blocks("Run `ls`.") == []
