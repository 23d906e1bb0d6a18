from hypothesis import given
from hypothesis import strategies as st

from termchat.core.conversation import Conversation
from termchat.core.message import ROOT, Message
from termchat.core.text import one_line, printable


def paths(conversation):
    return sorted([m.text for m in conversation.branch(id_)] for id_ in conversation.messages)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=12), st.integers(0, 99), st.integers(0, 3))
def test_a_removal_is_undone_even_after_its_ids_were_taken(parents, victim, added):
    conversation = Conversation()
    for number, parent in enumerate(parents):
        conversation.add(parent % (number + 1), Message.of("user", str(number)))
    before = paths(conversation)
    removed = conversation.remove(victim % len(parents) + 1)
    assert conversation.head == ROOT or conversation.head in conversation.messages
    for _ in range(added):
        conversation.add(ROOT, Message.of("user", "new"))
    conversation.restore(removed)
    assert paths(conversation) == sorted(before + [["new"]] * added)
    assert removed[0].text in [message.text for message in conversation.branch()]


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_printable_text_holds_no_control_character(text):
    controls = {chr(code) for code in (*range(32), *range(127, 160))} - {"\n", "\t"}
    assert not controls & set(printable(text))
    assert len(one_line(text, 20)) <= 20 and "\n" not in one_line(text)
