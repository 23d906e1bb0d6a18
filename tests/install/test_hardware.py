"""Which wheel or backend the installer chooses for a machine."""

from dataclasses import replace

import pytest

from scripts.install.hardware import Machine, gpu_backend, this_machine, wheel_variant
from scripts.install.progress import StepProgress

NVIDIA = Machine(cuda_driver=(13, 1), any_gpu=True)


@pytest.mark.parametrize(
    ("machine", "variant", "backend"),
    [
        (Machine(), "cpu", None),
        (Machine(lacks_avx2=True), None, None),
        (Machine(apple_silicon=True), "metal", "METAL"),
        (Machine(nvcc="nvcc", hipcc="hipcc", glslc="glslc"), "cpu", None),
        (NVIDIA, "cpu", None),
        (replace(NVIDIA, glslc="glslc"), "cpu", "VULKAN"),
        (replace(NVIDIA, cuda_runtimes=(12, 13), nvcc="nvcc"), "cu130", "CUDA"),
        (replace(NVIDIA, cuda_runtimes=(12,)), "cu125", None),
        (replace(NVIDIA, cuda_runtimes=(12,), cuda_driver=(12, 2)), "cu122", None),
        (replace(NVIDIA, cuda_runtimes=(11, 12), cuda_driver=(12, 0)), "cu118", None),
        (replace(NVIDIA, cuda_runtimes=(12,), cuda_driver=(12, 0), nvcc="nvcc"), None, "CUDA"),
        (Machine(amd_compute=True, any_gpu=True, hipcc="hipcc", glslc="glslc"), "cpu", "HIP"),
        (Machine(amd_compute=True, any_gpu=True, glslc="glslc"), "cpu", "VULKAN"),
    ],
)
def test_the_wheel_and_the_backend_follow_the_machine(machine, variant, backend):
    assert (wheel_variant(machine), gpu_backend(machine)) == (variant, backend)


@pytest.mark.parametrize(
    ("script", "driver"),
    [
        ("echo '| NVIDIA-SMI 550.54   Driver Version: 550.54   CUDA Version: 12.4 |'", (12, 4)),
        ("echo 'CUDA Version: 12.4'; echo 'No devices were found'; exit 6", None),
    ],
)
def test_the_driver_counts_only_if_it_has_a_gpu(tmp_path, monkeypatch, script, driver):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert this_machine().cuda_driver == driver


def test_a_build_shows_each_tenth_once_with_either_build_tool(capsys):
    progress = StepProgress("Compiling")
    for line in ("  [1/100] c++", "  [12/100] c++", "  [13/100] c++", "x[5/5] ", "  [ 50%] Built"):
        progress.note(line)
    title, *bars = capsys.readouterr().out.splitlines()
    assert (title, [bar.split()[-1] for bar in bars]) == ("Compiling", ["12%", "50%"])
