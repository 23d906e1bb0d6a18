"""The actions on one message."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from termchat.core.calls import as_one_reply, first_round, last_rounds
from termchat.core.message import Message
from termchat.core.text import counted, one_line
from termchat.ui.actions import Action
from termchat.ui.handlers.aimed import AimedHandlers
from termchat.ui.markdown.blocks import CodeBlock, code_blocks
from termchat.ui.state.inspection import Inspection


class MessageHandlers(AimedHandlers):
    def copy(self) -> None:
        self.copy_text(self._whole(self._target("copy", _is_reply)).text, "the message")

    def copy_code(self) -> None:
        self._choose_code("Copy", self.copy_block)

    def save_code(self, typed: str = "") -> None:
        self._choose_code("Save", lambda block: self.save_block(block, typed))

    def copy_block(self, block: CodeBlock) -> None:
        self.copy_text(block.code, "the code")

    def save_block(self, block: CodeBlock, typed: str = "") -> None:
        from termchat.ui.dialogs.prompts import ConfirmDialog
        from termchat.ui.state.code_files import code_path, save_code, suggested_name

        def save(path: Path, *, replace: bool = False) -> None:
            self.state.on_disk(
                partial(save_code, block, path, replace=replace), partial(tell, path)
            )

        def tell(path: Path, saved: bool) -> None:
            if saved:
                self.screen.notify(f"Saved the code to {path}.")
            else:
                dialog = ConfirmDialog("Replace the file?", f"{path} exists already.", "replace it")
                self.ask(dialog, lambda _: save(path, replace=True))

        name, note = suggested_name(block), f"In {Path.cwd()}"
        self.ask_text(typed, lambda text: save(code_path(text)), "Save the code as", name, note)

    def source(self) -> None:
        self.screen.transcript.toggle_source(self._target("show", _is_reply).id)

    def edit(self) -> None:
        self.chat.edit(self._target("edit", lambda message: message.role == "user"))
        self.screen.set_focus(self.screen.composer)

    def retry(self) -> None:
        self.chat.retry(self._target("retry"))
        self.screen.transcript.follow()

    def resume(self) -> None:
        self.chat.resume(self._target("continue"))
        self.screen.transcript.follow()

    def inspect(self) -> None:
        from termchat.ui.dialogs.inspector import Inspector

        def show(inspection: Inspection) -> None:
            def fork(chosen: tuple[int, int]) -> None:
                self.chat.fork(inspection, *chosen)
                self.screen.transcript.follow()

            self.ask(Inspector(inspection), fork)

        self.chat.inspect(self._target("inspect", _is_reply), show)

    def previous_branch(self) -> None:
        self._switch(-1)

    def next_branch(self) -> None:
        self._switch(1)

    def thinking(self) -> None:
        message = self._target("unfold", lambda message: bool(message.folded or message.tool_calls))
        self.screen.transcript.toggle_thinking(message.id)
        own = [message] if message.folded or message.tool_calls else []
        for each in own or last_rounds(self.chat.conversation.branch(message.id)):
            self.screen.transcript.toggle_calls(each)

    def view(self) -> None:
        from termchat.ui.dialogs.prompts import Menu

        message = self._target("view", lambda m: bool(m.attachments))
        files = list(filter(None, map(self.chat.saver.locate, message.attachments)))
        if not files:
            self.screen.notify("That message has no image or document to show.")
        elif len(files) == 1:
            self.preview(files[0])
        else:
            entries = [(file.name, file.kind) for file in files]
            self.ask(Menu("View", entries), lambda index: self.preview(files[index]))

    def delete(self) -> None:
        count = self.chat.delete(self._target("delete").id)
        on_message = self.screen.focused is self.screen.transcript
        undo = self.screen.keymap.label(Action.UNDO) if on_message else "/undo"
        if count:  # a message that was still waiting for the model has gone back to the composer
            self.screen.notify(f"Deleted {counted(count, 'message')}. To undo: {undo}")

    def undo(self) -> None:
        if not self.chat.undo_delete():
            self.screen.notify("There is no deletion to undo.")

    def _choose_code(self, verb: str, then: Callable[[CodeBlock], None]) -> None:
        from termchat.ui.dialogs.prompts import Menu

        blocks = code_blocks(self._whole(self._target(f"{verb.lower()} from", _is_reply)).text)
        if not blocks:
            self.screen.notify("That message has no code block.")
        elif len(blocks) == 1:
            then(blocks[0])
        else:
            entries = [(one_line(block.code), one_line(block.language, 20)) for block in blocks]
            self.ask(Menu(f"{verb} a code block", entries), lambda index: then(blocks[index]))

    def _whole(self, message: Message) -> Message:
        """With the words that a reply wrote before its calls."""
        rounds = last_rounds(self.chat.conversation.branch(message.id))
        return as_one_reply(rounds) if _is_reply(message) else message

    def _switch(self, step: int) -> None:
        forks = self.chat.siblings()
        message = self._target("switch", lambda message: message.id in forks)
        if message.id not in forks:
            message = first_round(self.chat.conversation.branch(message.id))
        if message.id in forks:
            self.chat.switch(message.id, step)


def _is_reply(message: Message) -> bool:
    return message.role == "assistant"
