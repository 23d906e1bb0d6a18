"""Confines a command to the working folder, with bubblewrap, or with Seatbelt on macOS."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from termchat.core.text import one_line
from termchat.media.privacy import (
    IGNORED,
    MAX_SURVEYED,
    PRIVATE,
    has_secret_name,
    holds_key,
    private_reason,
    survey,
)
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.tool import ToolError

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys"),
    *("/nix/store", "/home/linuxbrew"),
)
_SYSTEM_SECRETS = ("shadow*", "gshadow*", "environment", "ssh", "ssl/private", "wireguard")
_TOOLCHAINS = (
    *(".asdf", ".cargo/registry", ".nvm", ".pyenv", ".rbenv", ".rustup", ".sdkman", "go/pkg"),
    *(".local/pipx", ".local/share/pipx", ".local/share/mise/installs"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".config/git/ignore"),
)
"""What is visible of the home, besides the programs on the `PATH`."""
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_RULE_FILES = (".gitignore", "pyvenv.cfg")
"""The files that can make what git ignores below them public."""
_MOST_MOUNTS = 1500
_LIST_HISTORY = "git ls-files -z && git log --all --reflog --no-renames --format= --name-only -z"
_HISTORY_TIMEOUT_S = 10
_NARROW = "Work in a smaller folder, or approve the command unconfined."


@dataclass(frozen=True)
class _View:
    """What a command sees. It may write in `folder`, except where that is `fixed` or `hidden`."""

    folder: Path
    readable: list[Path]
    fixed: list[Path]
    hidden: list[Path]


class ShellSandbox:
    def __init__(self, folder: ConfinedFolder) -> None:
        self._folder = folder
        self._hidden: set[Path] = set()
        """What was private once stays so, whatever a command does to git's rules."""
        self._runs: list[tuple[float, float]] = []
        self.hides_git = False
        """Whether the last command saw no `.git`, since git could have shown a private file."""

    @cached_property
    def problem(self) -> str:
        """Why no command can be confined on this machine, or ""."""
        if sys.platform != "darwin" and not shutil.which("bwrap"):
            return "bubblewrap is not installed" if sys.platform == "linux" else "it has none"
        try:
            with _confined(_View(self._folder.root, _readable(), [], []), "true") as arguments:
                tried = subprocess.run(arguments, capture_output=True, timeout=10, check=False)
        except (OSError, subprocess.SubprocessError) as error:
            return str(error)
        failure = one_line(tried.stderr.decode(errors="replace")) or "it does not start"
        return failure if tried.returncode else ""

    @contextmanager
    def confining(self, command: str) -> Iterator[list[str]]:
        """Give the arguments that run a shell command confined, which is to end in the block."""
        view, began = self._view(), time.time()
        hidden = [path for path in view.hidden if path.is_relative_to(view.folder)]
        above = {up for path in hidden for up in path.parents if up.is_relative_to(view.folder)}
        absent = [up / name for up in above for name in _RULE_FILES if not (up / name).exists()]
        try:
            with _confined(view, command) as arguments:
                yield arguments
        finally:
            self._runs.append((began, time.time()))
            _undo_exposure(view.folder, hidden, absent)

    def _view(self) -> _View:
        root, fixed = self._folder.root, []
        for count, (path, reason) in enumerate(survey(root)):
            if count > MAX_SURVEYED:
                raise ToolError(f"The folder has too many files to check for secrets. {_NARROW}")
            if path.is_socket() or (reason in PRIVATE and not self._is_harmless(path, reason)):
                self._hidden.add(path)
            elif path.name in (".git", ".gitignore") and not path.is_symlink():
                fixed.append(path)  # they decide what runs later, and what is private
                self._hidden.update(filter(holds_key, [path / "config"]))
        self._hidden.update(path for each in _SYSTEM_SECRETS for path in Path("/etc").glob(each))
        present = {Path(os.path.realpath(path)) for path in self._hidden if path.exists()}
        present = {p for p in present if p.is_relative_to(root) or p.is_relative_to("/etc")}
        present.update(path for path in self._folder.protected if path.is_relative_to(root))
        repositories = [path for path in fixed if path.name == ".git"]
        self.hides_git = any(_holds_private_file(root, git, present) for git in repositories)
        if self.hides_git:  # all of them, as a submodule's objects lie in another's
            present.update(repositories)
        hidden = sorted(path for path in present - {root} if present.isdisjoint(path.parents))
        if len(hidden) + len(fixed) > _MOST_MOUNTS:
            raise ToolError(f"The folder has too many private files to hide. {_NARROW}")
        return _View(root, _readable(), fixed, hidden)

    def _is_harmless(self, path: Path, reason: str) -> bool:
        """Whether an ignored path is only a link, or a confined command's own output."""
        changed = path.lstat().st_ctime
        made_here = any(began <= changed <= ended for began, ended in self._runs)
        return reason == IGNORED and (made_here or path.is_symlink())


