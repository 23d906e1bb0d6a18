"""A runtime over an engine that the test plays."""

from pathlib import Path

from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.runtime.model_resolver import ResolvedModel
from termchat.runtime.runtime import Runtime
from termchat.runtime.turn import Turn
from termchat.runtime.workspace import Flags, Workspace
from tests.support.serving import Puppet


class Rig:
    def __init__(self, **options):
        self.engine, self.options = Puppet(), LoadOptions(**options)
        self.runtime = Runtime(Workspace(Flags()), self._start, habits=False)

    def model(self, name="a", mmproj=None):
        spec = LocalModel(name, Path(f"{name}.gguf"), mmproj, self.options)
        return self.runtime.model(ResolvedModel(spec))

    def turn(self, *messages, model=None, **details):
        """A turn that has not been started, and the list of its events."""
        prompt = Prompt(messages or (Message.of("user", "Hi"),), **details)
        turn, heard = Turn(model or self.model(), prompt, Sampling()), []
        turn.observers.append(heard.append)
        return turn, heard

    def _start(self, listener):
        return self.engine.start(lambda event: (listener(event), self.runtime.pump.deliver()))
