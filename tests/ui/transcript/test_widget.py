import random
import subprocess
import sys
from dataclasses import replace

import pytest
from textual import events
from textual.screen import ModalScreen

from termchat.core.message import DocumentPart, ImagePart, Message
from termchat.ui.markdown.inline import Link
from termchat.ui.transcript.message_view import MessageView, SwitchBranch

YOU_WITH_BUTTONS = "You" + "copy  retry  edit".rjust(43)


def chat(count):
    roles = ("assistant", "user")
    return [
        Message.of(roles[n % 2], f"message {n}", id=n, parent=n - 1) for n in range(1, count + 1)
    ]


def numbered(message, count):
    return message.revised(text="\n".join(f"line {n}." for n in range(count)))


async def test_only_visible_messages_are_laid_out(stage, monkeypatch):
    seen = set()
    update = MessageView.update
    monkeypatch.setattr(MessageView, "update", lambda *args: seen.add(args[1].id) or update(*args))
    async with stage(chat(10_000)) as app:
        assert "message 10000" in app.text()
        app.transcript.reveal(5000)
        assert "message 5000" in app.text()
        assert len(seen) < 20


async def test_streaming_repaints_only_the_changed_row_and_never_lays_out(stage, monkeypatch):
    question, reply = chat(2)
    async with stage([question, reply]) as app:
        calls = []
        monkeypatch.setattr(app.transcript, "refresh", lambda *args, **kw: calls.append((args, kw)))
        app.transcript.stream(reply.revised(text="message 2 grows"))
        [([region], options)] = calls
        assert (region.y, region.height, options) == (app.at("grows")[1], 1, {})


async def test_it_follows_until_scrolled_up_and_again_from_the_bottom(stage):
    *earlier, reply = chat(6)
    async with stage([*earlier, reply]) as app:
        app.transcript.stream(numbered(reply, 30))
        assert "line 29." in app.text()
        app.transcript.post_message(events.MouseScrollUp(app.transcript, 5, 5, 0, 0, 0, 0, 0, 0))
        await app.pilot.pause()
        held = app.lines()
        app.transcript.stream(numbered(reply, 60))
        app.transcript.show([*earlier, numbered(reply, 61)], {})
        assert app.lines() == held and "line 29." not in app.text()
        app.transcript.scroll_pages(9)
        app.transcript.stream(numbered(reply, 90))
        assert "line 89." in app.text()


async def test_a_stream_for_another_branch_is_ignored(stage):
    async with stage(chat(2)) as app:
        app.transcript.stream(Message.of("assistant", "elsewhere", id=9, parent=1))
        assert "elsewhere" not in app.text()


async def test_resizing_keeps_the_same_text_at_the_top(stage):
    messages = [m.revised(text=f"{m.text} " + "word " * 30) for m in chat(40)]
    async with stage(messages) as app:
        app.transcript.reveal(20)
        await app.pilot.resize_terminal(100, 30)
        assert app.lines()[1].startswith("message 20")


async def test_the_scroll_indicator_shows_the_position_and_takes_a_click(stage):
    def thumb():
        return [y for y, strip in enumerate(app.strips()) if strip.text[-1] == "│"]

    async with stage(chat(100)) as app:
        assert thumb() == []
        app.transcript.scroll_rows(-1)
        assert thumb() == [11]
        await app.pilot.click(offset=(49, 0))
        assert (thumb(), app.lines()[1]) == ([0], "message 1")


async def test_the_cursor_is_drawn_only_while_focused(stage):
    async with stage(chat(20)) as app:
        assert (app.transcript.cursor, app.under_cursor()) == (None, [])
        await app.pilot.press("shift+tab", "up")
        assert (app.transcript.cursor.id, app.under_cursor()) == (
            19,
            [YOU_WITH_BUTTONS, "message 19"],
        )
        await app.pilot.press("home", "up")
        assert app.under_cursor() == [YOU_WITH_BUTTONS, "message 1"]
        await app.pilot.press("end", "down")
        assert app.transcript.cursor.id == 20
        await app.pilot.press("tab")
        assert (app.transcript.cursor, app.under_cursor()) == (None, [])


async def test_focus_goes_to_the_revealed_message_or_else_the_last_in_view(stage):
    async with stage(chat(20)) as app:
        app.transcript.reveal(5)
        await app.pilot.press("shift+tab")
        assert app.transcript.cursor.id == 5
        await app.pilot.press("tab", "shift+tab")
        assert app.transcript.cursor.id == 8


