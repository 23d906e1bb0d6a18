"""Chat with local language and vision models in the terminal.

The names in `__all__` are the public Python API. Every submodule is internal.
"""

from termchat.api import ask
from termchat.core.answer import Answer
from termchat.core.errors import TermchatError
from termchat.core.version import VERSION

__version__ = VERSION
__all__ = ["Answer", "TermchatError", "__version__", "ask"]
