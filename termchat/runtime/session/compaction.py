"""Has the model summarise a branch's older turns, for it to read in their place."""

from collections.abc import Sequence

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.passages import Passage
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.retrieval.cutting import cut
from termchat.retrieval.parts import DocumentSlice, gather
from termchat.runtime.documents.notes import NoteSizes, NoteWriter
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.events import OnProgress
from termchat.runtime.history import summarised
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.tasks import in_thread

_KEPT_SHARE = 4
_MOST_KEPT = 2
_LONGEST_NOTE = 400
_SAMPLE = 8000
_SPEAKERS = {"user": "User", "assistant": "Assistant", "tool": "Tool"}
_KEEP = "Keep the facts, names, numbers, decisions and open questions. Write only the summary."
_SUMMARISE = f"Summarise the conversation above, so that it can be carried on without it. {_KEEP}"
_COMBINE = f"These are summaries of one conversation, in order. Combine them into one. {_KEEP}"


def older_turns(branch: Sequence[Message], context: int) -> int:
    """Count the messages that a new summary would cover: all but the last turn or two."""
    covered = summarised(branch)
    starts = [n for n, m in enumerate(branch) if m.role == "user" and n > covered]
    if not starts:
        since = "since the last summary" if covered else "yet"
        raise TermchatError("session", f"There are no older turns to summarise {since}.")
    for start in starts[-_MOST_KEPT:]:
        if sum(map(_rough_tokens, branch[start:])) <= context // _KEPT_SHARE:
            return start
    return starts[-1]


async def summarise(
    model: ModelHandle, messages: Sequence[Message], owner: str, on_progress: OnProgress
) -> str:
    """Write a summary of `messages`. An earlier summary stands in for those that it covers."""
    covered = summarised(messages)
    texts = [("Summary of what came before", messages[covered - 1].summary)] if covered else []
    texts += [(_SPEAKERS.get(m.role, m.role), _words(m)) for m in messages[covered:]]
    sizer = await DocumentSizer.of(model, Prompt((Message(),)), Sampling())
    sizes = NoteSizes.of(sizer.info, sizer.context, longest_note=_LONGEST_NOTE)
    sample = "\n".join(text[:_SAMPLE] for _, text in texts)[:_SAMPLE]
    (tokens,) = await sizer.texts([sample])
    size = sizes.part * len(sample.encode(errors="replace")) // tokens or 1
    pieces = (Passage(who, "", text[a:b]) for who, text in texts for a, b in cut(text, size))
    parts = await in_thread(lambda: list(gather("", pieces, size)))
    writer = NoteWriter(sizer, sizes, owner, on_progress)
    notes = await writer.write(parts, _SUMMARISE, "summarising")
    summaries = tuple(Passage("Summary", "", note.text) for each in notes for note in each.pieces)
    combined = await writer.condense([DocumentSlice("", summaries)], _COMBINE, _is_single)
    if not (summary := "\n\n".join(each.text for each in combined).strip()):
        raise TermchatError("engine", f"{model.name} wrote no summary. Try another model.")
    return summary


async def _is_single(notes: list[Passage]) -> bool:
    return len(notes) <= 1


def _words(message: Message) -> str:
    files = "".join(f"[attached: {file.name}]\n" for file in message.attachments)
    calls = "".join(f"\n[called {call.name} with {call.arguments}]" for call in message.tool_calls)
    return files + message.text + calls


def _rough_tokens(message: Message) -> int:
    passages = (passage.text for reading in message.readings for passage in reading.passages)
    return sum(len(text.encode(errors="replace")) for text in (message.text, *passages)) // 4
