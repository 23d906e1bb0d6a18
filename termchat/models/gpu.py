"""What graphics hardware the machine has, and how to build llama.cpp for it."""

import platform
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

_CARDS = Path("/sys/class/drm")
_BACKENDS = ("cuda", "hip", "metal", "sycl", "vulkan")
_AMD, _INTEL = "0x1002", "0x8086"
_QUERY_TIMEOUT_S = 3


def rebuild_hint() -> str | None:
    """For a build without a GPU backend: the command that makes one, if there is a GPU."""
    from importlib.metadata import version

    found = _best_backend()
    if found is None:
        return None
    hardware, backend = found
    package = f"llama-cpp-python=={version('llama-cpp-python')}"
    install = f"-m pip install --force-reinstall --no-deps --no-cache-dir {package}"
    if sys.platform == "win32":
        command = f'$env:CMAKE_ARGS="-DGGML_{backend}=on"; & "{sys.executable}" {install}'
    else:
        command = f"CMAKE_ARGS=-DGGML_{backend}=on {shlex.quote(sys.executable)} {install}"
    return f"This machine has {hardware} that this build cannot use. To rebuild for it: {command}"


def build_has_backend() -> bool:
    """Told from the installed libraries' names, since loading them takes time."""
    spec = find_spec("llama_cpp")
    folders = (spec.submodule_search_locations if spec else None) or []
    names = [path.name for folder in folders for path in Path(folder, "lib").glob("*ggml-*")]
    return any(f"ggml-{backend}" in name for name in names for backend in _BACKENDS)


def is_apple_silicon() -> bool:
    return (platform.system(), platform.machine()) == ("Darwin", "arm64")


def free_vram() -> int:
    """Over all NVIDIA and AMD cards; others do not say."""
    free = sum(_nvidia_free())
    for card in _cards(_AMD):
        with suppress(ValueError):
            total, used = (int(_read(card / f"mem_info_vram_{part}")) for part in ("total", "used"))
            free += total - used
    return free


def _best_backend() -> tuple[str, str] | None:
    if is_apple_silicon():
        return "an Apple GPU", "METAL"
    if _nvidia_free():
        return "an NVIDIA GPU", "CUDA"
    if _cards(_AMD):
        return "an AMD GPU", "HIP" if shutil.which("hipcc") else "VULKAN"
    return ("an Intel GPU", "VULKAN") if _cards(_INTEL) else None


def _nvidia_free() -> list[int]:
    """The free bytes of each card; 0 for one that shares the machine's memory."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    try:
        output = subprocess.run(
            [program, "--query-gpu=memory.free", "--format=csv,noheader,nounits"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_QUERY_TIMEOUT_S,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return [int(line) * 2**20 if line.isdigit() else 0 for line in lines]


def _cards(vendor: str) -> list[Path]:
    return [card for card in _CARDS.glob("renderD*/device") if _read(card / "vendor") == vendor]


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""
