"""Finds and reverts what a conversation's replies have changed in its working folder."""

from collections.abc import Iterable
from dataclasses import dataclass

from termchat.core.message import Message
from termchat.runtime.session.session import Session
from termchat.runtime.tasks import in_thread
from termchat.store.changes.record import ChangeRecord, Reverted


@dataclass(frozen=True)
class ReplyChanges:
    """The changes of some turns, which are still to be seen in the folder."""

    session: Session
    records: list[ChangeRecord]
    """The latest first."""

    @classmethod
    async def of(cls, session: Session, messages: Iterable[Message]) -> "ReplyChanges":
        uids = {message.uid for message in messages if message.tool_calls}
        records = session.tools.changes.records() if uids else ()
        return cls(session, await in_thread(list, (r for r in records if r.reply in uids)))

    @property
    def files(self) -> list[str]:
        return sorted({name for record in self.records for name in record.files})

    async def diff(self) -> str:
        return await in_thread("\n\n".join, (record.diff() for record in reversed(self.records)))

    async def revert(self) -> Reverted:
        """Take the changes back, and correct the count under each reply that is still there."""
        session, outcome = self.session, Reverted()
        await session.require_idle()
        for record in self.records:
            reverted = await session.runtime.writes.submit(record.revert)
            outcome.restored |= reverted.restored
            outcome.left |= reverted.left
            outcome.kept |= reverted.kept
            record.recount(session.conversation)
        session.saver.commit()
        return outcome
