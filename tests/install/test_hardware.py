"""Which wheel or backend the installer chooses for a machine."""

from dataclasses import replace

import pytest

from scripts.install import hardware
from scripts.install.hardware import Machine, builds_for, this_machine
from scripts.install.progress import StepProgress
from tests.support.samples import write_files

GPU = Machine(any_gpu=True, vulkan_loader=True)
NVIDIA = replace(GPU, cuda_driver=(13, 1), cuda_capabilities=((8, 6),))
CUDA = replace(NVIDIA, cuda_runtimes=(11, 12, 13), vulkan_loader=False)
AMD = replace(GPU, amd_targets=("gfx1036", "gfx1100"))
BANNER = "echo '| NVIDIA-SMI 550.54   Driver Version: 550.54   CUDA Version: 12.4 |'"


@pytest.mark.parametrize(
    ("machine", "first"),
    [
        (Machine(), ""),
        (Machine(apple_silicon=True), "metal METAL"),
        (Machine(nvcc="nvcc", hipcc="hipcc", glslc="glslc", vulkan_loader=True), ""),
        (GPU, "vulkan"),
        (replace(GPU, vulkan_loader=False), ""),
        (NVIDIA, "vulkan"),
        (replace(NVIDIA, glslc="glslc"), "vulkan VULKAN"),
        (replace(NVIDIA, cuda_runtimes=(12, 13), nvcc="nvcc"), "cu130 CUDA vulkan"),
        (replace(CUDA, cuda_runtimes=(12,)), "cu125"),
        (replace(CUDA, cuda_driver=(12, 2)), "cu122"),
        (replace(CUDA, cuda_driver=(12, 0)), "cu118"),
        (replace(CUDA, cuda_runtimes=(12,), cuda_driver=(12, 0), nvcc="nvcc"), "CUDA"),
        (replace(CUDA, cuda_capabilities=()), "cu130"),
        (replace(CUDA, cuda_capabilities=((7, 5), (12, 0))), "cu130"),
        (replace(CUDA, cuda_capabilities=((8, 9), (7, 0))), "cu125"),
        (replace(CUDA, cuda_capabilities=((5, 2),)), ""),
        (replace(CUDA, cuda_runtimes=(11,), cuda_capabilities=((6, 0), (8, 9))), "cu118"),
        (replace(CUDA, cuda_runtimes=(11,), cuda_capabilities=((9, 0),)), ""),
        (AMD, "vulkan"),
        (replace(AMD, rocm_runtime=True, hipcc="hipcc"), "rocm72 HIP vulkan"),
        (replace(AMD, rocm_runtime=True, amd_targets=("gfx1031",)), "vulkan"),
    ],
)
def test_the_builds_follow_the_machine_and_end_with_the_cpus(machine, first):
    """A wheel is written in lower case, and a backend to compile in capitals."""
    tried = [build.wheel or build.backend for build in builds_for(machine)]
    assert tried == [*first.split(), "cpu", "CPU"]
    old = [build.wheel or build.backend for build in builds_for(replace(machine, lacks_avx2=True))]
    assert old == [name for name in tried if name.isupper()]


@pytest.mark.parametrize(
    ("banner", "query", "driver", "capabilities"),
    [
        (BANNER, "echo 6.1; echo '[N/A]'; echo 12.0", (12, 4), ((6, 1), (12, 0))),
        (BANNER, "echo 'Field compute_cap is not a valid field to query.'; exit 2", (12, 4), ()),
        (f"{BANNER}; echo 'No devices were found'; exit 6", "exit 6", None, ()),
    ],
)
def test_nvidias_driver_is_asked_for_its_cards(
    tmp_path, monkeypatch, banner, query, driver, capabilities
):
    script = f'case "$1" in --query-gpu=compute_cap) {query};; "") {banner};; esac'
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    machine = this_machine()
    assert (machine.cuda_driver, machine.cuda_capabilities) == (driver, capabilities)


def test_other_gpus_are_read_from_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(hardware, "_SYSFS", tmp_path)
    write_files(tmp_path, {"drm/renderD128/device/vendor": "0x1af4\n"})  # a virtual machine's
    assert not this_machine().any_gpu
    write_files(tmp_path, {"drm/renderD129/device/vendor": "0x1002\n"})
    for node, version in enumerate((0, 90010, 110501)):
        properties = f"simd_count 0\ngfx_target_version {version}\nvendor_id 4098\n"
        write_files(tmp_path, {f"kfd/kfd/topology/nodes/{node}/properties": properties})
    machine = this_machine()
    assert machine.any_gpu and machine.amd_targets == ("gfx90a", "gfx1151")


def test_a_build_shows_each_tenth_once_with_either_build_tool(capsys):
    progress = StepProgress("Compiling")
    for line in ("  [1/100] c++", "  [12/100] c++", "  [13/100] c++", "x[5/5] ", "  [ 50%] Built"):
        progress.note(line)
    title, *bars = capsys.readouterr().out.splitlines()
    assert (title, [bar.split()[-1] for bar in bars]) == ("Compiling", ["12%", "50%"])
