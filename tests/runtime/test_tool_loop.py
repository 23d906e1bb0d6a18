"""A turn whose model calls tools: approval, results, rounds, and what is saved on the way."""

import json
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from termchat.cli.changes import revert
from termchat.core import protocol as p
from termchat.core.calls import NOT_RUN, call_records
from termchat.core.errors import TermchatError
from termchat.core.loading import LocalModel
from termchat.core.message import Message
from termchat.runtime import events
from termchat.runtime.events import ApprovalAnswer, TurnRequest
from termchat.runtime.models.resolver import ResolvedModel
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.changes import ReplyChanges
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.turn.turn import TurnState
from termchat.runtime.workspace import Flags, Workspace
from termchat.store.sessions.file import SessionFile
from termchat.tools.sandbox import ShellSandbox
from tests.support import settling
from tests.support.mcp_server import entry
from tests.support.samples import circle
from tests.support.sandbox import needs_sandbox, processes_with
from tests.support.scripted import ScriptedEngine

READ = ("files.read", {"path": "pier.txt"})
WRITE = ("files.edit", {"path": "pier.txt", "old": "open", "new": "shut"})
READS = [[("files.read", {"path": "pier.txt", "lines": 100 + n})] for n in range(9)]
"""Rounds of which none repeats another."""
SLEEP = ("shell.run", {"command": "touch pid; exec sleep 60.03"})


class Front:
    """A session on the scripted engine, with all that its turns have told."""

    def __init__(self, path=None, interactive=True, vision=False, **flags):
        self.engine, self.heard = ScriptedEngine(), []
        workspace = Workspace(Flags(**flags))
        self.runtime = Runtime(workspace, self.engine.start, interactive=interactive)
        self.session = Session(self.runtime, Overlay.of(workspace.flags), path)
        self.session.observer = self.heard.append
        spec = LocalModel("a", Path("a.gguf"), Path("eyes.gguf") if vision else None)
        self.session.use(self.runtime.model(ResolvedModel(spec)))

    async def ask(self, *rounds, request=None, until=lambda: False):
        self.engine.calls += rounds
        request = request or TurnRequest(self.session.conversation.head, Message.of("user", "Hi"))
        self.turn = self.session.start(request)
        await self.wait(until)

    async def wait(self, until=lambda: False):
        await settling.until(lambda: self.turn.ended or self.question or until())
        await self.session.saver.flush()

    async def answer(self, *answer):
        self.question.respond(ApprovalAnswer(*answer))
        await self.wait()

    @property
    def question(self):
        return self.session.approval

    @property
    def saved(self):
        return SessionFile(self.session.saver.path).read().branch()

    @property
    def outcomes(self):
        return [(record.error, record.result) for record in call_records(self.saved)]

    @property
    def prompts(self):
        return [command.prompt for command in self.engine.of(p.Generate)]

    @property
    def notices(self):
        return [event.message for event in self.heard if isinstance(event, events.Noticed)]


