"""Chat with local language and vision models in the terminal.

The names in `__all__` are the public Python API. Every submodule is internal.
"""

from termchat.api.chat import Chat
from termchat.api.model import Model, ask, load
from termchat.api.reply import Reply
from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.version import VERSION

__version__ = VERSION
__all__ = ["Answer", "Chat", "Model", "Reply", "TermchatError", "__version__", "ask", "load"]
