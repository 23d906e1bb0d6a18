"""Which llama.cpp suits this machine: upstream's wheels and the backends to compile, best first."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Version = tuple[int, int]

# What upstream's wheels are built for, from its workflows. CUDA's versions are newest first.
_CUDA_WHEELS = ((13, 2), (13, 0), (12, 5), (12, 4), (12, 3), (12, 2), (12, 1), (11, 8))
_CAPABILITIES = {11: ((6, 0), (8, 9)), 12: ((6, 0), (99, 9)), 13: ((7, 5), (99, 9))}
_ROCM_TARGETS = {
    *("gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101", "gfx1102"),
    *("gfx1150", "gfx1151", "gfx1200", "gfx1201"),
}
_SYSFS = Path("/sys/class")
_GPU_VENDORS = ("0x1002", "0x8086", "0x10de")  # AMD, Intel and NVIDIA
_QUERY_TIMEOUT_S = 10


@dataclass(frozen=True)
class Machine:
    apple_silicon: bool = False
    lacks_avx2: bool = False
    cuda_driver: Version | None = None
    """The newest CUDA that the driver runs, if there is an NVIDIA GPU."""
    cuda_capabilities: tuple[Version, ...] = ()
    """Each card's compute capability, unless the driver is too old to tell."""
    cuda_runtimes: tuple[int, ...] = ()
    """The major versions of CUDA whose libraries load. The wheels do not bring them."""
    nvcc: str | None = None
    amd_targets: tuple[str, ...] = ()
    """The architecture of each GPU that the kernel offers to ROCm."""
    rocm_runtime: bool = False
    hipcc: str | None = None
    any_gpu: bool = False
    vulkan_loader: bool = False
    glslc: str | None = None


@dataclass(frozen=True)
class Build:
    backend: str
    """As in `GGML_CUDA`, or `CPU`."""
    wheel: str | None = None
    """The name of upstream's index that has it. Without one, it is compiled."""


def builds_for(machine: Machine) -> list[Build]:
    """List what to try in turn: each backend's wheel, and then its toolkit."""
    has_rocm_wheel = machine.rocm_runtime and _ROCM_TARGETS.intersection(machine.amd_targets)
    cuda_wheel = _cuda_wheel(machine)
    candidates = (
        (Build("METAL", "metal"), machine.apple_silicon),
        (Build("METAL"), machine.apple_silicon),
        (Build("CUDA", cuda_wheel), cuda_wheel),
        (Build("CUDA"), machine.cuda_driver and machine.nvcc),
        (Build("HIP", "rocm72"), has_rocm_wheel),
        (Build("HIP"), machine.amd_targets and machine.hipcc),
        (Build("VULKAN", "vulkan"), machine.any_gpu and machine.vulkan_loader),
        (Build("VULKAN"), machine.any_gpu and machine.glslc),
        (Build("CPU", "cpu"), True),
        (Build("CPU"), True),
    )
    suited = [build for build, suits in candidates if suits]
    return [build for build in suited if not (build.wheel and machine.lacks_avx2)]


def _cuda_wheel(machine: Machine) -> str | None:
    """Name the newest that runs on every card, since a model is spread over them all."""
    for major, minor in _CUDA_WHEELS:
        oldest, newest = _CAPABILITIES[major]
        if (
            (major, minor) <= (machine.cuda_driver or (0, 0))
            and major in machine.cuda_runtimes
            and all(oldest <= card <= newest for card in machine.cuda_capabilities)
        ):
            return f"cu{major}{minor}"
    return None


def this_machine() -> Machine:
    drivers = _nvidia_versions(r"CUDA (?:\w+ )?Version: *")
    query = ("--query-gpu=compute_cap", "--format=csv,noheader")
    majors = _CAPABILITIES if drivers else ()
    amd_targets, vendors = _amd_targets(), _read_all("drm/renderD*/device/vendor").split()
    return Machine(
        apple_silicon=(platform.system(), platform.machine()) == ("Darwin", "arm64"),
        lacks_avx2=_lacks_avx2(),
        cuda_driver=max(drivers, default=None),
        cuda_capabilities=_nvidia_versions("(?m)^", *query) if drivers else (),
        cuda_runtimes=tuple(major for major in majors if _loads(f"libcublas.so.{major}")),
        nvcc=_program("nvcc", "/usr/local/cuda/bin"),
        amd_targets=amd_targets,
        rocm_runtime=bool(amd_targets) and _loads("libhipblas.so.3"),
        hipcc=_program("hipcc", "/opt/rocm/bin"),
        any_gpu=bool(drivers) or any(vendor in _GPU_VENDORS for vendor in vendors),
        vulkan_loader=_loads("libvulkan.so.1"),
        glslc=shutil.which("glslc"),
    )


def _nvidia_versions(after: str, *arguments: str) -> tuple[Version, ...]:
    """Return each version that follows the pattern `after` in what nvidia-smi prints."""
    with suppress(OSError, subprocess.SubprocessError):
        report = subprocess.check_output(
            ["nvidia-smi", *arguments], stderr=subprocess.DEVNULL, timeout=_QUERY_TIMEOUT_S
        )
        found = re.findall(rf"{after}(\d+)\.(\d+)", report.decode(errors="replace"))
        return tuple((int(major), int(minor)) for major, minor in found)
    return ()


def _amd_targets() -> tuple[str, ...]:
    """The kernel writes gfx90a as 90010, and lists each CPU too, as 0."""
    nodes = _read_all("kfd/kfd/topology/nodes/*/properties")
    numbers = map(int, re.findall(r"gfx_target_version ([1-9]\d*)", nodes))
    return tuple(f"gfx{n // 10_000}{n // 100 % 100:x}{n % 100:x}" for n in numbers)


def _read_all(pattern: str) -> str:
    text = ""
    for path in sorted(_SYSFS.glob(pattern)):
        with suppress(OSError):
            text += path.read_text()
    return text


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