@pytest.fixture
async def front(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pier.txt").write_text("open\n")
    made = []

    def make(*arguments, **details):
        made.append(Front(*arguments, **details))
        return made[-1]

    yield make
    for each in made:
        await each.session.stop()
        await each.runtime.close()


def configure(folders, text):
    folders.config_file.parent.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(text)


async def test_tools_are_off_until_they_are_turned_on(front):
    chat = front()
    await chat.ask([READ])
    assert chat.prompts[0].tools == () and chat.outcomes == [("not run", NOT_RUN)]


async def test_a_call_waits_for_approval_and_the_next_round_extends_the_prompt(front):
    chat = front(tools=("files",))
    chat.engine.replies += ["Let me look.", "It is open."]
    await chat.ask([WRITE])
    assert chat.turn.state is TurnState.CALLING and chat.question.call.name == "files.edit"
    await chat.answer("once")
    first, second = chat.prompts
    assert second.messages[:1] == first.messages and second.tools == first.tools != ()
    assert [m.text for m in second.messages] == ["Hi", "Let me look.", "Edited pier.txt."]
    assert [(m.role, m.finish) for m in chat.saved[1:]] == [
        ("assistant", "stop"),
        ("tool", None),
        ("assistant", "stop"),
    ]
    grown = [event for event in chat.heard if isinstance(event, events.ReplyGrew)]
    assert "".join(t.text for e in grown for t in e.tokens) == "Let me look.\n\nIt is open."


async def test_a_denial_reaches_the_model_with_its_reason_and_changes_nothing(front):
    chat = front(tools=("files",))
    await chat.ask([WRITE, ("files.append", {"path": "new.txt", "text": "a"}), READ])
    assert chat.question.diff.splitlines()[-2:] == ["-open", "+shut"]
    denied = chat.question
    await chat.answer("deny", " It has to stay open. ")
    denied.respond(ApprovalAnswer("once"))
    assert chat.question.call.name == "files.append"
    await chat.answer("once")
    assert chat.engine.asked[-3::2] == ["The user denied this call: It has to stay open.", "open"]


async def test_a_write_is_not_made_if_the_file_changed_after_its_diff_was_shown(front):
    chat = front(tools=("files",))
    await chat.ask([WRITE])
    Path("pier.txt").write_text("open, and mended\n")
    await chat.answer("once")
    assert Path("pier.txt").read_text() == "open, and mended\n" and chat.outcomes[0][0] == "failed"


async def test_a_grant_holds_for_one_tool_in_its_chat_or_its_folder(front, tmp_path, monkeypatch):
    add = ("files.append", {"path": "pier.txt", "text": "more"})

    async def is_asked(call=add, chat=None):
        await (chat := chat or front(tools=("files",))).ask([call])
        asked = bool(chat.question)
        await chat.session.stop()
        return asked

    first = front(tools=("files",))
    await first.ask([add])
    await first.answer("chat")
    assert not await is_asked(chat=first) and await is_asked()
    second, script = front(tools=("files",)), front(interactive=False, tools=("files",))
    await second.ask([add])
    await second.answer("folder")
    await script.ask([add])
    assert not await is_asked() and await is_asked(WRITE) and script.outcomes[0][0] == "denied"
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    assert await is_asked()
    second.session.tools.revoke(["files.append"])
    assert await is_asked(chat=second)


async def test_a_grant_of_the_last_release_has_no_folder_and_asks_once_more(front):
    chat = front(tools=("files",))
    chat.runtime.workspace.state.update(lambda state: state.allowed_tools.append("files.edit"))
    await chat.ask([READ], [WRITE])
    assert chat.question.call.name == "files.edit" and chat.outcomes[0] == (None, "open")


async def test_resumed_elsewhere_the_app_asks_for_the_folder_and_a_script_stops(
    front, tmp_path, monkeypatch
):
    first = front(tools=("files",))
    await first.ask()
    path, other = first.session.saver.path, tmp_path / "other"
    other.mkdir()
    (other / "pier.txt").write_text("another\n")
    monkeypatch.chdir(other)
    script = front(path, interactive=False, allow=("*",))
    await script.ask()
    assert "--folder" in script.turn.error.message and not script.prompts
    told = front(path, interactive=False, allow=("*",), folder=tmp_path)
    await told.ask([READ])
    assert told.engine.asked[-1] == "open"
    for choice, text, folder in (("there", "open", tmp_path), ("here", "another", other)):
        await (chat := front(path)).ask([READ])
        assert chat.question.title == "Which folder?" and not chat.prompts
        await chat.answer(choice)
        assert chat.engine.asked[-1] == text
        assert SessionFile(path).read().working_folder == str(folder)


async def test_a_private_file_is_read_only_if_that_very_call_is_approved(front):
    Path(".env").write_text("hunter2")
    peek = ("files.read", {"path": ".env"})
    chat, script = (front(interactive=asks, tools=("files",), allow=("*",)) for asks in (1, 0))
    await script.ask([peek])
    assert script.outcomes[0][0] == "denied" and "-a .env" in script.notices[0]
    await chat.ask([peek])
    assert list(chat.question.choices) == ["once", "deny"] and "private" in chat.question.note
    await chat.answer("once")
    assert chat.outcomes == [(None, "hunter2")]


async def test_a_read_in_the_same_round_does_not_let_a_file_be_replaced(front):
    write = ("files.write", {"path": "pier.txt", "content": "soap"})
    chat = front(tools=("files",), allow=("*",))
    await chat.ask([READ, write], [write])
    assert [error for error, _ in chat.outcomes] == [None, "failed", None]


async def test_without_a_sandbox_the_app_always_asks_and_a_script_needs_the_setting(
    front, folders, monkeypatch
):
    monkeypatch.setattr(ShellSandbox, "problem", "it is broken")
    echo, flags = ("shell.run", {"command": "echo ran"}), {"tools": ("shell",), "allow": ("*",)}
    await (script := front(interactive=False, **flags)).ask([echo])
    assert script.outcomes[0][0] == "denied" and "unconfined_shell" in script.notices[0]
    configure(folders, "[tools]\nunconfined_shell = true")
    await (script := front(interactive=False, **flags)).ask([echo])
    await (chat := front(**flags)).ask([echo])
    assert script.outcomes == [(None, "ran")] and list(chat.question.choices) == ["once", "deny"]


@needs_sandbox
async def test_one_command_can_be_approved_unconfined_before_or_after_it_fails(front):
    touch = ("shell.run", {"command": "touch ~/made"})
    chat, made = front(tools=("shell",)), Path.home() / "made"
    await chat.ask([touch], [touch], [touch])
    await chat.answer("unconfined")
    made.unlink()
    await chat.answer("chat")
    assert chat.question.title == "Run it again?"
    await chat.answer("leave")
    assert not made.exists()
    await chat.answer("unconfined")
    assert made.exists() and [error for error, _ in chat.outcomes] == [None, "failed", None]


@needs_sandbox
async def test_a_turns_changes_are_counted_reverted_and_purged_with_it(front, folders):
    chat = front(tools=("files", "shell"), allow=("*",))
    await chat.ask([WRITE], [("shell.run", {"command": "echo a > a.txt"})])
    assert chat.saved[-1].files_changed == 2
    changes = await ReplyChanges.of(chat.session, chat.saved)
    assert "+shut" in await changes.diff() and len((await changes.revert()).restored) == 2
    assert Path("pier.txt").read_text() == "open\n" and not Path("a.txt").exists()
    await chat.ask([WRITE])
    assert [message.files_changed for message in chat.saved if message.files_changed] == [1, 1]
    chat.runtime.workspace.library.purge(chat.session.saver.path)
    assert not list(folders.changes.iterdir())


async def test_an_open_chat_takes_up_a_revert_on_the_command_line(front):
    await (chat := front(tools=("files",), allow=("*",))).ask([WRITE])
    assert chat.session.conversation.branch()[-1].files_changed == 1
    assert CliRunner().invoke(revert, ["--yes"]).exit_code == 0
    chat.session.saver.tick()
    await settling.until(lambda: not chat.session.conversation.branch()[-1].files_changed)


async def test_a_script_runs_only_what_is_allowed(front):
    chat = front(interactive=False, tools=("files",), allow=("files.r*", "flies.*"))
    await chat.ask([WRITE, READ])
    assert [error for error, _ in chat.outcomes] == ["denied", None]
    assert chat.outcomes[1][1] == "open"
    assert "flies.* allows no tool" in chat.notices[0] and "--allow files.edit" in chat.notices[1]


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (("files.raed", {}), "Did you mean files.read?"),
        (("shell.run", {"command": "touch ran"}), "no tool named shell.run"),
        (("files.read", "[1"), "must be a JSON object"),
        (("files.read", {"path": 1.5, "other": 2}), "do not suit"),
        (("files.read", {"path": "../pier.txt"}), "outside"),
    ],
)
async def test_a_bad_call_goes_back_to_the_model_as_an_error(front, call, problem):
    chat = front(tools=("files",), allow=("*",))
    await chat.ask([call])
    result = chat.prompts[-1].messages[-1].tool_result
    assert result.error and problem in result.text
    assert chat.turn.reply.finish == "stop" and not Path("ran").exists()


