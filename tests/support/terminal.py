"""Runs a program in a real pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyte

TERMCHAT = str(Path(sys.executable).with_name("termchat"))
KEYS = {"enter": "\r", "escape": "\x1b", "tab": "\t", "shift+tab": "\x1b[Z"}
KEYS |= {"up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D"}
_KITTY_KEYBOARD = re.compile(rb"\x1b\[[<>]\d*u")  # pyte would print its last letter
_PATIENCE_S = 120


class Terminal:
    """`output` has every byte. `screen` emulates a terminal, which is slow, so only on demand."""

    def __init__(self, *command, size=(80, 24), env=None, cwd=None):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        settings = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
        settings |= {"COLUMNS": str(size[0]), "LINES": str(size[1])}
        self.output = bytearray()
        self._screen = pyte.Screen(*size)
        self._stream, self._fed = pyte.ByteStream(self._screen), 0
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env={**(env or os.environ), **settings},
            cwd=cwd,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()
        os.close(self.slave)

    def hang_up(self):
        """What closing the window does."""
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def type(self, text):
        os.write(self.master, text.encode())

    def press(self, *keys):
        for key in keys:
            self.type(KEYS.get(key) or chr(ord(key.removeprefix("ctrl+")) & 0x1F))

    def read(self, seconds):
        """Take in what arrives next, waiting up to `seconds` for it."""
        if select.select([self.master], [], [], seconds)[0]:
            self.output += os.read(self.master, 1 << 16)

    def idle(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    @property
    def screen(self):
        fresh, self._fed = bytes(self.output[self._fed :]), len(self.output)
        self._stream.feed(_KITTY_KEYBOARD.sub(b"", fresh))
        return "\n".join(self._screen.display)

    def colours(self):
        """The foreground colours on the screen."""
        assert self.screen
        return {cell.fg for row in self._screen.buffer.values() for cell in row.values()}

    def wait_until(self, condition):
        deadline = time.monotonic() + _PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, f"It never happened. The screen:\n{self.screen}"
            self.read(0.05)

    def wait_for(self, pattern):
        self.wait_until(lambda: re.search(pattern, self.screen, re.MULTILINE))

    def wait_for_output(self, text: str, since: int = 0) -> float:
        """Cheap enough for timing. Returns the moment at which `text` was written."""
        self.wait_until(lambda: self.output.find(text.encode(), since) >= 0)
        return time.perf_counter()

    def wait_for_exit(self):
        if self.master is not None:
            self.wait_until(lambda: self.process.poll() is not None)
            self.idle(0.05)
        return self.process.wait(_PATIENCE_S)

    @property
    def usable(self):
        """Whether a shell would find it as it left it."""
        modes = termios.tcgetattr(self.slave)[3]
        left_alternate_screen = self.output.rfind(b"\x1b[?1049l") > self.output.rfind(
            b"\x1b[?1049h"
        )
        return bool(modes & termios.ECHO and modes & termios.ICANON and left_alternate_screen)
