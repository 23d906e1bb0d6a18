"""Drives the real inference thread."""

import itertools
import queue
import threading
from dataclasses import dataclass, field

from termchat.core import protocol as p
from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.engine.thread import EngineThread
from termchat.system.cache import Cache

_ENDINGS = (p.ModelLoaded, p.ModelUnloaded, p.ReplyFinished, p.ReplyScored, p.PromptRendered)


def chat(*texts, **details):
    """A prompt of alternating turns, the user's first. A text may be a ready-made turn."""
    roles = itertools.cycle(("user", "assistant"))
    pairs = zip(roles, texts, strict=False)
    return Prompt(
        tuple(t if isinstance(t, Message) else Message.of(role, t) for role, t in pairs), **details
    )


@dataclass
class Outcome:
    events: list = field(default_factory=list)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def end(self):
        return self.events[-1]

    @property
    def usage(self):
        return self.end.usage

    @property
    def text(self):
        return "".join(event.text for event in self.of(p.TokenGenerated))

    @property
    def thinking(self):
        return "".join(event.thinking for event in self.of(p.TokenGenerated))

    @property
    def probabilities(self):
        return [event.probability for event in self.of(p.TokenGenerated) if event.probability]


class Driver:
    def __init__(self, cache=None):
        self._events = queue.SimpleQueue()
        self._ids = itertools.count(1)
        self._watch = None
        self.engine = EngineThread(self._listen, cache or Cache(None))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.close()

    def run(self, make, watch=None, until=_ENDINGS):
        """`watch` sees each event on the engine's thread, so what it submits acts at that point."""
        command, outcome = make(next(self._ids)), Outcome()
        self._watch = watch
        self.engine.submit(command)
        while not (outcome.events and isinstance(outcome.end, until)):
            event = self._events.get(timeout=280)
            if event.id == command.id:
                if isinstance(event, p.RequestFailed):
                    raise event.error
                outcome.events.append(event)
        return outcome

    def load(self, path, mmproj=None, watch=None, **options):
        self.model = model = LocalModel(path.stem, path, mmproj, LoadOptions(**options))
        return self.run(lambda id_: p.Load(id_, model), watch)

    def unload(self, watch=None):
        return self.run(lambda id_: p.Unload(id_, self.model), watch)

    def generate(self, prompt, *, watch=None, replay=False, reuse=True, **sampling):
        prompt = chat(prompt) if isinstance(prompt, str) else prompt
        settings = Sampling(**sampling)
        return self.run(
            lambda id_: p.Generate(id_, self.model, prompt, settings, replay, reuse), watch
        )

    def together(self, *requests, watch=None):
        """Submit requests at once: each a prompt, or a prompt with its sampling and its `model`."""
        commands = [self.command(*([r] if isinstance(r, str | Prompt) else r)) for r in requests]
        self._watch = lambda event: (gate.wait(), watch and watch(event))
        gate = threading.Event()  # holds the engine at its first event, until all are submitted
        for command in commands:
            self.engine.submit(command)
        gate.set()
        return self.collect(command.id for command in commands)

    def command(self, prompt, settings=None, model=None):
        prompt = chat(prompt) if isinstance(prompt, str) else prompt
        sampling = Sampling(**({"max_tokens": 20} | (settings or {})))
        return p.Generate(next(self._ids), model or self.model, prompt, sampling)

    def collect(self, ids):
        """The outcome of each request. `order` keeps the events of all, as they came."""
        outcomes, self.order = {id_: Outcome() for id_ in ids}, []
        running = set(outcomes)
        while running:
            self.order.append(event := self._events.get(timeout=280))
            if event.id in running:
                outcomes[event.id].events.append(event)
                if isinstance(event, p.ReplyFinished | p.RequestFailed):
                    running.remove(event.id)
        return list(outcomes.values())

    def prepare(self, prompt):
        """For a prompt of which some part is not computed yet. Waits until it is."""
        self.run(lambda id_: p.Prepare(id_, self.model, prompt), until=p.PromptProgressed)
        while (event := self._events.get(timeout=280)).fraction < 1:
            assert isinstance(event, p.PromptProgressed)

    def render(self, prompt, **sampling):
        settings = Sampling(**sampling)
        return self.run(lambda id_: p.Render(id_, self.model, prompt, settings)).end.text

    def after(self, count, kind, make):
        """A `watch` that submits `make(id)` on the `count`th event of a kind."""
        seen = itertools.count(1)

        def watch(event):
            if isinstance(event, kind) and next(seen) == count:
                self.engine.submit(make(event.id))

        return watch

    def _listen(self, event):
        if self._watch:
            self._watch(event)
        self._events.put(event)
