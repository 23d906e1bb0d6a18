"""An exception that nobody foresaw is reported, and costs no text."""

import json

from termchat.runtime.documents import session_documents
from termchat.runtime.events import Failed, Noticed, SaveFailed
from termchat.store.sessions.drafts import DraftFile
from termchat.store.sessions.file import SessionFile
from termchat.store.state import StateFile
from tests.ui.state.rig import after_a_crash


async def test_a_conversation_is_kept_and_saved_later(rig, fault):
    with fault(SessionFile, "write"):
        await rig.send("One", "A")
        await rig.send("Two", "B")
        await rig.tick()
        (failure,) = rig.told(SaveFailed)
        assert "Gremlins" in failure.error.message and rig.state.status.unsaved == "conversation"
        rescued = SessionFile(rig.chat.saver.problem.rescue).read()
        assert [message.text for message in rescued.branch()] == rig.texts
    await rig.tick()
    assert rig.saved_texts() == ["One", "A", "Two", "B"] and not rig.state.status.unsaved
    assert "saved again" in rig.told(Noticed)[-1].message


async def test_a_draft_is_kept_and_saved_later(rig, fault):
    rig.composer.type("Precious")
    with fault(DraftFile, "write"):
        await rig.tick()
        await rig.tick()
        (failure,) = rig.told(Failed)
        assert "Gremlins" in failure.error.message and rig.state.status.unsaved == "draft"
    await rig.tick()
    assert rig.draft == (await after_a_crash()).draft == "Precious"
    assert not rig.state.status.unsaved


async def test_the_prompt_history_is_kept_and_saved_with_the_next_change(rig, fault):
    state = rig.state.workspace.state
    with fault(StateFile, "_write"):
        await rig.send("One", "A")
    assert "Gremlins" in rig.told(Failed)[0].error.message
    assert state.read().prompts == ["One"] and rig.saved_texts() == ["One", "A"]
    await rig.send("Two")
    assert json.loads(state.path.read_text())["prompts"] == ["One", "Two"]


async def test_a_file_can_be_attached_again(rig, fault, tmp_path):
    (path := tmp_path / "notes.txt").write_text("Notes")
    rig.composer.type("Precious")
    with fault(session_documents, "attach"):
        await rig.attach(path)
    (failure,) = rig.told(Failed)
    assert "Gremlins" in failure.error.message and not rig.state.status.busy
    await rig.attach(path)
    saved = (await after_a_crash()).composer.draft
    assert (saved.text, [file.name for file in saved.attachments]) == ("Precious", ["notes.txt"])