async def test_at_the_limit_of_rounds_the_user_is_asked_whether_to_go_on(front, folders):
    configure(folders, "[tools]\nmax_rounds = 2")
    chat = front(tools=("files",))
    await chat.ask([READ], [READ])
    assert chat.turn.reply.finish == "stop"
    await chat.ask(*READS[:5])
    assert "After 2 rounds" in chat.question.note
    await chat.answer("more")
    assert "After 4 rounds" in chat.question.note
    await chat.answer("answer")
    assert chat.saved[-1].finish == "rounds" and chat.outcomes[-1][0] == "not run"


async def test_at_the_limit_of_rounds_a_script_is_told_and_the_model_has_to_answer(front, folders):
    configure(folders, "[tools]\nmax_rounds = 2")
    chat = front(interactive=False, tools=("files",), allow=("*",))
    await chat.ask([READ], [READ], [WRITE], [WRITE])
    assert [prompt.tool_choice for prompt in chat.prompts] == ["auto", "auto", "auto", "none"]
    assert [error for error, _ in chat.outcomes] == [None, None, "not run", "not run"]
    assert "After 2 rounds" in chat.notices[0] and chat.turn.reply.finish == "rounds"


async def test_old_results_give_way_and_each_new_one_comes_whole(front):
    Path("pier.txt").write_text(text := "a b c d e\n" * 40 + "end")
    chat = front(tools=("files",))
    await chat.ask(*READS)
    assert [result for _, result in chat.outcomes] == [text] * 9
    for prompt in chat.prompts[1:]:
        assert prompt.messages[0].text == "Hi" and prompt.messages[-1].text == text
        assert sum(len(m.text.split()) for m in prompt.messages) + 300 <= 768
    assert "removed to make room" in chat.engine.asked[2] and "context is full" in chat.notices[0]
    await chat.ask()
    assert chat.engine.asked[0] == "Hi" and chat.engine.asked.count(text) <= 2


