"""A turn whose model calls tools: approval, results, rounds, and what is saved on the way."""

import json
from pathlib import Path

import psutil
import pytest

from termchat.core import protocol as p
from termchat.core.calls import NOT_RUN, call_records
from termchat.core.errors import TermchatError
from termchat.core.loading import LocalModel
from termchat.core.message import Message
from termchat.runtime import events
from termchat.runtime.events import ApprovalAnswer, TurnRequest
from termchat.runtime.models.resolver import ResolvedModel
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.turn.turn import TurnState
from termchat.runtime.workspace import Flags, Workspace
from termchat.store.sessions.file import SessionFile
from tests.support import settling
from tests.support.mcp_server import entry
from tests.support.samples import circle
from tests.support.scripted import ScriptedEngine

READ = ("files.read", {"path": "pier.txt"})
WRITE = ("files.write", {"path": "pier.txt", "content": "shut\n"})
SLEEP = ("shell.run", {"command": "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 60"})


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
    await chat.ask([READ])
    assert chat.turn.state is TurnState.CALLING and chat.question.call.name == "files.read"
    await chat.answer("once")
    first, second = chat.prompts
    assert second.messages[:1] == first.messages and second.tools == first.tools != ()
    assert [m.text for m in second.messages] == ["Hi", "Let me look.", "open"]
    assert [(m.role, m.finish) for m in chat.saved[1:]] == [
        ("assistant", "stop"),
        ("tool", None),
        ("assistant", "stop"),
    ]
    grown = [event for event in chat.heard if isinstance(event, events.ReplyGrew)]
    assert "".join(t.text for e in grown for t in e.tokens) == "Let me look.\n\nIt is open."


async def test_a_denial_reaches_the_model_with_its_reason_and_changes_nothing(front):
    chat = front(tools=("files",))
    await chat.ask([WRITE, READ])
    assert chat.question.diff.splitlines()[-2:] == ["-open", "+shut"]
    denied = chat.question
    await chat.answer("deny", " It has to stay open. ")
    denied.respond(ApprovalAnswer("once"))
    assert chat.question.call.name == "files.read"
    await chat.answer("once")
    assert chat.engine.asked[-2:] == ["The user denied this call: It has to stay open.", "open"]


async def test_a_write_is_not_made_if_the_file_changed_after_its_diff_was_shown(front):
    chat = front(tools=("files",))
    await chat.ask([WRITE])
    Path("pier.txt").write_text("mended\n")
    await chat.answer("once")
    assert Path("pier.txt").read_text() == "mended\n" and chat.outcomes[0][0] == "failed"


async def test_always_holds_for_one_tool_after_a_restart_but_only_where_somebody_is_asked(front):
    first = front(tools=("files",))
    await first.ask([READ])
    await first.answer("always")
    second, script = front(tools=("files",)), front(interactive=False, tools=("files",))
    await second.ask([READ, WRITE])
    await script.ask([READ])
    assert second.question.call.name == "files.write" and script.outcomes[0][0] == "denied"
    await second.session.stop()
    second.session.tools.revoke(["files.read"])
    await second.ask([READ])
    assert second.question


async def test_a_script_runs_only_what_is_allowed(front):
    chat = front(interactive=False, tools=("files",), allow=("files.r*", "flies.*"))
    await chat.ask([WRITE, READ])
    assert [error for error, _ in chat.outcomes] == ["denied", None]
    assert chat.outcomes[1][1] == "open"
    assert "flies.* allows no tool" in chat.notices[0] and "--allow files.write" in chat.notices[1]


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


async def test_after_the_last_round_the_model_has_to_answer(front, folders):
    configure(folders, "[tools]\nmax_rounds = 2")
    chat = front(tools=("files",), allow=("*",))
    await chat.ask([READ], [READ], [WRITE])
    assert [prompt.tool_choice for prompt in chat.prompts] == ["auto", "auto", "none"]
    assert [error for error, _ in chat.outcomes] == [None, None, "not run"]
    assert "After 2 rounds" in chat.notices[0]


async def test_a_long_result_is_cut_to_the_context_and_says_so(front):
    Path("pier.txt").write_text("start " + "plank " * 5000 + "end")
    chat = front(tools=("files",), allow=("*",))
    await chat.ask([READ])
    result = chat.saved[2].tool_result
    assert len(result.text) < 1100 and f"[{result.cut:,} characters were cut here]" in result.text
    assert result.text.startswith("start") and result.text.endswith("end")


async def test_stopping_ends_the_running_tool_and_leaves_the_rest_unrun(front):
    chat = front(tools=("files", "shell"), allow=("*",))
    await chat.ask([SLEEP, WRITE], until=Path("pid").exists)
    process = psutil.Process(int(Path("pid").read_text()))
    await chat.session.stop()
    await chat.wait()
    assert not psutil.wait_procs([process], 10)[1]
    assert [error for error, _ in chat.outcomes] == ["stopped", "not run"]
    await chat.ask()
    assert chat.engine.asked[-2:] == [NOT_RUN, "Hi"] and Path("pier.txt").read_text() == "open\n"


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
    assert chat.outcomes == [(None, "Wrote 1 line to pier.txt.")]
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
