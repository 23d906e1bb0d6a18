"""Which tools are on, which may run, and how much of a result is kept."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.tools import ToolSettings, ToolSpec
from termchat.tools.approval import ApprovalRules
from termchat.tools.cutting import cut, result_room
from termchat.tools.tool import Review, Tool, with_only
from termchat.tools.toolbox import Toolbox

LOG = Tool(ToolSpec("git.git_log"), print, origin="a")


@pytest.mark.parametrize("pattern", ["git.git_log", "git.*", "git", "*", "*.git_l?g"])
def test_a_pattern_lets_a_tool_run(pattern):
    assert ApprovalRules([pattern]).verdict(LOG, Review()) == "run"


@pytest.mark.parametrize("pattern", ["", "gi", "git.git", "git_log", "github.*", "GIT.*"])
def test_with_nobody_to_ask_any_other_tool_is_denied(pattern):
    assert ApprovalRules([pattern]).verdict(LOG, Review()) == "deny"


def test_a_grant_holds_for_one_tool_of_one_server():
    rules = ApprovalRules(grants=lambda: [LOG.grant])
    others = [replace(LOG, origin="b"), replace(LOG, spec=ToolSpec("git.git_reset"))]
    assert [rules.verdict(tool, Review()) for tool in (LOG, *others)] == ["run", "ask", "ask"]


def test_a_choice_names_toolsets_or_single_tools(tmp_path):
    box = Toolbox(tmp_path, [], ToolSettings())
    files = box.toolsets["files"]
    assert [t.name for t in box.tools(["shell", "files.read"])] == ["files.read", "shell.run"]
    assert with_only(["files", "shell"], files, files.tools[:1]) == ("shell", "files.list")
    assert with_only(["files.list"], files, files.tools) == ("files",)
    assert box.unknown(["files", "shel", "files.reed"]) == [
        "There is no toolset named shel. Did you mean shell?",
        "There is no tool named files.reed. Did you mean files.read?",
    ]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("a楼😀", max_size=60), st.integers(0, 200))
def test_a_cut_keeps_both_ends_and_counts_the_rest(text, limit):
    kept, count = cut(text, limit)
    if not count:
        assert (kept, len(text.encode()) <= limit) == (text, True)
        return
    head, note, tail = kept.split("\n")
    assert text.startswith(head) and text.endswith(tail)
    assert len((head + tail).encode()) <= limit
    assert note == f"[{len(text) - len(head + tail)} characters were cut here]"


def test_the_results_of_one_round_share_a_third_of_the_context():
    assert [result_room(20_000, 4000, calls) for calls in (1, 4, 40)] == [4000, 1000, 400]
    assert result_room(20_000, 0, 4) == result_room(20_000, 10**6, 4) == 20_000


def test_no_permission_covers_a_call_that_comes_with_a_caution():
    app, script = ApprovalRules(["*"], lambda: [LOG.grant]), ApprovalRules(["*"])
    for waived, in_a_script in ((False, "deny"), (True, "run")):
        review = Review(caution="Mind.", waived=waived)
        assert (app.verdict(LOG, review), script.verdict(LOG, review)) == ("ask", in_a_script)