async def test_the_cursor_outlasts_a_visit_to_another_window(stage):
    async with stage(chat(4)) as app:
        await app.pilot.press("shift+tab", "up")
        for event in (events.AppBlur(), events.AppFocus()):
            app.post_message(event)
            await app.pilot.pause()
        assert app.under_cursor() == [YOU_WITH_BUTTONS, "message 3"]


async def test_the_cursor_outlasts_a_dialog(stage):
    async with stage(chat(4)) as app:
        await app.pilot.press("shift+tab", "up")
        await app.push_screen(ModalScreen())
        await app.pilot.pause()
        assert app.transcript.cursor.id == 3
        await app.pop_screen()
        await app.pilot.pause()
        assert app.under_cursor() == [YOU_WITH_BUTTONS, "message 3"]


async def test_the_cursor_stays_in_view_while_scrolling(stage):
    async with stage(chat(30)) as app:
        await app.pilot.press("shift+tab")
        for rows in [-1] * 30 + [1] * 30:
            app.transcript.scroll_rows(rows)
            assert app.under_cursor()


@pytest.mark.parametrize(("start", "key", "end"), [("home", "down", 3), ("end", "up", 1)])
async def test_the_cursor_scrolls_through_a_tall_message_before_leaving(stage, start, key, end):
    first, tall, last = chat(3)
    async with stage([first, numbered(tall, 24), last]) as app:
        await app.pilot.press("shift+tab", start)
        seen = set()
        while app.transcript.cursor.id != end:
            await app.pilot.press(key)
            seen.update(app.under_cursor())
        assert seen >= {f"line {n}." for n in range(24)}


async def test_a_sibling_takes_over_the_cursor_and_is_shown_from_its_start(stage):
    *earlier, reply = chat(6)
    async with stage([*earlier, numbered(reply, 40)], {6: (1, 2)}) as app:
        await app.pilot.press("shift+tab")
        app.transcript.show(
            [*earlier, numbered(replace(reply, id=7), 50), *chat(9)[-2:]], {7: (2, 2)}
        )
        assert app.transcript.cursor.id == 7
        assert app.at("‹ 2/2 ›")[1] == 0


async def test_the_cursor_survives_the_deletion_of_its_message(stage):
    async with stage(chat(4)) as app:
        await app.pilot.press("shift+tab")
        app.transcript.show(chat(2), {})
        assert app.transcript.cursor.id == 2
        app.transcript.show([], {})
        assert app.transcript.cursor is None


async def test_matches_are_marked_in_any_case_and_across_a_wrap(stage):
    text = "A Red Fox (a.b) " + "x" * 26 + " red fox"
    async with stage([Message.of("user", text, id=1, parent=0)]) as app:
        for query, marked in [("RED FOX", ["Red Fox", "red", "fox"]), (".", ["."]), ("", [])]:
            app.transcript.highlight(query)
            assert app.styled(lambda style: style.reverse) == marked


@pytest.mark.parametrize("field", ["text", "thinking"])
async def test_reveal_scrolls_to_the_match_even_in_folded_thinking(stage, field):
    messages = chat(30)
    messages[9] = messages[9].revised(**{field: numbered(messages[9], 100).text})
    async with stage(messages) as app:
        app.transcript.highlight("LINE 70")
        app.transcript.reveal(10)
        assert app.styled(lambda style: style.reverse) == ["line 70"]


async def test_clicks_report_branches_and_links_and_leave_the_focus_alone(stage):
    reply = Message.of("assistant", "語 [web](https://a.example) [disk](file:///a)", id=1, parent=0)
    async with stage([reply], {1: (2, 3)}) as app:
        for label in ("‹", "›", "web", "disk", "語"):
            await app.pilot.click(offset=app.at(label))
        await app.pilot.hover(offset=app.at("web"))
        assert app.reported == [SwitchBranch(1, -1), SwitchBranch(1, 1), Link("https://a.example")]
        assert not app.transcript.has_focus


async def test_a_drag_that_ends_on_a_link_does_not_open_it(stage):
    async with stage([Message.of("assistant", "see https://a.example", id=1, parent=0)]) as app:
        for kind, label in [(events.MouseDown, "see"), (events.MouseUp, "example")]:
            await app.on_event(kind(None, *app.at(label), 0, 0, 1, False, False, False))
        await app.pilot.pause()
        assert app.reported == []


async def test_a_click_unfolds_thinking_from_its_start(stage):
    reply = Message.of("assistant", "Yes", id=1, parent=0, thinking=numbered(chat(1)[0], 50).text)
    async with stage([reply]) as app:
        await app.pilot.click(offset=app.at("Thought"))
        assert app.lines()[2] == "│ line 0."
        await app.pilot.click(offset=app.at("100 words"))
        assert app.lines()[2] == "Yes"


