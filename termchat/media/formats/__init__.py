"""The readers of document formats. They run only in the child process of `media/extraction.py`."""
