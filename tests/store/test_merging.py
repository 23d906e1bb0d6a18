import re
from itertools import count

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from termchat.core.conversation import Conversation
from termchat.core.message import Message, Timings
from termchat.store.sessions.file import ChangedOnDiskError, SessionFile

TYPED = '\n[[messages]]\nrole = "{}"\ntext = "{}"\n'


class Window:
    """A termchat with the conversation open."""

    def __init__(self, path):
        self.file = SessionFile(path)
        self.chat = self.file.read()

    def say(self, text, role="user", **details):
        return self.chat.add(self.chat.head, Message.of(role, text, **details)).id

    def grow(self, message_id, text):
        self.chat.update(message_id, text=self.chat.messages[message_id].text + text)

    def merge(self):
        return self.file.merge(self.chat)

    def save(self):
        try:
            self.file.write(self.chat.copy())
        except ChangedOnDiskError:
            self.merge()
            self.file.write(self.chat.copy())

    def shown(self):
        return [message.text for message in self.chat.branch()]

    def texts(self):
        return sorted(message.text for message in self.chat.messages.values())

    def paths(self):
        return sorted([m.text for m in self.chat.branch(n)] for n in self.chat.messages)


def start(path):
    chat = Conversation("Title")
    chat.add(0, Message.of("user", "Q"))
    chat.add(1, Message.of("assistant", "A", finish="stop"))
    path.unlink(missing_ok=True)
    SessionFile(path).write(chat)
    return path


def settle(*windows):
    for _ in range(5):
        news = False
        for window in windows:
            news |= window.merge()
            window.save()
        if not news and all(window.paths() == windows[0].paths() for window in windows):
            return
    pytest.fail("The windows keep changing each other.")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def path(tmp_path):
    return start(tmp_path / "chat.toml")


@pytest.fixture
def one(path):
    return Window(path)


@pytest.fixture
def two(path):
    return Window(path)


def test_their_messages_are_renumbered_and_ours_stay_shown(one, two):
    one.say("mine")
    two.say("theirs")
    two.say("reply", "assistant")
    two.save()
    assert one.merge()
    assert [(m.id, m.parent, m.text) for m in one.chat.messages.values()][2:] == [
        (3, 2, "mine"),
        (4, 2, "theirs"),
        (5, 4, "reply"),
    ]
    assert one.shown() == ["Q", "A", "mine"]


def test_a_window_at_rest_follows_the_other_and_keeps_its_own_objects(one, two):
    first = one.chat.messages[1]
    two.say("more")
    two.save()
    assert one.merge() and one.shown() == ["Q", "A", "more"]
    assert one.chat.messages[1] is first


def test_the_same_words_sent_from_both_are_two_messages(one, two):
    one.say("yes")
    two.say("yes")
    settle(one, two)
    assert one.texts() == ["A", "Q", "yes", "yes"]


def test_a_save_that_changes_nothing_of_substance_is_no_news(one, path):
    one.say("B", "assistant", timings=Timings(0.123456, 1 / 3, 81.00001))
    one.chat.extra["score"] = float("nan")
    one.save()
    edit(path, "format = 2", "# a comment\nformat = 2")
    assert not one.merge()


def test_edits_from_an_editor_join_a_reply_in_progress(one, path):
    reply = one.say("Once", "assistant", finish="interrupted")
    one.save()
    edit(path, '"Q"', '"Better Q"')
    edit(path, '"Title"', '"Better title"')
    one.grow(reply, " upon")
    one.save()
    saved = Window(path)
    assert (saved.chat.title, saved.shown()) == ("Better title", ["Better Q", "A", "Once upon"])


def test_an_editor_that_saves_an_old_copy_loses_nothing(one, path):
    reply = one.say("Once", "assistant", finish="interrupted")
    one.save()
    old_copy = path.read_text()
    one.chat.update(reply, text="Once upon a time", finish="stop")
    one.chat.title = "Renamed"
    one.say("later")
    one.save()
    path.write_text(old_copy + TYPED.format("user", "typed"))
    assert one.merge()
    assert one.shown() == ["Q", "A", "Once upon a time", "later"]
    assert (one.chat.title, one.chat.messages[reply].finish) == ("Renamed", "stop")
    assert ["Q", "A", "Once upon a time", "typed"] in one.paths()


