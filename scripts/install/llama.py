"""Installs llama-cpp-python: the best build for this machine that can run a model on it."""

import os
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from scripts.install.environment import Environment
from scripts.install.hardware import Build, Machine, builds_for

ROOT = Path(__file__).parents[2]
CONSTRAINTS = ("--constraint", ROOT / "constraints.txt")
TIMEOUT_S = 5
_PACKAGE = "llama-cpp-python"
_UPSTREAM = "https://abetlen.github.io/llama-cpp-python/whl"
_UNINSTALL = ("-m", "pip", "uninstall", "--yes", _PACKAGE)
_TRIAL = Path(__file__).with_name("trial.py")


def pinned_version() -> str:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return next(each.split("==")[1] for each in dependencies if each.startswith(_PACKAGE))


def install(environment: Environment, machine: Machine) -> None:
    """Install llama.cpp, unless one is there that works and is the build that was asked for."""
    requested, own_arguments = os.environ.get("TERMCHAT_BUILD"), os.environ.get("CMAKE_ARGS")
    if requested and requested != "native":
        sys.exit(f"TERMCHAT_BUILD is {requested}, but its only value is native.")
    native = bool(requested or own_arguments)
    index = "" if native else os.environ.get("TERMCHAT_WHEEL_INDEX", _UPSTREAM)
    builds = [Build("CPU")] if own_arguments else builds_for(machine)
    builds = [build for build in builds if index or not build.wheel]
    record, wanted = environment.folder / "llama-build", own_arguments or builds[0].backend
    as_requested = not requested or (record.exists() and record.read_text() == wanted)
    if as_requested and environment.python("-P", _TRIAL, pinned_version()):
        return
    record.unlink(missing_ok=True)
    compiler = shutil.which(os.environ.get("CXX", "c++").split()[0])
    for build in builds:
        if build.wheel and _install_prebuilt(environment, index, build):
            return
        if not build.wheel and compiler and _install_compiled(environment, machine, build, native):
            record.write_text(own_arguments or build.backend)
            return
    if not compiler:
        sys.exit(
            "termchat needs a C++ compiler. Debian or Ubuntu: apt install build-essential. "
            "macOS: xcode-select --install"
        )
    sys.exit(environment.failure("llama.cpp could not be built"))


def _install_prebuilt(environment: Environment, index: str, build: Build) -> bool:
    # Read as one page of links, so that no other index in pip's configuration is asked.
    source = ("--no-index", "--find-links", f"{index.rstrip('/')}/{build.wheel}/{_PACKAGE}/")
    limits = ("--only-binary", ":all:", "--timeout", str(TIMEOUT_S), "--retries", "0")
    with tempfile.TemporaryDirectory() as folder:
        download = ("download", *_target(), "--dest", folder, *source, *limits)
        if not environment.pip(f"Fetching a prebuilt llama.cpp ({build.wheel})", *download):
            print("There is none to be had.")
            return False
        return _install_wheel(environment, Path(folder), build)


def _install_compiled(
    environment: Environment, machine: Machine, build: Build, native: bool
) -> bool:
    options = [f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={Path(__file__).with_name('lean.cmake')}"]
    if build.backend != "CPU":
        options.append(f"-DGGML_{build.backend}=on")
    if build.backend == "CUDA":
        options.append(f"-DCMAKE_CUDA_COMPILER={machine.nvcc}")
    # pip's cache ignores a build's options.
    cache = ["--no-cache-dir"] if native or build.backend != "CPU" else []
    title = f"Compiling llama.cpp ({build.backend})"
    with tempfile.TemporaryDirectory() as folder:
        command = ("wheel", *_target(), "--wheel-dir", folder, "--verbose", *cache)
        variables = {"SKBUILD_CMAKE_ARGS": ";".join(options)}
        if not environment.pip(title, *command, variables=variables):
            print(f"It does not compile here; {environment.log} says why.")
            return False
        return _install_wheel(environment, Path(folder), build)


def _install_wheel(environment: Environment, folder: Path, build: Build) -> bool:
    """Install a wheel. If it works, keep it in `wheels`, where pipx and uv can be pointed to it."""
    (wheel,) = folder.glob("*.whl")
    kept = environment.folder / "wheels"
    shutil.rmtree(kept, ignore_errors=True)
    environment.python(*_UNINSTALL)
    if not environment.pip("Installing llama.cpp", "install", *CONSTRAINTS, wheel):
        return False
    trial = ("-P", _TRIAL, pinned_version(), "" if build.backend == "CPU" else "gpu")
    if not environment.step("Trying it on a small model", *trial):
        print(f"It does not work on this machine; {environment.log} says why.")
        environment.python(*_UNINSTALL)  # or the next run might keep it
        return False
    kept.mkdir()
    shutil.move(wheel, kept)
    return True


def _target() -> tuple[str, str]:
    return f"{_PACKAGE}=={pinned_version()}", "--no-deps"
