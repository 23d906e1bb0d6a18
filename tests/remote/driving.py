"""Drives a remote engine one command at a time, and writes the streams that it is fed."""

import itertools
import json
import queue
from dataclasses import dataclass

from termchat.core import protocol
from termchat.core.loading import Remote, RemoteModel
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.remote.engine import RemoteEngine
from tests.support.serving import PATIENCE_S, Answer

DONE = b"data: [DONE]\n\n"
_LAST = (
    protocol.ModelLoaded,
    protocol.ModelUnloaded,
    protocol.ReplyFinished,
    protocol.RequestFailed,
)


def event(content):
    return f"data: {json.dumps(content, ensure_ascii=False)}\n\n".encode()


def chunk(content="", finish=None, logprobs=None, **delta):
    choice = {"delta": {"content": content, **delta}, "finish_reason": finish, "logprobs": logprobs}
    return event({"choices": [choice]})


def saying(*texts):
    return Answer([*map(chunk, texts), chunk(finish="stop"), DONE])


def calling(*names):
    functions = ({"name": name, "arguments": "{}"} for name in names)
    calls = [{"index": index, "function": function} for index, function in enumerate(functions)]
    return Answer([chunk(tool_calls=calls), DONE])


@dataclass
class Outcome:
    events: list

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def last(self):
        return self.events[-1]

    @property
    def text(self):
        return "".join(token.text for token in self.of(protocol.TokenGenerated))

    @property
    def thinking(self):
        return "".join(token.thinking for token in self.of(protocol.TokenGenerated))

    @property
    def error(self):
        return self.last.error.message


class Driver:
    def __init__(self):
        self._events = queue.SimpleQueue()
        self._ids = itertools.count(1)
        self.engine = RemoteEngine(self._events.put)

    def do(self, make, on_event=lambda _: None):
        self.engine.submit(make(next(self._ids)))
        events = []
        while not (events and isinstance(events[-1], _LAST)):
            events.append(self._events.get(timeout=PATIENCE_S))
            on_event(events[-1])
        return Outcome(events)

    def load(self, url, model="", **options):
        self.model = spec = RemoteModel(Remote("box", url), model)
        return self.do(lambda id_: protocol.Load(id_, spec), **options)

    def ask(self, *turns, think=None, on_event=lambda _: None, **sampling):
        turns = tuple(Message.of("user", turn) if isinstance(turn, str) else turn for turn in turns)
        prompt = Prompt(turns, think=think)
        return self.do(
            lambda id_: protocol.Generate(id_, self.model, prompt, Sampling(**sampling)), on_event
        )

    def cancel_at(self, kind):
        def on_event(event):
            if isinstance(event, kind):
                self.engine.submit(protocol.Cancel(event.id))

        return on_event
