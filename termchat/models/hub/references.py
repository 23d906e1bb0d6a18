"""Parses the ways in which people name a model on the hub."""

import os
import re
from dataclasses import dataclass
from urllib.parse import parse_qs, quote, unquote, urlsplit

from termchat.core.errors import TermchatError
from termchat.core.text import one_line

MAIN = "main"
_DEFAULT_ENDPOINT = "https://huggingface.co"
_HUB_SITE = r"hf://(?:models/)?|(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/"
PART = r"[A-Za-z0-9_](?:[A-Za-z0-9_.-]{0,94}[A-Za-z0-9_])?"
"""Matches an owner, a repository or a quantisation, and only what is safe as a folder's name."""
_SHORT = re.compile(rf"({PART}/{PART})(?::([^\s:]+))?")
_PAGE = re.compile(rf"({PART}/{PART})/(?:(?:tree|blob|resolve)/([^/]+)/?(.*)|discussions.*)")


@dataclass(frozen=True)
class Reference:
    """A repository on the hub, and what to take from it."""

    repo: str
    wanted: str = ""
    """A quantisation, or the path of a file or folder in the repository."""
    revision: str = MAIN

    def choosing(self, label: str) -> str:
        """Return the text that names one quantisation of this repository and revision."""
        if self.revision == MAIN:
            return f"{self.repo}:{label}"
        return f"hf://{self.repo}/tree/{quote(self.revision, safe='')}/{label}"


def endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or _DEFAULT_ENDPOINT).strip().rstrip("/")


def is_repo_reference(text: str) -> bool:
    """Tell whether `text` has the form of `ORG/REPO`, `ORG/REPO:QUANT` or a hub URL."""
    return _parse(text) is not None


def parse_reference(text: str) -> Reference:
    if reference := _parse(text):
        return reference
    raise TermchatError(
        "download",
        f"{one_line(text, 100) or 'An empty name'} names no repository. "
        "Give ORG/REPO, ORG/REPO:QUANT, or the address of a model's page on the hub.",
    )


def _parse(text: str) -> Reference | None:
    text = text.strip()
    site = re.match(rf"{re.escape(endpoint())}/|{_HUB_SITE}", text, re.IGNORECASE)
    shown_file = ""
    if site:
        address = urlsplit(f"//hub/{text[site.end() :]}")
        text = address.path.strip("/")
        shown_file = parse_qs(address.query).get("show_file_info", [""])[0]
        if text.startswith(("datasets/", "spaces/")):
            return None
        if page := _PAGE.fullmatch(text):
            revision = unquote(page[2] or MAIN)
            wanted = shown_file or unquote(page[3] or "")
            if ".." in revision or revision == ".":
                return None
            return Reference(page[1], wanted, revision)
    short = _SHORT.fullmatch(text)
    if not short or short[1].endswith(".gguf"):
        return None
    return Reference(short[1], short[2] or shown_file)
