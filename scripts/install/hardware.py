"""Which llama.cpp suits this machine: one of upstream's wheels, or the backend to compile."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# The CUDA versions that upstream publishes wheels for, newest first.
_CUDA_WHEELS = ((13, 2), (13, 0), (12, 5), (12, 4), (12, 3), (12, 2), (12, 1), (11, 8))
_QUERY_TIMEOUT_S = 10


@dataclass(frozen=True)
class Machine:
    apple_silicon: bool = False
    lacks_avx2: bool = False
    cuda_driver: tuple[int, int] | None = None
    """The newest CUDA that the driver runs, if there is an NVIDIA GPU."""
    cuda_runtimes: tuple[int, ...] = ()
    """The major versions of CUDA whose libraries load. The wheels do not bring them."""
    nvcc: str | None = None
    amd_compute: bool = False
    """Whether the kernel offers an AMD GPU to ROCm."""
    any_gpu: bool = False
    hipcc: str | None = None
    glslc: str | None = None


def wheel_variant(machine: Machine) -> str | None:
    """Name upstream's index for this machine, or return None where compiling serves it better."""
    if machine.apple_silicon:
        return "metal"
    if machine.lacks_avx2:  # the wheel might load, and then die on its first product
        return None
    if driver := machine.cuda_driver:
        for major, minor in _CUDA_WHEELS:
            if (major, minor) <= driver and major in machine.cuda_runtimes:
                return f"cu{major}{minor}"
        if machine.nvcc:
            return None
    return "cpu"


def gpu_backend(machine: Machine) -> str | None:
    """Name the backend to compile, as in `GGML_CUDA`. It takes both a GPU and its toolkit."""
    if machine.apple_silicon:
        return "METAL"
    if machine.cuda_driver and machine.nvcc:
        return "CUDA"
    if machine.amd_compute and machine.hipcc:
        return "HIP"
    return "VULKAN" if machine.any_gpu and machine.glslc else None


def this_machine() -> Machine:
    driver = _cuda_driver()
    majors = {major for major, _ in _CUDA_WHEELS} if driver else ()
    return Machine(
        apple_silicon=(platform.system(), platform.machine()) == ("Darwin", "arm64"),
        lacks_avx2=_lacks_avx2(),
        cuda_driver=driver,
        cuda_runtimes=tuple(major for major in majors if _loads(f"libcublas.so.{major}")),
        nvcc=_program("nvcc", "/usr/local/cuda/bin"),
        amd_compute=Path("/dev/kfd").exists(),
        any_gpu=bool(driver) or any(Path("/dev/dri").glob("renderD*")),
        hipcc=_program("hipcc", "/opt/rocm/bin"),
        glslc=shutil.which("glslc"),
    )


def _cuda_driver() -> tuple[int, int] | None:
    with suppress(OSError, subprocess.SubprocessError):
        report = subprocess.check_output(
            ["nvidia-smi"], stderr=subprocess.DEVNULL, timeout=_QUERY_TIMEOUT_S
        )
        if found := re.search(rb"CUDA (?:\w+ )?Version: *(\d+)\.(\d+)", report):
            return int(found[1]), int(found[2])
    return None


def _lacks_avx2() -> bool:
    with suppress(OSError):
        return platform.machine() == "x86_64" and "avx2" not in Path("/proc/cpuinfo").read_text()
    return False


def _loads(library: str) -> bool:
    with suppress(OSError):
        return bool(ctypes.CDLL(library))
    return False


def _program(name: str, usual_folder: str) -> str | None:
    """Find a program, also in its usual folder, which toolkits' installers do not add to PATH."""
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), usual_folder]))
