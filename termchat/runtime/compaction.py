"""Has the model summarise a branch's older turns, for it to read in their place."""

from collections.abc import Sequence

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.passages import Passage
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.retrieval.cutting import cut
from termchat.retrieval.parts import DocumentSlice, gather
from termchat.runtime.history import summarised
from termchat.runtime.model_task import ModelTask
from termchat.runtime.reading.notes import NoteSizes, NoteTaker
from termchat.runtime.reading.sizes import DocumentSizer

_KEPT_SHARE = 4
_MOST_KEPT = 2
_LONGEST_NOTE = 400
_SAMPLE = 8000
_SPEAKERS = {"user": "User", "assistant": "Assistant", "tool": "Tool"}
_KEEP = "Keep the facts, names, numbers, decisions and open questions. Write only the summary."
_SUMMARISE = f"Summarise the conversation above, so that it can be carried on without it. {_KEEP}"
_COMBINE = f"These are summaries of one conversation, in order. Combine them into one. {_KEEP}"


def older_turns(branch: Sequence[Message], context: int) -> int:
    """How many messages a new note would stand for. The last turn stays, or two short ones."""
    covered = summarised(branch)
    starts = [n for n, m in enumerate(branch) if m.role == "user" and n > covered]
    if not starts:
        since = "since the last summary" if covered else "yet"
        raise TermchatError("session", f"There are no older turns to summarise {since}.")
    for start in starts[-_MOST_KEPT:]:
        if sum(map(_rough_tokens, branch[start:])) <= context // _KEPT_SHARE:
            return start
    return starts[-1]


def summarise(task: ModelTask, messages: Sequence[Message], owner: str) -> str:
    """An earlier note stands in for the messages that it covers. Only a task may call this."""
    covered = summarised(messages)
    said = [("Summary of what came before", messages[covered - 1].summary)] if covered else []
    said += [(_SPEAKERS.get(m.role, m.role), _words(m)) for m in messages[covered:]]
    sizer = DocumentSizer(task, Prompt((Message(),)), Sampling())
    sizes = NoteSizes.of(task.info, sizer.context, longest_note=_LONGEST_NOTE)
    sample = "\n".join(text[:_SAMPLE] for _, text in said)[:_SAMPLE]
    size = sizes.part * len(sample.encode(errors="replace")) // sizer.texts([sample])[0] or 1
    pieces = (Passage(who, "", text[a:b]) for who, text in said for a, b in cut(text, size))
    taker = NoteTaker(task, sizes, owner)
    notes = taker.take(gather("", pieces, size), _SUMMARISE, "summarising")
    summaries = tuple(Passage("Summary", "", note.text) for each in notes for note in each.pieces)
    combined = taker.condense([DocumentSlice("", summaries)], _COMBINE, lambda left: len(left) <= 1)
    if not (note := "\n\n".join(each.text for each in combined).strip()):
        raise TermchatError("engine", f"{task.info.name} wrote no summary. Try another model.")
    return note


def _words(message: Message) -> str:
    files = "".join(f"[attached: {file.name}]\n" for file in message.attachments)
    calls = "".join(f"\n[called {call.name} with {call.arguments}]" for call in message.tool_calls)
    return files + message.text + calls


def _rough_tokens(message: Message) -> int:
    passages = (passage.text for reading in message.readings for passage in reading.passages)
    return sum(len(text.encode(errors="replace")) for text in (message.text, *passages)) // 4