def _holds_private_file(root: Path, git: Path, private: set[Path]) -> bool:
    """Whether a private file was ever staged or committed. If git cannot tell, it may have been."""
    try:
        # Staging or fetching touches `.git`, unless that is only a file that points elsewhere.
        version = git.stat().st_mtime_ns if git.is_dir() else time.time_ns()
        names = _names_in_history(root, git.parent, version)
    except (OSError, subprocess.SubprocessError):
        return True
    inside = (path for path in private if path.is_relative_to(git.parent))
    if any(path.relative_to(git.parent).as_posix() in names for path in inside):
        return True
    return any(has_secret_name(name.rpartition("/")[2]) for name in names)


@lru_cache(maxsize=16)
def _names_in_history(root: Path, repository: Path, _version: int) -> frozenset[str]:
    """List every file and folder. A repository's config can name programs, so git is confined."""
    command = f"cd {shlex.quote(str(repository))} && {_LIST_HISTORY}"
    with _confined(_View(root, _readable(), [root], []), command) as arguments:
        listed = subprocess.run(
            arguments,
            env={"PATH": os.pathsep.join(os.get_exec_path())},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_HISTORY_TIMEOUT_S,
            check=True,
        )
    files = map(Path, set(os.fsdecode(listed.stdout).split("\0")))
    return frozenset(path.as_posix() for file in files for path in (file, *file.parents))


def _undo_exposure(root: Path, hidden: list[Path], rule_files: list[Path]) -> None:
    """Set aside each of the rule files that now exists, if a file below it is no longer private."""
    for made in filter(Path.exists, rule_files):
        below = (path for path in hidden if path.is_relative_to(made.parent))
        if not all(private_reason(root, path) for path in below):
            made.rename(made.with_name(f"{made.name}.refused-{time.time_ns()}"))


def _readable() -> list[Path]:
    """List the system's folders, and those of the programs that the user has installed."""
    home = Path.home()
    paths = [*map(Path, _SYSTEM), *(home / name for name in _TOOLCHAINS)]
    for programs in filter(Path.is_absolute, map(Path, os.get_exec_path())):
        beside = _BESIDE_PROGRAMS if programs.name == "bin" else ()
        paths += [programs, *(programs.parent / name for name in beside)]
    found = {path for path in paths if os.access(path, os.R_OK) and not home.is_relative_to(path)}
    return sorted(path for path in found if found.isdisjoint(path.parents))


@contextmanager
def _confined(view: _View, command: str) -> Iterator[list[str]]:
    shell = ["/bin/sh", "-c", command]
    if sys.platform == "darwin":
        with TemporaryDirectory(prefix="termchat-") as scratch:
            profile = _seatbelt_profile(view, Path(scratch).resolve())
            yield ["/usr/bin/sandbox-exec", "-p", profile, *_using(scratch), *shell]
    else:
        yield ["bwrap", *_bubblewrap_options(view), *_using("/tmp"), *shell]


def _using(scratch: str) -> list[str]:
    return ["/usr/bin/env", f"TMPDIR={scratch}", f"XDG_CACHE_HOME={scratch}"]


def _bubblewrap_options(view: _View) -> Iterator[str]:
    """Build a new root out of what is allowed. Other programs' sockets are then not in it."""
    root, home = view.folder, Path.home()
    yield from ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
    yield from ("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp")
    sealed = [] if home.is_relative_to(root) or home == Path("/") else [home]
    for path in sealed:
        yield from ("--tmpfs", str(path))
    for path in view.readable:
        yield from ("--ro-bind", str(path), str(path))
    # A mount point cannot be renamed, so no folder can carry a private file to a harmless name.
    above = {up for path in view.hidden for up in path.parents if up.is_relative_to(root)}
    for path in sorted({root, *above}):
        yield from ("--bind", str(path), str(path))
    for path in view.fixed:
        yield from ("--ro-bind", str(path), str(path))
    for path in view.hidden:
        if path.is_dir() or not (path.exists() or path.suffix):
            sealed.append(path)
            yield from ("--tmpfs", str(path))
        else:
            yield from ("--ro-bind", os.devnull, str(path))
    for path in (*sealed, Path("/")):
        yield from ("--remount-ro", str(path))
    yield from ("--chdir", str(root))


def _seatbelt_profile(view: _View, scratch: Path) -> str:
    """Write the rules, of which the last that matches counts."""

    def rule(verdict: str, *paths: Path) -> str:
        quoted = (json.dumps(os.path.realpath(path), ensure_ascii=False) for path in paths)
        return f"({verdict} {' '.join(f'(subpath {each})' for each in quoted)})" if paths else ""

    system = map(Path, ("/System", "/Library", "/Applications", "/dev", "/private/var/db"))
    return f"""(version 1)
        (deny default)
        (allow process-exec process-fork sysctl-read file-read-metadata)
        (allow signal (target same-sandbox))
        (allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
        (allow file-read* (literal "/"))
        (allow file-write-data (literal "/dev/null") (subpath "/dev/fd"))
        {rule("allow file-read*", *system, *view.readable)}
        {rule("allow file-read* file-write*", view.folder, scratch)}
        {rule("deny file-write*", *view.fixed)}
        {rule("deny file-read* file-write*", *view.hidden)}"""
