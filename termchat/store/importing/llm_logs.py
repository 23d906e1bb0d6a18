"""Reads the `logs.db` of llm.

Its older versions log a row for each exchange, and its newer ones a tree of messages. A database
that has seen both holds both, even within one conversation.
"""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

from termchat.core.errors import TermchatError
from termchat.core.message import Usage
from termchat.media.files import read_file
from termchat.store.importing.database import Database, Row, json_in, text_in
from termchat.store.importing.foreign import (
    ForeignChat,
    ForeignFile,
    ForeignMessage,
    Loss,
    foreign_date,
)
from termchat.store.toml_file import MAX_SESSION_BYTES

_CALL = ("id", "model", "options_json", "input_tokens", "output_tokens", "datetime_utc")


def is_llm(database: Database) -> bool:
    return "conversation_id" in database.columns("responses") or bool(database.columns("turns"))


class LlmLogs:
    """The tables of llm's database, joined into conversations."""

    def __init__(self, database: Database) -> None:
        self._database, grouped = database, database.grouped
        exchange = ("prompt", "system", "response", "reasoning", *_CALL)
        self._responses = grouped("responses", "conversation_id", *exchange)
        self._attached = grouped("prompt_attachments", "response_id", "attachment_id")
        self._prompt_fragments = grouped("prompt_fragments", "response_id", "fragment_id")
        self._system_fragments = grouped("system_fragments", "response_id", "fragment_id")
        self._calls = grouped("tool_calls", "response_id", "name")
        self._threads = grouped("threads", "id", "tip_message_hash", "datetime_utc")
        self._turns = grouped("turns", "thread_id", "tip_message_hash", *_CALL)
        self._messages = grouped("messages", "hash", "parent_hash", "role")
        self._parts = grouped("parts", "message_hash", "type", "tool_name", "text", "payload")
        self._fragments = grouped("fragments", "id", "content", "source")
        self._attachments = grouped("attachments", "id", "path", "url")

    def chats(self) -> Iterator[ForeignChat]:
        """Yield the chats without titles, since llm's are only the start of the prompt."""
        for response in self._responses.pop(None, ()):  # from before it had conversations
            self._responses[response["id"]].append(response)
        for key in dict.fromkeys([*self._responses, *self._threads]):
            chat = ForeignChat("llm", text_in(key), "")
            turns = self._turns.get(key, [])
            logged_twice = {turn["id"] for turn in turns}
            for response in self._responses.get(key, ()):
                if response["id"] not in logged_twice:
                    self._add_exchange(chat, response)
            self._add_turns(chat, turns + self._threads.get(key, []))
            calls = self._responses.get(key, []) + turns
            chat.keep_options(json_in(calls[-1]["options_json"], dict) if calls else {})
            chat.created = chat.messages[0].created if chat.messages else None
            yield chat

    def _add_exchange(self, chat: ForeignChat, row: Row) -> None:
        key = text_in(row["id"])
        question = ForeignMessage(f"{key} prompt", chat.head, "user", text_in(row["prompt"]))
        question.files = [
            *(self._fragment(f["fragment_id"]) for f in self._prompt_fragments.get(key, ())),
            *(self._attachment(a["attachment_id"]) for a in self._attached.get(key, ())),
        ]
        fragments = [self._text_of(f["fragment_id"]) for f in self._system_fragments.get(key, ())]
        _set_system(chat, "\n\n".join([*fragments, text_in(row["system"])]))
        reply = ForeignMessage(key, question.key, text=text_in(row["response"]))
        reply.thinking = text_in(row["reasoning"])
        reply.losses = [Loss("tool call", text_in(c["name"])) for c in self._calls.get(key, ())]
        _add_call(chat, [question, reply], row)

    def _add_turns(self, chat: ForeignChat, turns: list[Row]) -> None:
        """Add the messages between each turn's tip and those that are known already."""
        known: dict[object, str | None] = {}
        earlier, continues = chat.head, bool(chat.messages)
        for turn in turns:
            rows, key = list[Row](), turn["tip_message_hash"]
            while key not in known and key in self._messages:
                rows.append(row := self._messages[key][0])
                known[key], key = text_in(key), row["parent_hash"]
            rows.reverse()
            if continues:  # the tree starts with a copy of the exchanges that were added above
                copied = _up_to_last_question(rows)
                known |= {row["hash"]: earlier for row in rows[:copied]}
                rows, continues = rows[copied:], False
            steps = [
                self._step(chat, row, known.get(row["parent_hash"]) or earlier) for row in rows
            ]
            _add_call(chat, steps, turn)
            chat.head = known.get(turn["tip_message_hash"], chat.head)

    def _step(self, chat: ForeignChat, row: Row, parent: str | None) -> ForeignMessage:
        step = ForeignMessage(text_in(row["hash"]), parent)
        for part in self._parts.get(row["hash"], ()):
            payload = json_in(part["payload"], dict)
            match part["type"], payload:
                case "text" | "reasoning", {"text_ref": list(pieces)}:
                    self._add_pieces(step, pieces, as_files=row["role"] == "user")
                case "text", _:
                    step.text += text_in(part["text"])
                case "reasoning", _:
                    step.thinking += text_in(part["text"])
                case "attachment", {"attachment": {"id": str(key)}}:
                    step.files.append(self._attachment(key))
                case "tool_call", _:
                    step.losses.append(Loss("tool call", text_in(part["tool_name"])))
                case kind, _ if kind != "tool_result":
                    step.losses.append(Loss("other part", text_in(kind)))
        if row["role"] == "system":
            _set_system(chat, step.text)
            step.text = ""
        step.role = "user" if row["role"] == "user" else "assistant"
        return step

    def _add_pieces(self, step: ForeignMessage, pieces: list[object], *, as_files: bool) -> None:
        for piece in pieces:
            match piece:
                case {"literal": str(text)}:
                    step.text += text if step.text else text.removeprefix("\n")
                case {"fragment": int(key)} if as_files:
                    step.files.append(self._fragment(key))
                case {"fragment": int(key)} if len(step.text) < MAX_SESSION_BYTES:
                    step.text += self._text_of(key)

    def _text_of(self, fragment: object) -> str:
        return "".join(text_in(row["content"]) for row in self._fragments.get(fragment, ())[:1])

    def _fragment(self, key: object) -> ForeignFile:
        if not (rows := self._fragments.get(key)):
            return ForeignFile("a fragment", None)
        name = PureWindowsPath(text_in(rows[0]["source"])).name or "fragment.txt"
        return ForeignFile(name, lambda: self._text_of(key).encode())

    def _attachment(self, key: object) -> ForeignFile:
        if not (rows := self._attachments.get(key)):
            return ForeignFile("an attachment", None)
        if url := text_in(rows[0]["url"]):
            return ForeignFile(url, None, "only its address was logged")
        name = PureWindowsPath(text_in(rows[0]["path"])).name or "attachment"
        return ForeignFile(name, partial(self._content, rows[0]))

    def _content(self, row: Row) -> bytes:
        if isinstance(data := self._database.value("attachments", "content", row["rowid"]), bytes):
            return data
        # llm keeps a file's path, and its hash as the id. Without a match, a database that came
        # from somebody else could draw in any file of this machine.
        path = Path(text_in(row["path"]))
        if path.anchor[:2] not in ("\\\\", "//"):  # a network share
            data = read_file(path)
            if hashlib.sha256(data).hexdigest() == row["id"]:
                return data
        raise TermchatError("attachment", f"{path} is no longer the file that was sent")


def _up_to_last_question(rows: list[Row]) -> int:
    return max((index for index, row in enumerate(rows) if row["role"] == "user"), default=0)


def _set_system(chat: ForeignChat, text: str) -> None:
    if (text := text.strip()) and text != chat.system:
        if chat.system:
            chat.losses.append(Loss("other part", "an earlier system prompt"))
        chat.system = text


def _add_call(chat: ForeignChat, steps: list[ForeignMessage], call: Row) -> None:
    """Add the steps of one call to a model, the last of which is its reply."""
    for step in steps:
        step.created = foreign_date(call["datetime_utc"])
        step.model = text_in(call.get("model")) if step.role == "assistant" else ""
        chat.messages.append(step)
        chat.head = step.key
    counts = call.get("input_tokens"), call.get("output_tokens")
    if steps and all(type(count) is int and count >= 0 for count in counts):
        steps[-1].usage = Usage(call["input_tokens"], 0, call["output_tokens"])
