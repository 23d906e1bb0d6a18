"""Installs llama-cpp-python: upstream's wheel if one loads here, else one that is compiled."""

import os
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from scripts.install.environment import Environment
from scripts.install.hardware import Machine, gpu_backend, wheel_variant

ROOT = Path(__file__).parents[2]
CONSTRAINTS = ("--constraint", ROOT / "constraints.txt")
TIMEOUT_S = 5
_PACKAGE = "llama-cpp-python"
_UPSTREAM = "https://abetlen.github.io/llama-cpp-python/whl"
_CHECK = """
import sys, llama_cpp, llama_cpp.mtmd_cpp
llama_cpp.llama_backend_init()
if llama_cpp.__version__ != sys.argv[1]:
    sys.exit(f"Version {llama_cpp.__version__} is installed.")
if sys.argv[2] and not llama_cpp.llama_supports_gpu_offload():
    sys.exit("It finds no GPU.")
"""


def pinned_version() -> str:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return next(each.split("==")[1] for each in dependencies if each.startswith(_PACKAGE))


def install(environment: Environment, machine: Machine) -> None:
    """Install llama.cpp, unless one is there that loads and is the build that was asked for."""
    requested, own_arguments = os.environ.get("TERMCHAT_BUILD"), os.environ.get("CMAKE_ARGS")
    if requested and requested != "native":
        sys.exit(f"TERMCHAT_BUILD is {requested}, but its only value is native.")
    backend = None if own_arguments else gpu_backend(machine)
    record, recipe = environment.folder / "llama-build", own_arguments or backend or "CPU"
    as_requested = not requested or (record.exists() and record.read_text() == recipe)
    if as_requested and _loads(environment, gpu=False):
        return
    record.unlink(missing_ok=True)
    index, variant = os.environ.get("TERMCHAT_WHEEL_INDEX", _UPSTREAM), wheel_variant(machine)
    native = bool(requested or own_arguments)
    if not native and index and variant and _install_prebuilt(environment, index, variant):
        return
    if not shutil.which(os.environ.get("CXX", "c++").split()[0]):
        sys.exit(
            "termchat needs a C++ compiler. Debian or Ubuntu: apt install build-essential. "
            "macOS: xcode-select --install"
        )
    if backend and not _install_compiled(environment, machine, backend, no_cache=True):
        print(f"The {backend} build does not work here; {environment.log} says why.")
        backend, recipe = None, "CPU"
    if not backend and not _install_compiled(environment, machine, None, no_cache=native):
        sys.exit(environment.failure("llama.cpp could not be built"))
    record.write_text(recipe)


def _install_prebuilt(environment: Environment, index: str, variant: str) -> bool:
    # Read as one page of links, so that no other index in pip's configuration is asked.
    source = ("--no-index", "--find-links", f"{index.rstrip('/')}/{variant}/{_PACKAGE}/")
    limits = ("--only-binary", ":all:", "--timeout", str(TIMEOUT_S), "--retries", "0")
    with tempfile.TemporaryDirectory() as folder:
        download = ("download", *_target(), "--dest", folder, *source, *limits)
        if not environment.pip(f"Fetching a prebuilt llama.cpp ({variant})", *download):
            print("There is none to be had, so llama.cpp is compiled. That takes minutes, once.")
            return False
        if _install_wheel(environment, Path(folder), gpu=variant != "cpu"):
            return True
    print("It does not load on this machine, so llama.cpp is compiled. That takes minutes, once.")
    return False


def _install_compiled(
    environment: Environment, machine: Machine, backend: str | None, no_cache: bool
) -> bool:
    """Compile and install. `no_cache` skips pip's cache, which ignores a build's options."""
    options = [f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={Path(__file__).with_name('lean.cmake')}"]
    if backend:
        options.append(f"-DGGML_{backend}=on")
    if backend == "CUDA":
        options.append(f"-DCMAKE_CUDA_COMPILER={machine.nvcc}")
    title = f"Compiling llama.cpp ({backend.lower() if backend else 'native'})"
    with tempfile.TemporaryDirectory() as folder:
        build = ("wheel", *_target(), "--wheel-dir", folder, "--verbose")
        cache = ["--no-cache-dir"] if no_cache else []
        variables = {"SKBUILD_CMAKE_ARGS": ";".join(options)}
        built = environment.pip(title, *build, *cache, variables=variables)
        return built and _install_wheel(environment, Path(folder), gpu=bool(backend))


def _install_wheel(environment: Environment, folder: Path, gpu: bool) -> bool:
    """Install a wheel. If it loads, keep it in `wheels`, where pipx and uv can be pointed to it."""
    (wheel,) = folder.glob("*.whl")
    kept = environment.folder / "wheels"
    shutil.rmtree(kept, ignore_errors=True)
    environment.python("-m", "pip", "uninstall", "--yes", _PACKAGE)
    if not environment.pip("Installing llama.cpp", "install", *CONSTRAINTS, wheel):
        return False
    if not _loads(environment, gpu):
        return False
    kept.mkdir()
    shutil.move(wheel, kept)
    return True


def _target() -> tuple[str, str]:
    return f"{_PACKAGE}=={pinned_version()}", "--no-deps"


def _loads(environment: Environment, gpu: bool) -> bool:
    return environment.python("-c", _CHECK, pinned_version(), "gpu" if gpu else "")
