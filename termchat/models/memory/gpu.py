"""Tells whether llama.cpp was built for a GPU, and how to rebuild it for one that it lacks."""

import platform
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

_CARDS = Path("/sys/class/drm")
_BACKENDS = ("cann", "cuda", "hip", "metal", "musa", "opencl", "sycl", "vulkan")
_TOOLKITS = {
    "CUDA": "CUDA's nvcc",
    "HIP": "ROCm",
    "METAL": "Xcode's tools",
    "VULKAN": "the Vulkan SDK",
}
_AMD, _INTEL = "0x1002", "0x8086"
_QUERY_TIMEOUT_S = 3


def rebuild_hint() -> str | None:
    """Give the command that rebuilds llama.cpp for this machine's GPU, if it has one."""
    from importlib.metadata import version

    found = _best_backend()
    if found is None:
        return None
    hardware, backend = found
    package = f"llama-cpp-python=={version('llama-cpp-python')}"
    windows = sys.platform == "win32"
    python = f'"{sys.executable}"' if windows else shlex.quote(sys.executable)
    if find_spec("pip"):
        install = f"{python} -m pip install --force-reinstall --no-cache-dir"
    else:  # uv makes its environments without pip
        install = f"uv pip install --python {python} --reinstall --no-cache"
    option = f"-DGGML_{backend}=on"
    setting = f'$env:CMAKE_ARGS="{option}"; &' if windows else f"CMAKE_ARGS={option}"
    return (
        f"This machine has {hardware} that this build cannot use. To rebuild for it, with "
        f"{_TOOLKITS[backend]} installed: {setting} {install} --no-deps {package}"
    )


def build_has_backend() -> bool:
    """Look for a GPU backend in the installed libraries' names, since loading them is slow."""
    spec = find_spec("llama_cpp")
    folders = (spec.submodule_search_locations if spec else None) or []
    names = [path.name for folder in folders for path in Path(folder, "lib").glob("*ggml-*")]
    return any(f"ggml-{backend}" in name for name in names for backend in _BACKENDS)


def _best_backend() -> tuple[str, str] | None:
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "an Apple GPU", "METAL"
    if _has_nvidia_card():
        return "an NVIDIA GPU", "CUDA"
    if _cards(_AMD):
        return "an AMD GPU", "HIP" if shutil.which("hipcc") else "VULKAN"
    return ("an Intel GPU", "VULKAN") if _cards(_INTEL) else None


def _has_nvidia_card() -> bool:
    with suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.run(
            ["nvidia-smi", "-L"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_QUERY_TIMEOUT_S,
        )
        return listing.returncode == 0
    return False


def _cards(vendor: str) -> list[Path]:
    return [card for card in _CARDS.glob("renderD*/device") if _read(card / "vendor") == vendor]


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""
