"""The actions on one message."""

from collections.abc import Callable

from termchat.chat.inspection import Inspection
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, Message
from termchat.core.text import counted, one_line
from termchat.ui.handlers.base import Handlers


class Messages(Handlers):
    def do_copy(self) -> None:
        self.copy(self._target("copy", _is_reply).text, "the message")

    def do_copy_code(self) -> None:
        from termchat.ui.dialogs.prompts import Menu
        from termchat.ui.markdown.blocks import code_blocks

        blocks = code_blocks(self._target("copy from", _is_reply).text)
        if not blocks:
            self.screen.notify("That message has no code block.")
        elif len(blocks) == 1:
            self.copy(blocks[0][1], "the code")
        else:
            entries = [(one_line(code), one_line(language, 20)) for language, code in blocks]
            self.ask(
                Menu("Copy a code block", entries), lambda i: self.copy(blocks[i][1], "the code")
            )

    def do_edit(self) -> None:
        self.dialogue.edit(self._target("edit", lambda message: message.role == "user"))
        self.screen.set_focus(self.screen.composer)

    def do_retry(self) -> None:
        self.dialogue.retry(self._target("retry"))
        self.screen.transcript.follow()

    def do_continue(self) -> None:
        self.dialogue.resume(self._target("continue"))
        self.screen.transcript.follow()

    def do_inspect(self) -> None:
        from termchat.ui.dialogs.inspector import Inspector

        def show(inspection: Inspection) -> None:
            def fork(chosen: tuple[int, int]) -> None:
                self.dialogue.fork(inspection, *chosen)
                self.screen.transcript.follow()

            self.ask(Inspector(inspection), fork)

        self.dialogue.inspect(self._target("inspect", _is_reply), show)

    def do_previous_branch(self) -> None:
        self._switch(-1)

    def do_next_branch(self) -> None:
        self._switch(1)

    def do_thinking(self) -> None:
        message = self._target("unfold", lambda message: bool(message.thinking))
        self.screen.transcript.toggle_thinking(message.id)

    def do_view(self) -> None:
        from termchat.ui.dialogs.prompts import Menu

        message = self._target("view", lambda m: any(a.kind == "image" for a in m.attachments))
        located = map(self.dialogue.session.locate, message.attachments)
        images = [file for file in located if file and file.kind == "image"]
        if not images:
            self.screen.notify("That message has no image to show.")
        elif len(images) == 1:
            self.preview(images[0])
        else:
            entries = [(image.name, "") for image in images]
            self.ask(Menu("View an image", entries), lambda index: self.preview(images[index]))

    def do_delete(self) -> None:
        count = self.dialogue.delete(self._target("delete").id)
        on_message = self.screen.focused is self.screen.transcript
        undo = self.screen.keymap.label("undo") if on_message else "/undo"
        if count:  # a message that was still waiting for the model has gone back to the composer
            self.screen.notify(f"Deleted {counted(count, 'message')}. To undo: {undo}")

    def do_undo(self) -> None:
        if not self.dialogue.undo_delete():
            self.screen.notify("There is no deletion to undo.")

    def preview(self, file: Attachment) -> None:
        from termchat.ui.dialogs.preview import Preview

        self.screen.app.push_screen(Preview(self.screen.app, file))

    def _switch(self, step: int) -> None:
        forks = self.dialogue.branches()
        message = self._target("switch", lambda message: message.id in forks)
        if message.id in forks:
            self.dialogue.switch(message.id, step)

    def _target(self, verb: str, suits: Callable[[Message], bool] = lambda _: True) -> Message:
        """The message under the cursor, or else the last one that suits."""
        transcript = self.screen.transcript
        message = transcript.cursor if self.screen.focused is transcript else None
        message = message or next(
            filter(suits, reversed(self.dialogue.conversation.branch())), None
        )
        if message is None:
            raise TermchatError("session", f"There is nothing to {verb} here.")
        return self.dialogue.conversation.messages.get(message.id, message)


def _is_reply(message: Message) -> bool:
    return message.role == "assistant"