def test_a_file_that_lost_our_message_is_news_so_that_it_gets_saved(one, path):
    old_copy = path.read_text()
    one.say("later")
    one.save()
    path.write_text(old_copy)
    assert one.merge() and one.shown() == ["Q", "A", "later"]


def test_an_emptied_file_deletes_nothing(one, path):
    path.write_text("")
    one.merge()
    assert (one.chat.title, one.shown()) == ("Title", ["Q", "A"])


def test_a_finished_reply_can_be_cut_short_in_an_editor(one, path):
    one.say("Good. Bad.", "assistant", finish="stop")
    one.save()
    edit(path, "Good. Bad.", "Good.")
    assert one.merge() and one.shown()[-1] == "Good."


def test_a_typed_file_can_be_edited_and_added_to_while_open(path):
    blocks = [TYPED.format(*pair) for pair in (("user", "a"), ("assistant", "b"), ("user", "c"))]
    path.write_text("".join(blocks))
    window = Window(path)
    window.say("ours", "assistant")
    path.write_text(TYPED.format("user", "new") + "".join(blocks).replace('"b"', '"B"'))
    window.merge()
    assert window.shown() == ["new", "a", "B", "c", "ours"]
    assert len(window.texts()) == 5


def test_two_edits_of_one_message_become_branches(one, two):
    one.chat.update(2, text="mine")
    two.chat.update(2, text="theirs")
    settle(one, two)
    assert one.paths() == [["Q"], ["Q", "mine"], ["Q", "theirs"]]
    assert (one.shown(), two.shown()) == (["Q", "mine"], ["Q", "theirs"])


def test_both_can_continue_one_reply(one, two):
    for _ in range(3):
        for window, token in ((one, "1"), (two, "2")):
            window.grow(2, token)
            window.save()
    settle(one, two)
    assert one.texts() == ["A111", "A222", "Q"]


def test_a_deletion_reaches_the_other_window(one, two):
    one.chat.remove(2)
    one.save()
    assert two.merge() and two.shown() == two.texts() == ["Q"]


@pytest.mark.parametrize("author", [0, 1, 2])
def test_a_message_that_came_while_all_were_open_stays_deleted(path, author):
    windows = [Window(path) for _ in range(3)]
    windows[author].say("regretted")
    windows[author].say("reply", "assistant", finish="stop")
    settle(*windows)
    windows[1].chat.update(4, sampling={"top_k": 1})
    windows[0].chat.remove(3)
    settle(*windows)
    assert all(window.texts() == ["A", "Q"] for window in [*windows, Window(path)])


def test_a_deletion_can_be_undone_and_done_again_in_every_window(path, one, two):
    one.say("unsure")
    settle(one, two)
    for _ in range(2):
        removed = one.chat.remove(3)
        settle(one, two)
        assert two.texts() == ["A", "Q"]
        one.chat.restore(removed)
        settle(one, two)
        assert two.texts() == ["A", "Q", "unsure"] and "deleted" not in path.read_text()


def test_a_message_taken_from_the_middle_in_an_editor_stays_out(one, path):
    one.say("secret")
    one.say("after")
    one.save()
    blocks = path.read_text().replace("parent = 3", "parent = 2").split("\n\n")
    path.write_text("\n\n".join(block for block in blocks if "secret" not in block))
    assert one.merge() and one.texts() == ["A", "Q", "after"]


def test_a_deleted_message_stays_if_the_other_side_built_on_it(one, two):
    one.chat.remove(2)
    two.say("follow-up")
    settle(one, two)
    assert one.paths()[-1] == ["Q", "A", "follow-up"]


def test_an_id_used_again_is_another_message(path, one, two):
    one.chat.remove(2)
    one.save()
    one = Window(path)  # a window that has seen an id never uses it again
    assert one.say("retry", "assistant") == 2
    two.chat.update(2, text="A, edited")
    settle(two, one)
    assert one.texts() == ["A, edited", "Q", "retry"]


def test_settings_changed_on_both_sides_are_all_kept(one, two):
    one.chat.title, one.chat.system, one.chat.sampling = "Mine", "Be brief", {"top_k": 1}
    two.chat.title, two.chat.system, two.chat.sampling = "Theirs", "Be kind", {"top_p": 0.5}
    settle(two, one)
    for chat in (one.chat, two.chat):
        assert (chat.title, chat.sampling) == ("Mine / Theirs", {"top_k": 1, "top_p": 0.5})
        assert (chat.system, chat.extra) == ("Be brief", {"replaced_system": "Be kind"})