async def test_a_selection_across_messages_is_their_text_alone(stage):
    long = "word " * 12 + "end"
    reply = Message.of(
        "assistant", "> quoted\n\n1. 語 one\n   - two\n\n```py\nif a:\n  b\n```", id=2, parent=1
    )
    async with stage(
        [Message.of("user", f"skip {long}", id=1, parent=0), reply], size=(50, 20)
    ) as app:
        await app.drag(app.at("word"), app.at("b "))
        expected = f"{long}\n\nquoted\n\n1. 語 one\n   - two\n\nif a:\n  b"
        assert app.screen.get_selected_text() == expected
        await app.drag(app.at("ne "), app.at("語"))
        assert app.screen.get_selected_text() == "語 on"


async def test_a_selection_keeps_to_its_text_while_scrolling(stage):
    async with stage(chat(30)) as app:
        await app.pilot.click(app.transcript, offset=app.at("29"), times=2)
        app.transcript.scroll_rows(-2)
        shade = app.themes["dark"].selection
        assert app.styled(lambda style: style.bgcolor.name == shade) == ["29"]
        app.transcript.scroll_pages(-3)
        assert app.screen.get_selected_text() == "29"


async def test_a_drag_out_of_the_transcript_stops_at_what_is_in_view(stage):
    async with stage(chat(1000)) as app:
        app.transcript.reveal(1)
        await app.drag(app.at("message 3"), (10, 12))
        assert app.screen.get_selected_text() == "message 3\n\nmessage 4"


@pytest.mark.parametrize(
    ("times", "selected"), [(2, "it's"), (3, "語語 it's " + "long " * 12 + "x")]
)
async def test_double_and_triple_clicks_select_a_word_and_a_line(stage, times, selected):
    async with stage(
        [Message.of("user", "a\n語語 it's " + "long " * 12 + "x\nb", id=1, parent=0)]
    ) as app:
        await app.pilot.click(app.transcript, offset=app.at("it's"), times=times)
        assert app.screen.get_selected_text() == selected


@pytest.mark.parametrize("theme", ["dark", "terminal"])
async def test_cursor_selection_and_matches_show_without_colour(stage, monkeypatch, theme):
    monkeypatch.setenv("NO_COLOR", "1")
    async with stage([Message.of("user", "one two", id=1, parent=0)], theme=theme) as app:
        await app.pilot.press("shift+tab")
        await app.pilot.click(app.transcript, offset=app.at("one"), times=2)
        app.transcript.highlight("two")
        assert app.under_cursor() == [YOU_WITH_BUTTONS, "one two"]
        assert app.styled(lambda style: style.reverse) == ["one", "two"]
        assert app.styled(lambda style: style.underline) == ["two"]
        assert app.styled(lambda style: len(set(style.color.triplet or [0])) > 1) == []


async def test_any_sequence_of_actions_is_safe_at_any_size(stage):
    markdown = "# 語\n\n1. > ```py\n   > x\n\n|a|b|\n|-|-|\n|語語|two words|\n\n---\n"
    files = (ImagePart("a", path="none"), DocumentPart("b", path="none"))
    messages = [m.revised(text=markdown, thinking="a", attachments=files) for m in chat(6)]
    chance = random.Random(0)
    async with stage(messages) as app:
        transcript = app.transcript
        transcript.focus()
        actions = [
            lambda n: transcript.show(messages[n:], {n: (1, 2)}, fresh=n == 1),
            lambda n: transcript.show(messages[:n], {}),
            lambda n: transcript.highlight("a" * (n % 2)),
            lambda n: transcript.action_step(1 if n % 2 else -1),
            lambda n: transcript.scroll_rows(n * 3 - 12),
            lambda n: transcript.move_cursor(n - 3),
            lambda n: transcript.action_first(),
            lambda n: app.screen.get_selected_text(),
            transcript.reveal,
            transcript.toggle_thinking,
            transcript.set_streaming,
            transcript.set_context_start,
        ]
        for width, height in [(1, 1), (1, 2), (3, 5), (6, 2), (12, 30), (200, 3), (200, 60)]:
            await app.pilot.resize_terminal(width, height)
            await app.drag((0, 0), (width - 1, height - 1))
            for _ in range(150):
                chance.choice(actions)(chance.randrange(8))
                for strip in app.strips():
                    assert sum(segment.cell_length for segment in strip) == width


def test_heavy_libraries_wait_until_they_are_needed():
    code = "import sys, termchat.ui.transcript.widget; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "textual" in loaded
    assert not {"markdown_it", "pygments", "PIL"} & set(loaded)
