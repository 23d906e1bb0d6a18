"""A runtime over an engine that the test plays."""

from pathlib import Path

from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.runtime.models.resolver import ResolvedModel
from termchat.runtime.runtime import Runtime
from termchat.runtime.turn.turn import Turn
from termchat.runtime.workspace import Flags, Workspace
from tests.support.serving import Puppet
from tests.support.settling import settle


class Rig:
    def __init__(self, **options):
        self.engine, self.options = Puppet(), LoadOptions(**options)
        self.runtime = Runtime(Workspace(Flags()), self.engine.start)

    def model(self, name="a", mmproj=None):
        spec = LocalModel(name, Path(f"{name}.gguf"), mmproj, self.options)
        return self.runtime.model(ResolvedModel(spec))

    def turn(self, *messages, model=None, **details):
        """A turn that has not been started, and the list of its events."""
        prompt = Prompt(messages or (Message.of("user", "Hi"),), **details)
        turn, heard = Turn(model or self.model(), prompt, Sampling()), []
        turn.observers.append(heard.append)
        return turn, heard

    async def settle(self):
        await settle(self.runtime)

    async def load(self, **details):
        """Answer the load that the runtime asks for next."""
        await self.settle()
        command = self.engine.load(**details)
        await self.settle()
        return command

    async def post(self, *events):
        for event in events:
            self.engine.post(event)
        await self.settle()
