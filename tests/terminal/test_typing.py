"""Keys that arrive in one burst, as they do over SSH, in a real pseudo-terminal."""

import re

from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.support.terminal import KEYS, TERMCHAT, Terminal
from tests.support.tiny import tiny_model

BACKSPACE, DELETE, HOME, END, KILL = "\x7f", "\x1b[3~", "\x01", "\x05", "\x15"
ESCAPE, CLEAR = "\x1b[27u", END + KILL
COMMIT = "\x1b[32;;233:955:1078:231:241:248u"
INSERTS = {COMMIT: "éλжçñø", "\x1b[200~pp\x1b[201~": "pp"}
EDITS = [BACKSPACE, DELETE, HOME, END, KILL, KEYS["left"], KEYS["right"], *INSERTS]
BURSTS = st.lists(st.text("abc", min_size=1, max_size=3) | st.sampled_from(EDITS), max_size=10)
FIELDS = {
    "composer": ("", ""),
    "find": ("\x06", ESCAPE),
    "palette": ("\x10", ESCAPE),
    "chats": ("\x12", ESCAPE),
    "models": ("\x0c", ESCAPE),
    "files": ("\x0f", ESCAPE),
    "one line": ("/rename\r", ESCAPE),
    "several lines": ("/system\r", ESCAPE),
}
"""The keys that open each text field, and those that leave it."""


def edited(keys):
    """What stands before the cursor and after it, if each key takes effect in its turn."""
    before = after = ""
    for key in keys:
        effects = {
            BACKSPACE: (before[:-1], after),
            DELETE: (before, after[1:]),
            HOME: ("", before + after),
            END: (before + after, ""),
            KILL: ("", after),
            KEYS["left"]: (before[:-1], before[-1:] + after),
            KEYS["right"]: (before + after[:1], after[1:]),
        }
        before, after = effects.get(key, (before + INSERTS.get(key, key), after))
    return before, after


def test_a_burst_arrives_in_order_in_every_field(tmp_path):
    rounds = iter(range(10**6))
    with Terminal(TERMCHAT, "-m", tiny_model(tmp_path / "tiny.gguf"), cwd=tmp_path) as term:
        term.wait_for("CPU")

        @settings(max_examples=4, phases=[Phase.explicit, Phase.generate])
        @given(st.lists(BURSTS, min_size=3, max_size=3))
        @example([["hellp", BACKSPACE, "o world"], ["old", KILL, "new words"]])
        def check(bursts):
            for name, (opening, leaving) in FIELDS.items():
                for number, keys in enumerate(bursts):
                    # The key that opens the field is in the same burst, and so is the last's Esc.
                    mark = f"={next(rounds)}="
                    term.type(f"{CLEAR if number else opening}{''.join(keys)}|{HOME}<{END}>{mark}")
                    shown = "<{}|{}>{}".format(*edited(keys), mark)
                    term.wait_for(mark)
                    assert shown in term.screen, name
                term.type(leaving + CLEAR)

        check()


def test_a_burst_may_cross_dialogs_and_send(saved, tmp_path):
    model = tiny_model(tmp_path / "tiny.gguf")
    with Terminal(TERMCHAT, "-m", model, "--max-tokens", "2") as term:
        term.wait_for("CPU")
        term.type(f"/system\rBe brieg{BACKSPACE}f\r\x130.35{BACKSPACE}\r{ESCAPE}")
        term.type("\x1b[32;;20170:22825:22825:27668:22909u\rnext")
        term.wait_for(r"2 tokens[\s\S]*❯ next")
        term.type(f"\x10rename\r{CLEAR}Weather\r\x0e\x12天气好\r")
        term.wait_until(lambda: re.match(r" Weather[\s\S]*2 tokens", term.screen))
    conversation = saved()
    assert (conversation.system, conversation.sampling["temperature"]) == ("Be brief", 0.3)
    assert conversation.branch()[0].text == "今天天气好"
