"""The actions on one message."""

from functools import partial

from termchat.core.calls import as_one_reply, last_rounds
from termchat.core.message import Message
from termchat.core.text import counted, one_line
from termchat.system.folders import current_folder
from termchat.ui.action_group import ActionGroup
from termchat.ui.commands.action import action
from termchat.ui.markdown.blocks import CodeBlock, code_blocks


class MessageActions(ActionGroup):
    @action("Copy a message", "c", "message", words="clipboard answer reply")
    async def copy(self) -> None:
        await self.copy_text(self._whole(self.target("copy", _is_reply)).text, "the message")

    @action("Copy a code block", "b", "message")
    async def copy_code(self, block: CodeBlock | None = None) -> None:
        if block := block or await self._choose_code("Copy"):
            await self.copy_text(block.code, "the code")

    @action("Save a code block to a file", "w", "message", argument="FILE")
    async def save_code(self, typed: str, block: CodeBlock | None = None) -> None:
        from termchat.ui.chat.state.code_files import code_path, save_code, suggested_name

        if not (block := block or await self._choose_code("Save")):
            return
        asking = ("Save the code as", suggested_name(block), f"In {current_folder()}")
        path, writes = code_path(typed or await self.ask_line(*asking)), self.state.runtime.writes
        if not await writes.submit(partial(save_code, block, path)):
            await self.confirm("Replace the file?", f"{path} exists already.", "replace it")
            await writes.submit(partial(save_code, block, path, replace=True))
        self.screen.notify(f"Saved the code to {path}.")

    @action("Show or hide a message's source", "s", "message", words="raw markdown")
    def source(self) -> None:
        self.screen.transcript.toggle_source(self.target("show", _is_reply).id)

    @action("Edit a message, as a new branch", "e", "message", words="rewrite correct")
    async def edit(self) -> None:
        await self.chat.edit(self.target("edit", lambda message: message.role == "user"))
        self.screen.set_focus(self.screen.composer)

    @action(
        "Retry a reply, as a new branch",
        "r",
        "message",
        aliases=("/regen", "/regenerate", "/again"),
        words="redo answer",
    )
    async def retry(self) -> None:
        message = self.target("retry")
        if self.chat.can_reply():
            conversation = self.chat.conversation
            above = len(conversation.branch(self.session.first_round(message).parent))
            await self._offer_revert(conversation.branch()[above:])
            await self.session.retry(message)
            self.screen.transcript.follow()

    @action("Continue a reply", "n", "message", words="more finish")
    async def continue_(self) -> None:
        await self.chat.resume(self.target("continue"))
        self.screen.transcript.follow()

    @action("Inspect a reply's tokens", "i", "message", words="probabilities logprobs cached")
    async def inspect(self) -> None:
        from termchat.ui.chat.inspector import Inspector

        reply = self.target("inspect", _is_reply)
        if inspection := await self.chat.inspect(reply):
            await self.chat.fork(inspection, *await self.ask(Inspector(inspection, reply.usage)))
            self.screen.transcript.follow()

    @action("Show the previous branch", "left", "message")
    async def previous_branch(self) -> None:
        await self._switch(-1)

    @action("Show the next branch", "right", "message")
    async def next_branch(self) -> None:
        await self._switch(1)

    @action("Unfold thinking, calls or a paste", "t", "message", words="reasoning expand")
    def thinking(self) -> None:
        message = self.target("unfold", lambda message: message.folded or message.tool_calls)
        self.screen.transcript.toggle_thinking(message.id)
        own = [message] if message.folded or message.tool_calls else []
        for each in own or last_rounds(self.chat.conversation.branch(message.id)):
            self.screen.transcript.toggle_calls(each)

    @action("Delete a message and what follows", "d,delete", "message", words="remove")
    async def delete(self) -> None:
        first = self.session.first_round(self.target("delete"))
        await self._offer_revert(self.chat.conversation.below(first.id))
        count = await self.session.delete(first.id)
        on_message = self.screen.focused is self.screen.transcript
        undo = self.screen.keymap.label("undo") if on_message else "/undo"
        if count:  # a message that was still waiting for the model has gone back to the composer
            self.screen.notify(f"Deleted {counted(count, 'message')}. To undo: {undo}")

    @action("Undo the last deletion", "u", "message")
    async def undo(self) -> None:
        if not await self.session.undo_delete():
            self.screen.notify("There is no deletion to undo.")

    @action("Keep a message in the model's view", "p", "message", words="remember memory")
    def pin_message(self) -> None:
        message = self.target("pin")
        self.session.pin(message.id, not message.pinned)
        if not message.pinned:
            self.screen.notify("Pinned. The model goes on seeing it, however long the chat gets.")

    async def _offer_revert(self, leaving: list[Message]) -> None:
        """Say that files stay changed when their replies go, and offer to revert them."""
        if not any(message.tool_calls for message in leaving):
            return
        from termchat.runtime.session.changes import ReplyChanges

        await self.session.stop()
        changes = await ReplyChanges.of(self.session, leaving)
        title = f"The changes to {counted(len(changes.files), 'file')} remain"
        choices = [("Keep them", ""), ("Revert them", one_line(", ".join(changes.files), 40))]
        if changes.files and await self.ask_choice(title, choices):
            await self.revert_changes(changes)

    async def _choose_code(self, verb: str) -> CodeBlock | None:
        blocks = code_blocks(self._whole(self.target(f"{verb.lower()} from", _is_reply)).text)
        if not blocks:
            self.screen.notify("That message has no code block.")
            return None
        entries = [(one_line(block.code), one_line(block.language, 20)) for block in blocks]
        return blocks[await self.ask_choice(f"{verb} a code block", entries) if blocks[1:] else 0]

    def _whole(self, message: Message) -> Message:
        """Join a reply with the words that it wrote before its calls."""
        rounds = last_rounds(self.chat.conversation.branch(message.id))
        return as_one_reply(rounds) if _is_reply(message) else message

    async def _switch(self, step: int) -> None:
        forks = self.chat.siblings()
        message = self.target("switch", lambda message: message.id in forks)
        if message.id not in forks:
            message = self.session.first_round(message)
        if message.id in forks:
            await self.session.switch(message.id, step)


def _is_reply(message: Message) -> bool:
    return message.role == "assistant"
