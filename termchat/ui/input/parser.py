"""Cuts the terminal's input into text, pastes and escape sequences, for Textual to decode.

Left to itself, Textual types out any sequence that is unknown or longer than 32 characters, which
an input method's commit soon is, and it loses an Esc that other keys follow closely.
"""

import re
import sys
import time
from collections.abc import Iterable, Iterator

from textual import constants, events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.message import Message

from termchat.core.text import valid_unicode

_ESC = "\x1b"
_SEQUENCE = re.compile(r"\x1b\[(?:M...|\[[A-E]|\d+\$|[0-?]*+[ -/]*+[@-~])|\x1bO\d?[@-~]")
_UNFINISHED = re.compile(r"\x1b(?:\[(?:\[|[0-?]*+\$?)|O\d?)?")
# The kitty protocol sends a key, its modifiers, and the code points of the text that it types.
_KEY_WITH_TEXT = re.compile(r"\x1b\[[\d:]*;(\d{0,3})(?::\d)?;(\d{1,7}(?::\d{1,7})*)u")
_CTRL_OR_SUPER = 0b1100
_TEXTUAL_LONGEST_SEQUENCE = 32
_LONGEST_WAIT_S = 2.0  # for the rest of a sequence that the network has cut in two
_DRIVERS = ("textual.drivers.linux_driver", "textual.drivers.win32")


def install_parser() -> None:
    """Patch our parser into Textual's drivers, which offer no choice of one.

    Call this once the driver is imported.
    """
    for driver in filter(None, map(sys.modules.get, _DRIVERS)):
        vars(driver)["XTermParser"] = InputParser


class InputParser(XTermParser):
    """Hands Textual's parser only plain text, and whole sequences one at a time."""

    def __init__(self, debug: bool = False) -> None:
        super().__init__(debug)
        self._held = ""
        """The start of a sequence whose end has not arrived."""
        self._held_at = 0.0
        self._pasted: list[str] | None = None
        """The pieces of a paste whose end has not arrived."""

    def feed(self, data: str) -> Iterable[Message]:
        if self._held == _ESC and self._pasted is None and not data.startswith(("[", "O")):
            self._held = ""
            yield from self._escape_then("")
        text, at = self._held + data, 0
        self._held, self._held_at = "", time.monotonic()
        while at < len(text):
            if self._pasted is not None:
                at, messages = self._parse_paste(self._pasted, text, at)
            elif text[at] == _ESC:
                at, messages = self._parse_escape(text, at)
            else:
                at, messages = at + 1, super().feed(text[at])
            yield from messages

    def tick(self) -> Iterator[Message]:
        """Deliver an Esc that nothing has followed in time as the key itself."""
        timeout = constants.ESCAPE_DELAY if len(self._held) <= 2 else _LONGEST_WAIT_S
        if self._held and self._pasted is None and time.monotonic() - self._held_at >= timeout:
            held, self._held = self._held, ""
            yield from self._alt_key(held[1]) if len(held) == 2 else self._escape_then(held[1:])

    def _parse_paste(self, pasted: list[str], text: str, at: int) -> tuple[int, Iterable[Message]]:
        end = text.find(BRACKETED_PASTE_END, at)
        if end < 0:
            safe = max(at, len(text) - len(BRACKETED_PASTE_END))
            pasted.append(text[at:safe])
            self._held = text[safe:]
            return len(text), ()
        whole, self._pasted = "".join([*pasted, text[at:end]]).replace("\0", ""), None
        return end + len(BRACKETED_PASTE_END), [events.Paste(whole)]

    def _parse_escape(self, text: str, at: int) -> tuple[int, Iterable[Message]]:
        if _UNFINISHED.fullmatch(text, at):
            self._held = text[at:]
            return len(text), ()
        match = _SEQUENCE.match(text, at)
        if match and match[0] == BRACKETED_PASTE_START:
            self._pasted = []
            return match.end(), ()
        if match and (match[0][1] == "[" or match[0] in ANSI_SEQUENCES_KEYS):
            return match.end(), self._parse_sequence(match[0])
        pair = text[at : at + 2]
        if pair[1] != _ESC and pair in ANSI_SEQUENCES_KEYS:
            return at + 2, self._parse_sequence(pair)
        # A terminal sends Alt+X as Esc and X together. With more behind it, Esc was a key.
        if pair[1] == "\r" or (pair[1] != _ESC and text[at + 2 : at + 3] in ("", _ESC)):
            return at + 2, self._alt_key(pair[1])
        return at + 1, self._escape_then("")

    def _parse_sequence(self, sequence: str) -> list[Message]:
        if typed := _kitty_text(sequence):
            return list(super().feed(typed))
        if len(sequence) > _TEXTUAL_LONGEST_SEQUENCE:
            return []
        try:
            messages = list(super().feed(sequence))
        except (ValueError, OverflowError):  # a kitty key that is not a code point, say
            messages, self._timeout_time = [], 0.0
        if self._timeout_time is not None:  # Textual does not know it, and waits for more
            self._gen = self.parse(self._tokens.append)
            self._awaiting, self._timeout_time = next(self._gen), None
        return messages

    def _alt_key(self, character: str) -> list[Message]:
        if character == "\r":
            return [events.Key("alt+enter", None)]
        if character.isascii() and character.isalpha():
            # This may be Esc and then X, so the key keeps its letter, to be typed if it is unbound.
            name = f"alt+{'shift+' * character.isupper()}{character.lower()}"
            return [events.Key(name, character)]
        return self._escape_then(character)

    def _escape_then(self, text: str) -> list[Message]:
        return [events.Key("escape", _ESC), *(super().feed(text) if text else ())]


def _kitty_text(sequence: str) -> str:
    """Return the text that a kitty key types. An input method commits a whole phrase as one key."""
    match = _KEY_WITH_TEXT.fullmatch(sequence)
    if not match or max(int(match[1] or 1) - 1, 0) & _CTRL_OR_SUPER:
        return ""
    codes = [min(int(code), sys.maxunicode + 1) for code in match[2].split(":")]
    text = "".join(chr(code) if code <= sys.maxunicode else "\ufffd" for code in codes)
    return "" if min(codes) < ord(" ") else valid_unicode(text)