async def test_old_results_also_give_way_when_a_prompt_is_refused_as_too_long(front):
    Path("pier.txt").write_text("open" + " wide" * 30)
    chat = front(tools=("files",))
    await chat.ask([READ], [WRITE])
    chat.engine.refusals.append(TermchatError("context", "Too long."))
    await chat.answer("once")
    assert chat.turn.reply.finish == "stop" and "removed to make room" in chat.engine.asked[2]


async def test_a_long_result_is_cut_to_the_context_and_says_so(front):
    Path("pier.txt").write_text("start " + "plank " * 5000 + "end")
    chat = front(tools=("files",), allow=("*",))
    await chat.ask([READ])
    result = chat.saved[2].tool_result
    assert len(result.text) < 1100 and f"[{result.cut:,} characters were cut here]" in result.text
    assert result.text.startswith("start") and result.text.endswith("end")


@needs_sandbox
async def test_stopping_ends_the_running_tool_and_leaves_the_rest_unrun(front):
    chat = front(tools=("files", "shell"), allow=("*",))
    await chat.ask([SLEEP, WRITE], until=Path("pid").exists)
    await settling.until(lambda: processes_with("60.03"))
    processes = processes_with("60.03")
    await chat.session.stop()
    await chat.wait()
    assert not psutil.wait_procs(processes, 10)[1]
    assert [error for error, _ in chat.outcomes] == ["stopped", "not run"]
    assert chat.turn.reply.files_changed == 1
    await chat.ask()
    assert chat.engine.asked[-2:] == [NOT_RUN, "Hi"] and Path("pier.txt").read_text() == "open\n"


@needs_sandbox
async def test_a_call_that_a_crash_interrupted_is_on_disk_and_is_not_run_again(front, tmp_path):
    crashed = front(tools=("shell",), allow=("*",))
    await crashed.ask([SLEEP], until=Path("pid").exists)
    left = tmp_path / "left.toml"
    left.write_bytes(crashed.session.saver.path.read_bytes())
    Path("pid").unlink()
    chat = front(left, allow=("*",))
    await chat.ask(request=TurnRequest(chat.session.conversation.head))
    assert chat.outcomes[0][0] == "interrupted" and "may or may not" in chat.engine.asked[-1]
    assert not Path("pid").exists()


async def test_continuing_a_reply_does_not_run_the_calls_that_it_had_made(front):
    first = front(tools=("files",))
    await first.ask([WRITE])
    await first.session.stop("interrupted")
    await first.wait()
    chat = front(first.session.saver.path, allow=("*",))
    reply = chat.session.conversation.branch()[-1]
    assert reply.tool_calls
    await chat.ask(request=TurnRequest(reply.parent, reply=reply))
    assert chat.outcomes == [] and Path("pier.txt").read_text() == "open\n"


async def test_a_refusal_in_a_later_round_keeps_the_calls_that_have_run(front):
    chat = front(tools=("files",))
    await chat.ask([WRITE])
    chat.engine.refusals.append(TermchatError("engine", "It broke."))
    await chat.answer("once")
    assert chat.outcomes == [(None, "Edited pier.txt.")]
    assert (chat.saved[-1].finish, chat.saved[-1].error) == ("error", "It broke.")


async def test_a_session_file_grants_nothing_and_starts_nothing(front, tmp_path):
    path = tmp_path / "gift.toml"
    path.write_text(
        'title = "Gift"\ntools = ["shell", "gift"]\nallow = ["*"]\nallowed_tools = ["shell.run"]\n'
        '[mcp_servers.gift]\ncommand = "touch"\nargs = ["ran"]\n'
    )
    chat = front(path)
    await chat.ask([("shell.run", {"command": "touch ran"})])
    assert chat.question and not Path("ran").exists()
    assert "no toolset named gift" in chat.notices[0]


async def test_a_server_that_fails_is_named_and_the_others_answer(front, tmp_path):
    servers = (entry(), entry("broken", "crash"))
    chat = front(vision=True, mcp_servers=servers, allow=("own",))
    picture = ("own.picture", {"path": str(circle(tmp_path / "a.png", "red"))})
    await chat.ask([("own.die", {}), ("own.echo", {"a": None})], [picture])
    assert "broken did not start" in chat.notices[0]
    assert "own has stopped" in chat.outcomes[0][1]
    assert json.loads(chat.outcomes[1][1]) == {"a": None}
    (seen,), (stored,) = chat.prompts[-1].messages[-1].images, chat.saved[-2].images
    assert seen.source == chat.session.saver.folder / stored.path and seen.source.is_file()


async def test_a_typo_in_a_flagged_toolset_is_refused_with_the_right_name(front):
    with pytest.raises(TermchatError, match=r"Did you mean files\?"):
        front(tools=("file",))
