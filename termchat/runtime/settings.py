"""The settings behind the next reply, from all the places that can give them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from termchat.core.conversation import Conversation, Persona, now
from termchat.core.message import THINK_WORDS, Message
from termchat.core.parameters import Overrides, Value, layered
from termchat.core.sampling import Sampling
from termchat.core.thinking_dialects import thinks
from termchat.core.tools import FILES
from termchat.runtime.models.resolver import ResolvedModel
from termchat.runtime.workspace import Flags
from termchat.store.settings.config import Config
from termchat.tools.tool import Tool, belongs

_FOR_FILES: Overrides = {"temperature": 0.1}
"""At the usual temperature, Granite 350M finishes little more than half as many jobs."""
_THINK_VALUES = {word: value for value, word in THINK_WORDS.items()}


@dataclass
class Overlay:
    """Settings from flags or arguments. They join a new conversation, and cover a resumed one."""

    system: str | None = None
    think: bool | None = None
    sampling: dict[str, Value] = field(default_factory=dict)
    persona: Persona | None = None
    """What a new conversation starts from, beneath the rest."""
    tools: tuple[str, ...] | None = None
    """Toolsets, or single tools, in place of the conversation's."""
    servers: tuple[str, ...] = ()
    """The servers of `--mcp-config`, which are on as well."""
    functions: tuple[Tool, ...] = ()
    allow: tuple[str, ...] = ()
    folder: Path | None = None
    """The working folder, in place of the current one and of the conversation's."""

    @classmethod
    def of(cls, flags: Flags) -> Self:
        settings = (flags.system, flags.think, dict(flags.sampling), flags.persona)
        servers = tuple(server.name for server in flags.mcp_servers)
        return cls(*settings, flags.tools, servers, allow=flags.allow, folder=flags.folder)

    def tools_over(self, stored: tuple[str, ...]) -> tuple[str, ...]:
        """List what is on. A server of which single tools are named has only those on."""
        names = stored if self.tools is None else self.tools
        return (*names, *(s for s in self.servers if not any(belongs(n, s) for n in names)))

    def new_conversation(self) -> Conversation:
        persona = self.persona or Persona()
        return Conversation(
            created=now(),
            system=persona.system if self.system is None else self.system,
            think=persona.think if self.think is None else self.think,
            sampling=layered(persona.sampling, self.sampling),
            persona=persona.name,
            tools=self.tools_over(persona.tools),
        )

    def yield_to(self, persona: Persona) -> None:
        """Drop the flags that a persona, chosen later, also sets."""
        self.system = self.system if persona.system is None else None
        self.think = self.think if persona.think is None else None
        self.tools = None if persona.tools else self.tools
        self.sampling = {k: v for k, v in self.sampling.items() if k not in persona.sampling}


@dataclass
class SettingsResolver:
    """Precedence: overlay, conversation, the config (per model first), the GGUF, the default."""

    config: Config
    conversation: Conversation
    overlay: Overlay
    model: ResolvedModel | None = None

    @property
    def inherited(self) -> Overrides:
        """The sampling that applies where the user has changed nothing."""
        if not (model := self.model):
            return self.config.sampling
        on_files = any(belongs(name, FILES) for name in self.tools)
        # A model that thinks goes round in circles at a low temperature.
        steady = on_files and model.entry and not thinks(model.entry.header.template)
        return layered(_FOR_FILES if steady else {}, model.recommended, model.configured)

    @property
    def sampling(self) -> Sampling:
        return Sampling(**layered(self.inherited, self._own))

    @property
    def system(self) -> str:
        configured = self.model.system if self.model else self.config.system
        layers = (self.overlay.system, self.conversation.system)
        return next((text for text in layers if text is not None), configured)

    @property
    def think(self) -> bool | None:
        layers = (self.overlay.think, self.conversation.think, self.config.think)
        return next((value for value in layers if value is not None), None)

    @property
    def tools(self) -> tuple[str, ...]:
        return self.overlay.tools_over(self.conversation.tools)

    def differences(self) -> dict[str, str | Overrides | None]:
        """Return what a reply has to record, since the top of the session file does not say it."""
        top, sampling = self.conversation, layered(self.inherited, self._own)
        return {
            "system": None if self.system == (top.system or "") else self.system,
            "sampling": None if sampling == top.sampling else sampling,
            "think": None if self.think == top.think else THINK_WORDS[self.think],
        }

    def recorded_in(self, reply: Message) -> tuple[str, bool | None, Sampling]:
        """Return the system prompt, thinking and sampling that a reply was written with."""
        top = self.conversation
        system = (top.system or "") if reply.system is None else reply.system
        think = _THINK_VALUES[reply.think] if reply.think else top.think
        sampling = top.sampling if reply.sampling is None else reply.sampling
        return system, think, Sampling(**layered(sampling))

    def set_sampling(self, changes: Mapping[str, Value | None]) -> None:
        """A value of None goes back to what is inherited."""
        sampling = self.conversation.sampling
        self._pin("sampling", dict(sampling))
        for name, value in changes.items():
            self.overlay.sampling.pop(name, None)
            if value is None:
                sampling.pop(name, None)
            else:
                sampling[name] = value

    def set_system(self, text: str | None) -> None:
        """None goes back to what the config gives."""
        self._pin("system", self.conversation.system or "")
        self.conversation.system, self.overlay.system = text, None

    def set_think(self, think: bool | None) -> None:
        self._pin("think", THINK_WORDS[self.conversation.think])
        self.conversation.think, self.overlay.think = think, None

    def set_tools(self, names: tuple[str, ...]) -> None:
        self.conversation.tools, self.overlay.tools, self.overlay.servers = names, None, ()

    def adopt(self, persona: Persona) -> None:
        """Put a copy of a persona's settings in place of the conversation's own."""
        top = self.conversation
        self._pin("system", top.system or "")
        self._pin("sampling", dict(top.sampling))
        self._pin("think", THINK_WORDS[top.think])
        top.system, top.think, top.sampling = persona.system, persona.think, dict(persona.sampling)
        top.persona, top.tools = persona.name, persona.tools

    def as_persona(self, name: str) -> Persona:
        """Make a persona of the settings in force, with only the sampling that the user changed."""
        top, model = self.conversation, self.model.spec.name if self.model else ""
        chosen = top.system is not None or self.overlay.system is not None
        system = self.system if self.system or chosen else None
        return Persona(name, system, model, self.think, self.tools, self._own)

    @property
    def _own(self) -> Overrides:
        return layered(self.conversation.sampling, self.overlay.sampling)

    def _pin(self, setting: str, value: object) -> None:
        """Before the top changes, write its value into the replies that relied on it."""
        for message in list(self.conversation.messages.values()):
            if message.role == "assistant" and message.model and getattr(message, setting) is None:
                self.conversation.update(message.id, **{setting: value})