def test_a_reply_keeps_the_sampling_behind_it_when_the_top_changes(one, two):
    reply = one.say("B", "assistant")
    two.chat.sampling["top_k"] = 1
    two.save()
    one.merge()
    assert (one.chat.sampling, one.chat.messages[reply].sampling) == ({"top_k": 1}, {})


def test_a_reply_keeps_the_thinking_switch_behind_it_when_the_top_changes(one, two):
    reply = one.say("B", "assistant")
    two.chat.think = False
    two.save()
    one.merge()
    assert (one.chat.think, one.chat.messages[reply].think) == (False, "auto")


def steps(*actions):
    return st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from(actions), st.integers(0, 9)),
        min_size=15,
        max_size=50,
    )


def scripted(text):
    return [(int(step[0]), step[2:], 0) for step in text.split(", ")]


def play(path, script):
    """Gives the windows, and each text as its author last left it."""
    windows = [Window(start(path)), Window(path), Window(path)]
    replies, expected, numbers = {}, {"Q": "Q", "A": "A"}, count()
    editor = path.read_text()
    for who, action, pick in script:
        window, name = windows[who], f"m{next(numbers)}:"
        before = dict(window.chat.messages)
        if action in ("ask", "reply", "branch"):
            if action == "branch":
                window.chat.head = [0, *before][pick % (len(before) + 1)]
            expected[name] = name
            if action == "reply":
                replies[who] = name, window.say(name, "assistant", finish="interrupted")
            else:
                window.say(name)
        elif action == "grow" and who in replies:
            window.grow(replies[who][1], "x")
            expected[replies[who][0]] += "x"
        elif action == "delete" and before:
            for message in window.chat.remove(list(before)[pick % len(before)]):
                expected.pop(message.text.rstrip("x"), None)
            replies.clear()
            continue
        elif action == "open editor":
            editor = path.read_text()
        elif action == "save editor":
            path.write_text(editor)
        elif action in ("merge", "save"):
            getattr(window, action)()
        window.chat.branch()
        for n in before.keys() & window.chat.messages.keys():
            assert window.chat.messages[n].created == before[n].created, "an id changed hands"
    settle(*windows)
    return windows, sorted(expected.values())


TALK = ("ask", "reply", "branch", "grow", "grow", "merge", "save", "save")


@settings(max_examples=100)
@given(steps(*TALK))
def test_windows_that_keep_merging_hold_every_message_exactly_once(path, script):
    windows, expected = play(path, script)
    assert all(window.texts() == expected for window in [*windows, Window(path)])


@settings(max_examples=100)
@given(steps(*TALK, "open editor", "save editor"))
@example(scripted("2 reply, 1 ask, 2 save, 1 save, 0 save editor, 1 save, 0 save editor, 2 save"))
@example(
    scripted(
        "0 reply, 0 save, 0 open editor, 0 grow, 0 save, 0 grow, 2 save, 0 save editor, 2 merge"
    )
)
def test_old_copies_from_an_editor_neither_lose_nor_repeat_a_message(path, script):
    windows, expected = play(path, script)
    assert all(window.texts() == expected for window in [*windows, Window(path)])


@settings(max_examples=100)
@given(steps(*TALK, "delete"))
def test_deletions_take_only_what_somebody_deleted(path, script):
    windows, expected = play(path, script)
    names = [text.rstrip("x") for text in windows[0].texts()]
    assert len(names) == len(set(names))
    assert set(expected) <= set(windows[0].texts())


@settings(max_examples=60)
@given(steps(*TALK), st.integers(0, 2), st.integers(0, 50), st.permutations(range(3)))
def test_what_one_window_deletes_comes_back_from_no_other(path, script, who, pick, order):
    windows, _ = play(path, script)
    chat = windows[who].chat
    chat.remove(list(chat.messages)[pick % len(chat.messages)])
    left = windows[who].texts()
    settle(*(windows[n] for n in order))
    assert all(window.texts() == left for window in windows)


def test_a_message_is_known_by_its_uid_though_its_date_and_text_were_edited(path, one):
    one.say("mine")
    path.write_text(re.sub(r"created = \d{4}", "created = 2001", path.read_text()))
    edit(path, 'text = "A"', 'text = "B"')
    one.save()
    assert one.shown() == ["Q", "B", "mine"]
    assert len(one.texts()) == 3
