"""Chat with local language and vision models in the terminal.

The names in `__all__` are the public Python API. Every submodule is internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
